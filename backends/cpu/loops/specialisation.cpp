#include "backends/cpu/loops/rewrites.hpp"

namespace weft::plan {

std::vector<int> arguments_in_addresses(const Program& program) {
  std::vector<bool> feeds_address(program.code.size());
  std::vector<int> found;
  for (int i = static_cast<int>(program.code.size()) - 1; i >= 0; --i) {
    const Instruction& instruction = program.code[i];
    for (const Term& term : instruction.address.registers) feeds_address[term.source] = true;
    if (!feeds_address[i]) continue;
    if (instruction.action == Action::argument) found.push_back(i);
    for_each_register(instruction, [&](int value) { feeds_address[value] = true; });
  }
  return found;
}

Program specialise(Program program, const std::vector<int>& instructions,
                   const std::vector<std::optional<Word>>& values) {
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    if (const std::optional<Word> value = values[i]) {
      program.code[instructions[i]].action = Action::constant;
      program.code[instructions[i]].immediate = *value;
    }
  }
  return tidied(program);
}

}  // namespace weft::plan
