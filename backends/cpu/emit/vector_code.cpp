#include "backends/cpu/emit/vector_code.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/error.hpp"

namespace weft::cpu::jit {

OpInfo info_of(Op op) {
  switch (op) {
    case Op::constant: return {"constant", 0};
    case Op::load: return {"load", 0};
    case Op::load_uniform: return {"load_uniform", 0};
    case Op::total: return {"total", 0};
    case Op::broadcast: return {"broadcast", 0};
    case Op::load_narrow: return {"load_narrow", 0};
    case Op::masked_load: return {"masked_load", 1};
    case Op::gather: return {"gather", 1};
    case Op::live_lanes: return {"live_lanes", 0};
    case Op::first_lane: return {"first_lane", 1};
    case Op::add_real: return {"add_real", 2, true};
    case Op::subtract_real: return {"subtract_real", 2};
    case Op::multiply_real: return {"multiply_real", 2, true};
    case Op::multiply_add: return {"multiply_add", 3};
    case Op::scale: return {"scale", 2};
    case Op::divide_real: return {"divide_real", 2};
    case Op::min_real: return {"min_real", 2};
    case Op::max_real: return {"max_real", 2};
    case Op::sqrt_real: return {"sqrt_real", 1};
    case Op::round_real: return {"round_real", 1};
    case Op::less_real: return {"less_real", 2};
    case Op::less_equal_real: return {"less_equal_real", 2};
    case Op::equal_real: return {"equal_real", 2, true};
    case Op::unequal_real: return {"unequal_real", 2, true};
    case Op::to_i32: return {"to_i32", 1};
    case Op::to_real: return {"to_real", 1};
    case Op::add_i32: return {"add_i32", 2, true};
    case Op::subtract_i32: return {"subtract_i32", 2};
    case Op::multiply_i32: return {"multiply_i32", 2, true};
    case Op::shift_left: return {"shift_left", 1};
    case Op::shift_real: return {"shift_real", 1};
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
    case Op::swap: return {"swap", 1};
    case Op::store: return {"store", 1};
    case Op::store_narrow: return {"store_narrow", 1};
    case Op::masked_store: return {"masked_store", 2};
    case Op::store_uniform: return {"store_uniform", 1};
    case Op::set_total: return {"set_total", 1};
    case Op::guard: return {"guard", 1};
    case Op::move: break;
  }
  return {"move", 1};
}

VectorInstruction renumbered(VectorInstruction instruction, const std::vector<int>& values) {
  for (int& operand : instruction.operands) operand = operand < 0 ? -1 : values[operand];
  return instruction;
}

Code interleaved(const Code& code, const std::vector<std::size_t>& ends) {
  std::vector<int> turns(code.size()), order(code.size()), values(code.size());
  int turn = 0;
  for (std::size_t i = 0; i < ends.back(); ++i) {
    if (std::ranges::count(ends, i) > 0) turn = 0;
    if (is_in_memory(code[i].op)) continue;
    turns[i] = ++turn;
    for (const int operand : code[i].operands) turns[i] = operand < 0 ? turns[i] : std::max(turns[i], turns[operand]);
  }
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(std::span(order).first(ends.back()), {}, [&](int i) { return turns[i]; });
  Code mixed;
  for (const int i : order) values[i] = append(mixed, renumbered(code[i], values));
  return mixed;
}

std::array<std::pair<const char*, const Code*>, 8> VectorLoop::parts() const {
  return {{{"once", &once},
           {"for each vector of columns", &columns.fast},
           {"otherwise", &columns.general},
           {"before each row", &before_row},
           {"unrolled", &unrolled},
           {"for each vector", &elements.fast},
           {"otherwise", &elements.general},
           {"after each row", &after_row}}};
}

std::string attributes_of(const VectorInstruction& instruction) {
  std::string text;
  if (instruction.place >= 0) text += fmt::format(" p{}", instruction.place);
  if (instruction.op == Op::constant) {
    text += fmt::format(" {:#x}", static_cast<std::uint64_t>(instruction.immediate));
  } else if (instruction.immediate != 0) {
    text += fmt::format(" {:+}", instruction.immediate);
  }
  if (instruction.run > 1) text += fmt::format(" part {} of {}", instruction.part, instruction.run);
  if (instruction.op != Op::gather && instruction.part > 0) text += fmt::format(" vector {}", instruction.part);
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

std::string to_text(const VectorLoop& loop) {
  std::string text;
  for (const auto& [title, code] : loop.parts()) {
    if (!code->empty()) text += fmt::format("{}:\n{}", title, to_text(*code));
  }
  return text;
}

}  // namespace weft::cpu::jit
