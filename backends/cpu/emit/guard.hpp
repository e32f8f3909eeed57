// What a fast version assumes, and the one test that checks it all.
//
// Bilinear sampling clamps floor(x) and floor(x) + 1 to [0, 511]. Assuming that neither clamp does anything comes to
// one range, 0 <= to_i32(floor(x)) <= 510. That also shows that x is a number and not huge, so the tests for those
// need not be made. The builder is told each fact, and folds the masks and selects that it settles.
#pragma once

#include <map>

#include "backends/cpu/emit/builder.hpp"

namespace weft::cpu::jit {

class Guard {
 public:
  /// The test is made at that depth, before any gather.
  Guard(Builder& builder, Depth depth) : builder_(builder), depth_(depth) {}

  // Each is false if that cannot be tested or cannot hold. Part of it may then be assumed, and is tested all the same.
  bool assume(int mask, bool truth);
  /// Of an integer, or of a real that is whole.
  bool assume_within(int value, bool is_real, double low, double high);

  /// The mask of the lanes in which all holds, unless nothing was assumed.
  std::optional<int> test();

 private:
  bool can_test(int value) const { return !builder_[value].follows_gather && builder_[value].depth <= depth_; }
  void learn_of_real(int value, double low, double high);

  Builder& builder_;
  Depth depth_;
  std::map<int, bool> masks_;
  std::map<int, std::pair<double, double>> ranges_;  ///< Of integers.
};

}  // namespace weft::cpu::jit
