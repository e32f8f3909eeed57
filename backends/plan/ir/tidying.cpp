#include <unordered_map>

#include "backends/plan/ir/graph.hpp"
#include "backends/plan/ir/program.hpp"

namespace weft::plan {

Program tidied(const Program& program) {
  std::vector<bool> is_needed(program.code.size());
  for (std::size_t i = program.code.size(); i-- > 0;) {
    if (is_effect(program.code[i].action) || program.code[i].action == Action::check_index) is_needed[i] = true;
    if (is_needed[i]) for_each_register(program.code[i], [&](int value) { is_needed[value] = true; });
  }

  Program result = {program.extents, program.reduced, {}, program.input_sizes, program.output_sizes};
  List<int> renamed(program.code.size());
  std::unordered_map<detail::Key, int, KeyHash> seen;
  for (std::size_t i = 0; i < program.code.size(); ++i) {
    if (!is_needed[i]) continue;
    Instruction instruction = program.code[i];
    for_each_register(instruction, [&](int& value) { value = renamed[value]; });
    renamed[i] = static_cast<int>(result.code.size());
    if (!is_effect(instruction.action)) {
      detail::Key key;
      add_to(key, instruction);
      renamed[i] = seen.try_emplace(std::move(key), renamed[i]).first->second;
    }
    if (renamed[i] == std::ssize(result.code)) result.code.push_back(std::move(instruction));
  }
  return result;
}

}  // namespace weft::plan
