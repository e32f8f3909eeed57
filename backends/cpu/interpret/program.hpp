#pragma once

#include "backends/cpu/interpret/runner.hpp"

namespace weft::cpu {

/// Rewrites a program, tiles it, and compiles it if it is large. The choices are made once and for all, so that every
/// launch gives the same bits.
///
/// A user's numbers are arguments, so that a new learning rate needs no new plan. But the numbers on the way to an
/// address are mostly sizes, which never change, and the compiler needs them to prove and fold. So the first launch
/// makes a variant of the program in which they are constants. If some do change, the next variant keeps the rest.
class PreparedProgram {
 public:
  explicit PreparedProgram(const plan::Program& program, Extents cut = {});

  const Runner& runner_for(std::span<const plan::Word> arguments) const;
  std::int64_t held_bytes() const;

 private:
  struct Variant {
    std::vector<std::optional<plan::Word>> values;
    std::unique_ptr<const Runner> runner;
  };
  const Variant& variant_in(std::size_t slot, const std::vector<std::optional<plan::Word>>& values) const;

  std::optional<Isa> target_;
  bool is_cut_;
  plan::Program program_;
  Tiling tiling_;
  std::vector<int> in_addresses_;  // Instructions.
  /// The last has no constants.
  mutable std::array<MadeOnce<Variant>, 4> variants_;
};

plan::Launch prepare_program(const plan::Program& program);

}  // namespace weft::cpu
