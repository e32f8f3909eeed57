#pragma once

#include <span>

#include "backends/cpu/isa.hpp"
#include "backends/cpu/made_once.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// A program that runs over one box of its positions at a time, on the calling thread. It prepares a routine for each
/// shape of box that it meets.
class BoxedProgram {
 public:
  /// Boxes cut the first `axes`. The accesses that `stay` find their box at the start of their buffer.
  BoxedProgram(const plan::Program& program, int axes, int arguments,
               const std::function<bool(const plan::Instruction&)>& stay);

  /// The box's first position on each of those axes follows the program's own arguments.
  void run(std::span<const std::int64_t> extents, const plan::Bindings& bindings) const;
  /// An estimate, for that many shapes.
  std::int64_t held_bytes(int shapes) const;

 private:
  struct Shaped {
    std::vector<std::int64_t> extents;
    plan::Launch launch;
    std::unique_ptr<MadeOnce<Shaped>> next = std::make_unique<MadeOnce<Shaped>>();
  };

  std::optional<Isa> target_;
  plan::Program program_;
  mutable MadeOnce<Shaped> first_;
};

}  // namespace weft::cpu
