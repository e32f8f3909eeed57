#include "backends/plan/ir/program.hpp"

#include <algorithm>
#include <bit>

namespace weft::plan {
namespace {

void add_numbers(detail::Key& key, const auto& numbers) {
  key.add(numbers.size());
  for (const std::int64_t number : numbers) key.add(number);
}

void add_terms(detail::Key& key, std::span<const Term> terms) {
  key.add(terms.size());
  for (const auto& [source, scale] : terms) key.add(source, scale);
}

}  // namespace

std::int64_t positions_along(const Program& program, AxisSet axes) {
  std::int64_t count = 1;
  for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
    if ((axes >> axis & 1) != 0) count *= program.extents[axis];
  }
  return count;
}

std::optional<Program> with_loops(const Program& program, std::span<const std::int64_t> loops) {
  Program finer = program;
  finer.reduced = 0;
  finer.extents.assign(loops.begin(), loops.end());
  for (Instruction& instruction : finer.code) {
    instruction.address.strides.clear();
    instruction.address.strides.resize(loops.size());
    instruction.varies = 0;
  }
  int axis = static_cast<int>(program.extents.size()) - 1;
  std::int64_t unit = 1;  // Of that axis's positions, in one turn of the loop.
  for (int loop = static_cast<int>(loops.size()) - 1; loop >= 0; --loop) {
    if (loops[loop] == 1) continue;
    if (axis < 0 || program.extents[axis] % (unit * loops[loop]) != 0) return {};
    for (std::size_t i = 0; i < finer.code.size(); ++i) {
      finer.code[i].address.strides[loop] = program.code[i].address.strides[axis] * unit;
      finer.code[i].varies |= (program.code[i].varies >> axis & 1) << loop;
    }
    finer.reduced |= (program.reduced >> axis & 1) << loop;
    unit *= loops[loop];
    if (unit < program.extents[axis]) continue;
    unit = 1;
    --axis;
  }
  return axis < 0 ? std::optional(std::move(finer)) : std::nullopt;
}

Address dense_address(std::span<const std::int64_t> loops) {
  Address address;
  address.strides.resize(loops.size());
  for (std::int64_t loop = std::ssize(loops) - 1, stride = 1; loop >= 0; stride *= loops[loop--])
    address.strides[loop] = loops[loop] > 1 ? stride : 0;
  return address;
}

double scale_of_mean(const Program& program) {
  return 1 /
         static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(2 * positions_along(program, program.reduced))));
}

bool is_spent_at(const Program& program, int input, const Instruction& store) {
  return std::ranges::all_of(program.code, [&](const Instruction& load) {
    if (is_mean(load) && load.dtype == DType::f64) return false;
    return load.action != Action::load || load.buffer != input ||
           (&load < &store && load.dtype == store.dtype && load.address == store.address);
  });
}

void add_to(detail::Key& key, const Instruction& instruction) {
  // Unpacked, so that a new field cannot be forgotten here.
  const auto& [action, dtype, opcode, reduction, check, operands, buffer, immediate, address, varies] = instruction;
  const auto packed = [](auto high, auto low) {
    return static_cast<std::uint64_t>(high) << 32 | static_cast<std::uint32_t>(low);
  };
  const int kinds = static_cast<int>(action) << 24 | static_cast<int>(dtype) << 16 | static_cast<int>(opcode) << 8 |
                    static_cast<int>(reduction);
  key.add(packed(kinds, varies), packed(operands[0], operands[1]), packed(operands[2], buffer));
  if (action == Action::map) return;
  key.add(check, immediate);
  const auto& [constant, strides, arguments, registers] = address;
  key.add(constant);
  add_numbers(key, strides);
  add_terms(key, arguments);
  add_terms(key, registers);
}

void add_to(detail::Key& key, const Program& program) {
  add_numbers(key, program.extents);
  add_numbers(key, program.input_sizes);
  add_numbers(key, program.output_sizes);
  key.add(program.reduced, program.code.size());
  for (const Instruction& instruction : program.code) add_to(key, instruction);
}

}  // namespace weft::plan
