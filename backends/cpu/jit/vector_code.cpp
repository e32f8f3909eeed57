#include "backends/cpu/jit/vector_code.hpp"

#include <map>

#include "core/error.hpp"

namespace weft::cpu::jit {

OpInfo info_of(Op op) {
  switch (op) {
    case Op::constant: return {"constant", 0};
    case Op::load: return {"load", 0};
    case Op::load_uniform: return {"load_uniform", 0};
    case Op::gather: return {"gather", 1};
    case Op::load_one: return {"load_one", 1};
    case Op::load_run: return {"load_run", 1};
    case Op::masked_load_run: return {"masked_load_run", 2};
    case Op::live_lanes: return {"live_lanes", 0};
    case Op::first_lane: return {"first_lane", 1};
    case Op::add_f32: return {"add_f32", 2, true};
    case Op::subtract_f32: return {"subtract_f32", 2};
    case Op::multiply_f32: return {"multiply_f32", 2, true};
    case Op::divide_f32: return {"divide_f32", 2};
    case Op::min_f32: return {"min_f32", 2};
    case Op::max_f32: return {"max_f32", 2};
    case Op::sqrt_f32: return {"sqrt_f32", 1};
    case Op::round_f32: return {"round_f32", 1};
    case Op::less_f32: return {"less_f32", 2};
    case Op::less_equal_f32: return {"less_equal_f32", 2};
    case Op::equal_f32: return {"equal_f32", 2, true};
    case Op::unequal_f32: return {"unequal_f32", 2, true};
    case Op::to_i32: return {"to_i32", 1};
    case Op::to_f32: return {"to_f32", 1};
    case Op::add_i32: return {"add_i32", 2, true};
    case Op::subtract_i32: return {"subtract_i32", 2};
    case Op::multiply_i32: return {"multiply_i32", 2, true};
    case Op::shift_left: return {"shift_left", 1};
    case Op::min_i32: return {"min_i32", 2, true};
    case Op::max_i32: return {"max_i32", 2, true};
    case Op::abs_i32: return {"abs_i32", 1};
    case Op::equal_i32: return {"equal_i32", 2, true};
    case Op::greater_i32: return {"greater_i32", 2};
    case Op::bit_and: return {"and", 2, true};
    case Op::and_not: return {"and_not", 2};
    case Op::bit_or: return {"or", 2, true};
    case Op::bit_xor: return {"xor", 2, true};
    case Op::blend: return {"blend", 3};
    case Op::shuffle: return {"shuffle", 2};
    case Op::unpack_low: return {"unpack_low", 2};
    case Op::unpack_high: return {"unpack_high", 2};
    case Op::store: return {"store", 1};
    case Op::add_to_totals: return {"add_to_totals", 1};
    case Op::guard: return {"guard", 1};
    case Op::move: break;
  }
  return {"move", 1};
}

VectorInstruction renumbered(VectorInstruction instruction, const std::vector<int>& values) {
  for (int& operand : instruction.operands) operand = operand < 0 ? -1 : values[operand];
  return instruction;
}

Code mask_padding(const Code& code) {
  Code masked;
  std::vector<int> values;
  std::map<int, int> safe_offsets;
  int live = -1;
  for (const VectorInstruction& original : code) {
    VectorInstruction instruction = renumbered(original, values);
    int& operand = instruction.operands[0];
    if (live < 0 && (is_lookup(instruction.op) || instruction.op == Op::add_to_totals))
      live = append(masked, {Op::live_lanes});
    if (instruction.op == Op::masked_load_run)
      instruction.operands[1] = append(masked, {Op::bit_and, {live, instruction.operands[1], -1}});
    if (is_lookup(instruction.op)) {
      const auto [safe, is_new] = safe_offsets.try_emplace(operand);
      if (is_new) {
        const int first = append(masked, {Op::first_lane, {operand, -1, -1}});
        safe->second = append(masked, {Op::blend, {live, first, operand}});
      }
      operand = safe->second;
    }
    if (instruction.op == Op::add_to_totals) operand = append(masked, {Op::bit_and, {live, operand, -1}});
    values.push_back(append(masked, instruction));
  }
  return masked;
}

std::string attributes_of(const VectorInstruction& instruction) {
  std::string text;
  if (instruction.place >= 0) text += fmt::format(" p{}", instruction.place);
  if (instruction.op == Op::constant) {
    text += fmt::format(" {:#x}", static_cast<std::uint32_t>(instruction.immediate));
  } else if (instruction.immediate != 0) {
    text += fmt::format(" {:+}", instruction.immediate);
  }
  if (instruction.run > 1) text += fmt::format(" part {} of {}", instruction.part, instruction.run);
  if (instruction.op != Op::gather && instruction.part > 0) text += " at the last lane";
  if (instruction.prefetch != 0) text += fmt::format(" prefetch {:+}", instruction.prefetch);
  return text;
}

std::string to_text(const Code& code) {
  std::string text;
  for (std::size_t i = 0; i < code.size(); ++i) {
    text += is_effect(code[i].op) ? "  " : fmt::format("  v{} = ", i);
    text += info_of(code[i].op).name;
    for (const int operand : code[i].operands) text += operand < 0 ? "" : fmt::format(" v{}", operand);
    text += attributes_of(code[i]) + "\n";
  }
  return text;
}

}  // namespace weft::cpu::jit
