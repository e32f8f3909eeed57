#include "backends/gpu/programs/printer.hpp"

#include <algorithm>

#include "backends/gpu/programs/expression.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

using plan::Action;
using plan::Instruction;

std::string register_name(int instruction) { return fmt::format("r{}", instruction); }

}  // namespace

std::vector<std::int64_t> counts_of(const plan::Program& program) {
  std::vector<std::int64_t> counts(program.input_sizes.begin(), program.input_sizes.end());
  counts.insert(counts.end(), program.output_sizes.begin(), program.output_sizes.end());
  counts.push_back(positions_of(program));
  return counts;
}

bool can_collide(const plan::Program& program, const Instruction& accumulate) {
  const plan::Address& address = accumulate.address;
  for (std::size_t axis = 0; axis < program.extents.size(); ++axis) {
    if (program.extents[axis] > 1 && address.strides[axis] == 0) return true;
  }
  return !address.registers.empty() || std::ranges::count_if(program.code, [&](const Instruction& other) {
                                         return is_effect(other.action) && other.buffer == accumulate.buffer;
                                       }) > 1;
}

std::string Printer::word(std::int64_t index, DType dtype) {
  return builder_.launch_word(stage_.arguments.empty() ? static_cast<int>(index) : stage_.arguments[index], dtype);
}

std::string Printer::buffer(const Instruction& instruction) {
  if (!is_effect(instruction.action))
    return builder_.pointer(stage_.inputs[instruction.buffer], instruction.dtype, false);
  const auto tallied = stage_.tallies.find(instruction.buffer);
  return tallied != stage_.tallies.end()
             ? builder_.pointer(tallied->second.slot, DType::i64, true)
             : builder_.pointer(stage_.outputs[instruction.buffer], instruction.dtype, true);
}

void Printer::claim_parameters(const Instruction& instruction) {
  const Action action = instruction.action;
  if (action == Action::load || is_effect(action)) buffer(instruction);
  if (action == Action::argument) word(instruction.immediate, instruction.dtype);
  if (action == Action::random) word(instruction.immediate, DType::i64);
  if (action == Action::check_index) builder_.pointer({Slot::bad_index}, DType::i64, true);
  for (const plan::Term& term : instruction.address.arguments) word(term.source, DType::i64);
}

std::string Printer::split(std::string_view rest, const std::vector<std::pair<std::string, std::int64_t>>& digits) {
  std::string text;
  for (std::size_t i = digits.size(); i-- > 0;) {
    const auto& [name, size] = digits[i];
    text += fmt::format("  const index_t {} = {};\n", name,
                        i == 0 ? std::string(rest) : fmt::format("take_digit(&{}, {})", rest, builder_.divisor(size)));
  }
  return text;
}

// A buffer's size bounds its addresses. Nothing bounds a position, so that `is_unbounded` and has 64 bits.
std::string Printer::address(const plan::Address& address, bool is_unbounded) {
  const auto number = [&](std::int64_t value) {
    return is_unbounded ? builder_.number(value, DType::i64) : builder_.index(value);
  };
  const auto term = [&](const std::string& value, std::int64_t scale) {
    return fmt::format("{}{}{}", is_unbounded ? " + (i64)" : " + (index_t)", value,
                       scale == 1 ? "" : " * " + number(scale));
  };
  // Buffers of one layout share this part, and its parameters.
  std::string& strided = strided_[{address.strides, is_unbounded}];
  if (strided.empty()) {
    strided = "0";
    for (const bool looped : {false, true}) {  // What the loop leaves alone comes first, to be summed once.
      for (int axis = 0; axis < std::ssize(address.strides); ++axis) {
        if (address.strides[axis] == 0 || ((looped_ >> axis & 1) != 0) != looped) continue;
        strided += term(fmt::format("i{}", axis), address.strides[axis]);
      }
    }
  }
  std::string text = strided;
  if (address.constant != 0) text += " + " + number(address.constant);
  for (const auto& [source, scale] : address.arguments) text += term(word(source, DType::i64), scale);
  for (const auto& [source, scale] : address.registers) text += term(register_name(source), scale);
  return text;
}

