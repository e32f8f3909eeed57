// One tiling of a program, ready to run whole or in regions.
#pragma once

#include "backends/cpu/interpret/steps.hpp"
#include "backends/cpu/tasks/made_once.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Some positions of each axis.
using Region = std::array<Interval, plan::max_loop_axes>;
Region all_positions_of(const plan::Program& program);

class Runner {
 public:
  /// With a `target`, what can be is compiled for it.
  Runner(const plan::Program& program, const Tiling& tiling, std::optional<Isa> target, bool is_cut);

  /// As a kernel, in its tiling's tasks.
  void run(const plan::Bindings& bindings) const;
  /// On the calling thread. The region has all positions of the axes that are not cut.
  void run(const Region& region, std::span<const Memory> buffers, std::span<const plan::Word> arguments) const;
  std::int64_t held_bytes() const { return steps_.held_bytes + plan::bytes_held_by(program_.code); }

 private:
  /// An output that the parts of a loop write to in the same places.
  struct Shared {
    int buffer;
    DType dtype;
    plan::Reduction reduction;
    int scatters;  ///< The instructions that add to it; 0 for a reduction.
  };
  class Launching;

  Steps prepare(Tiling tiling, bool is_second_try) const;
  std::vector<Shared> shared_along(int loop) const;
  /// The boxes of a region, for some turns of the shared loops.
  void walk(const Steps& steps, const Region& region, Interval turns, std::span<const Memory> buffers,
            std::span<const plan::Word> arguments) const;

  plan::Program program_;
  std::optional<Isa> target_;
  bool is_cut_;
  Steps steps_;
  std::vector<Shared> private_outputs_, queued_outputs_;  // Shared by parts, and by slices.
  mutable MadeOnce<Steps> second_try_;
};

}  // namespace weft::cpu
