#include "backends/cpu/merged/boxed_program.hpp"

#include <algorithm>

#include "backends/cpu/interpreter/routine.hpp"
#include "backends/cpu/jit/jit.hpp"
#include "backends/cpu/program.hpp"
#include "backends/plan/rewrites/rewrites.hpp"

namespace weft::cpu {

// Indices are narrowed first, while the positions' ranges are still known.
BoxedProgram::BoxedProgram(const plan::Program& program, int axes, int arguments,
                           const std::function<bool(const plan::Instruction&)>& stay)
    : target_(jit::target_for(program)),
      program_(plan::with_movable_start(target_ ? plan::narrow_indices(program) : program, axes, arguments, stay)) {}

void BoxedProgram::run(std::span<const std::int64_t> extents, const plan::Bindings& bindings) const {
  const auto prepare = [&] {
    return Shaped{{extents.begin(), extents.end()}, prepare_one_task(plan::shortened(program_, extents), target_)};
  };
  const Shaped* shaped = &first_.get(prepare);
  while (!std::ranges::equal(shaped->extents, extents)) shaped = &shaped->next->get(prepare);
  shaped->launch.run(bindings);
}

std::int64_t BoxedProgram::held_bytes(int shapes) const {
  // A page of code, and a few tables of offsets.
  const std::int64_t fixed = target_ ? 16 << 10 : 1 << 10;
  return plan::bytes_held_by(program_.code) +
         shapes * (fixed + std::ssize(program_.code) * std::int64_t{sizeof(LoopCall)});
}

}  // namespace weft::cpu