std::string Printer::element(const Instruction& instruction) {
  return fmt::format("{}[{}]", buffer(instruction), address(instruction.address));
}

std::string Printer::value(const Instruction& instruction) {
  const DType dtype = instruction.dtype;
  switch (instruction.action) {
    case Action::constant: return builder_.number(instruction.immediate, dtype);
    case Action::argument: return word(instruction.immediate, dtype);
    case Action::position:
      return fmt::format("({}{}", address(instruction.address, true), dtype == DType::boolean ? ") != 0" : ")");
    case Action::random:
      return fmt::format("({})(random_bits({}, {}{}", type_name(dtype), word(instruction.immediate, DType::i64),
                         address(instruction.address, true),
                         dtype == DType::f32 ? ") >> 40) * (1.0f / 16777216)" : ") >> 11) * (1.0 / 9007199254740992L)");
    case Action::load: return element(instruction);
    case Action::check_index:
      return fmt::format("check_index({}, {}, {}, {})", register_name(instruction.operands[0]),
                         builder_.number(instruction.immediate, DType::i64),
                         builder_.number(reinterpret_cast<std::intptr_t>(instruction.check), DType::i64),
                         builder_.pointer({Slot::bad_index}, DType::i64, true));
    case Action::map:
    case Action::store:
    case Action::accumulate:
    case Action::reduce: break;
  }
  std::vector<std::string> operands(arity(instruction.opcode));
  for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = register_name(instruction.operands[i]);
  return expression(instruction.opcode, program_.code[instruction.operands[0]].dtype, dtype, operands);
}

std::string Printer::addition(const Instruction& instruction) {
  const DType dtype = instruction.dtype;
  const std::string term = register_name(instruction.operands[0]);
  const std::string is_adding = stage_.tallies.empty() ? "" : builder_.number(stage_.is_adding ? 1 : 0, DType::i32);
  if (const auto tallied = stage_.tallies.find(instruction.buffer); tallied != stage_.tallies.end()) {
    return fmt::format("TALLY({}, {}, {}, {}, {}, {})", type_name(dtype), buffer(instruction),
                       address(instruction.address), term, builder_.number(tallied->second.bits, DType::i32),
                       is_adding);
  }
  const std::string place = element(instruction), guard = is_adding.empty() ? "" : fmt::format("if ({}) ", is_adding);
  if (dtype == DType::boolean) return fmt::format("if ({}) {} = 1", term, place);
  if (can_collide(program_, instruction))
    return fmt::format("{}ATOMIC_ADD({}, &{}, {})", guard, type_name(dtype), place, term);
  const std::string operands[] = {place, term};
  return fmt::format("{}{} = {}", guard, place, expression(detail::Opcode::add, dtype, dtype, operands));
}

std::string Printer::statement(int instruction) {
  const Instruction& code = program_.code[instruction];
  if (code.action == Action::accumulate) return fmt::format("  {};\n", addition(code));
  if (code.action == Action::store) return fmt::format("  {} = {};\n", element(code), register_name(code.operands[0]));
  return fmt::format("  const {} {} = {};\n", type_name(code.dtype), register_name(instruction), value(code));
}

std::string print_epilogue(KernelBuilder& builder, const Stage& stage, std::string_view at,
                           std::string_view first_input) {
  const plan::Program& program = stage.program;
  const auto is_given = [](const Instruction& each) { return each.action == Action::load && each.buffer == 0; };
  Printer printer(builder, stage);
  for (const Instruction& instruction : program.code) {
    if (!is_given(instruction)) printer.claim_parameters(instruction);
  }
  std::vector<std::pair<std::string, std::int64_t>> digits;
  for (const std::int64_t extent : program.extents) digits.emplace_back(fmt::format("i{}", digits.size()), extent);
  std::string text = fmt::format("  index_t position = {};\n{}", at, printer.split("position", digits));
  for (int i = 0; i < std::ssize(program.code); ++i) {
    text += is_given(program.code[i])
                ? fmt::format("  const {} {} = {};\n", type_name(program.code[i].dtype), register_name(i), first_input)
                : printer.statement(i);
  }
  return text;
}

}  // namespace weft::gpu
