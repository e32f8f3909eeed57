#include <algorithm>

#include "backends/plan/rewrites/rewrites.hpp"

namespace weft::plan {
namespace {

AxisSet without_bit(AxisSet axes, int axis) { return (axes & ((1U << axis) - 1)) | axes >> (axis + 1) << axis; }

void erase_axis(Program& program, int axis) {
  program.extents.erase(program.extents.begin() + axis);
  program.reduced = without_bit(program.reduced, axis);
  for (Instruction& instruction : program.code) {
    instruction.address.strides.erase(instruction.address.strides.begin() + axis);
    instruction.varies = without_bit(instruction.varies, axis);
  }
}

bool continues_next_axis(const Program& program, int axis) {
  const auto has_both_or_neither = [&](AxisSet axes) { return (axes >> axis & 1) == (axes >> (axis + 1) & 1); };
  return has_both_or_neither(program.reduced) && std::ranges::all_of(program.code, [&](const Instruction& instruction) {
           const std::vector<std::int64_t>& strides = instruction.address.strides;
           return has_both_or_neither(instruction.varies) &&
                  strides[axis] == strides[axis + 1] * program.extents[axis + 1];
         });
}

}  // namespace

Program with_movable_start(Program program, int axes, int first_argument,
                           const std::function<bool(const Instruction&)>& stays) {
  for (Instruction& instruction : program.code) {
    Address& address = instruction.address;
    address.strides.resize(program.extents.size());
    for (int axis = 0; axis < axes && !stays(instruction); ++axis) {
      if (address.strides[axis] != 0) address.arguments.push_back({first_argument + axis, address.strides[axis]});
    }
  }
  return program;
}

Program shortened(Program program, std::span<const std::int64_t> extents) {
  std::ranges::copy(extents, program.extents.begin());
  for (int axis = static_cast<int>(program.extents.size()) - 1; axis >= 0 && program.extents.size() > 1; --axis) {
    const bool has_next = axis + 1 < std::ssize(program.extents);
    if (program.extents[axis] > 1 && !(has_next && continues_next_axis(program, axis))) continue;
    if (has_next) program.extents[axis + 1] *= program.extents[axis];
    erase_axis(program, axis);
  }
  return program;
}

}  // namespace weft::plan
