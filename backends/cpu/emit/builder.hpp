// Builds a graph of vector instructions, joining duplicates and folding what its facts decide. Every fold keeps the
// bits of the result, for as long as the facts hold.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <unordered_map>

#include "backends/cpu/emit/vector_code.hpp"

namespace weft::cpu::jit {

/// Up to this size, f32 adds whole numbers exactly.
inline constexpr double exact_whole = 0x1p22;
/// Up to this size, two i32 add without wrapping.
inline constexpr double safe_integer = 0x1p30 - 1;

/// What holds in every lane of a value.
struct Facts {
  double low = -std::numeric_limits<double>::infinity(), high = std::numeric_limits<double>::infinity();
  bool is_number = false;          ///< Not NaN.
  bool is_whole = false;           ///< Or else not finite.
  std::optional<bool> truth = {};  ///< Of a mask.

  bool is_within(double bound) const { return low >= -bound && high <= bound; }
};

inline constexpr Facts of_converted_integer = {-0x1p31, 0x1p31, true, true};

/// A value as another plus a whole number.
struct Offset {
  int base;
  double constant;
};

/// The bits of a lane that holds a number.
std::int64_t lane_of_integer(std::int32_t number, int lane_bytes);
std::int64_t lane_of_real(double number, int lane_bytes);

/// How often a value changes: never, with the outer loop, or with the inner one.
enum class Depth : std::uint8_t { once, outer, inner };

class Builder {
 public:
  struct Node {
    VectorInstruction instruction;
    Depth depth;
    bool follows_gather;  ///< If so, it must wait for the guard.
    Facts facts;
  };

  explicit Builder(int lane_bytes, bool can_scale = false) : lane_bytes_(lane_bytes), can_scale_(can_scale) {}
  int lane_bytes() const { return lane_bytes_; }
  bool can_scale() const { return can_scale_; }

  const Node& operator[](int value) const { return nodes_[value]; }
  int size() const { return static_cast<int>(nodes_.size()); }
  Facts& facts(int value) { return nodes_[value].facts; }

  /// A constant with these bits in each lane.
  int bits(std::int64_t lane) { return unfolded({.op = Op::constant, .immediate = lane}); }
  int integer(std::int32_t number) { return bits(lane_of_integer(number, lane_bytes_)); }
  int real(double number) { return bits(lane_of_real(number, lane_bytes_)); }
  int mask(bool truth) { return integer(truth ? -1 : 0); }
  int inverse(int value) { return make(Op::bit_xor, value, mask(true)); }
  int make(Op op, int a, int b = -1, int c = -1);
  /// It is as deep as its operands, and at least `depth`.
  int unfolded(const VectorInstruction& instruction, Depth depth = Depth::once);

  std::optional<double> constant_of(int value, bool is_real) const;
  /// For a real, this is exact only while the base is within exact_whole.
  Offset as_offset(int value, bool is_real) const;
  Facts facts_of(int value, bool is_real) const;
  /// A comparison's outcome, if the ranges of its operands settle it.
  std::optional<bool> decide(const VectorInstruction& comparison) const;

 private:
  bool is(int value, std::int32_t number) const;
  int with_truth(int value);
  int plus(int value, std::uint32_t constant);
  std::optional<int> fold_integers(Op op, int a, int b);
  std::optional<int> fold_masks(Op op, int a, int b, int c);

  struct Hash {
    std::size_t operator()(const VectorInstruction& instruction) const;
  };

  int lane_bytes_;
  bool can_scale_;
  std::vector<Node> nodes_;
  std::unordered_map<VectorInstruction, int, Hash> numbers_;
};

/// Lists the nodes that some effects need, depth first.
class Listing {
 public:
  /// `elsewhere` gives the instruction that fetches a node, if it is not to be computed here.
  Listing(const Builder& graph, std::function<std::optional<VectorInstruction>(int node)> elsewhere)
      : graph_(graph), elsewhere_(std::move(elsewhere)), values_(graph.size(), -1) {}

  void add_operands_of(const VectorInstruction& effect);
  void add(const VectorInstruction& effect);

  Code code;

 private:
  const Builder& graph_;
  std::function<std::optional<VectorInstruction>(int node)> elsewhere_;
  std::vector<int> values_;
};

}  // namespace weft::cpu::jit
