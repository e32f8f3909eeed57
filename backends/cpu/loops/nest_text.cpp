#include "backends/cpu/loops/nest.hpp"
#include "core/error.hpp"

namespace weft::cpu {

std::string to_text(const Nest& nest) {
  constexpr std::array<const char*, std::variant_size_v<decltype(Statement::op)>> names = {
      "constant", "argument", "offsets", "origin", "place", "map",   "random",
      "check",    "spread",   "load",    "store",  "fold",  "total", "watch"};
  constexpr std::array levels = {"box", "row", "column", "element"};
  const Tiling& tiling = nest.tiling;
  std::string text = fmt::format("boxes of {} rows and {} columns, in {} ranges of {} parts\n", tiling.rows,
                                 tiling.columns, tiling.ranges, tiling.parts);
  int nesting = 0;
  for (std::size_t i = 0; i < nest.code.size(); ++i) {
    const Statement& statement = nest.code[i];
    while (nesting < statement.nesting) {
      text += ++nesting == nest.results_nesting() ? "results:\n"
                                                  : fmt::format("for i{}:\n", tiling.loops[nesting - 1].axis);
    }
    const auto* map = statement.as<op::Map>();
    text += fmt::format("  s{} = {}", i, map != nullptr ? name_of(map->opcode) : names[statement.op.index()]);
    for (const int operand : statement.operands) text += operand < 0 ? "" : fmt::format(" s{}", operand);
    text += fmt::format(" : {} by {}{}\n", detail::info_of(statement.dtype).name,
                        levels[static_cast<std::size_t>(statement.level)],
                        statement.is_compiled() ? fmt::format(", stage {}", statement.stage) : "");
  }
  return text;
}

}  // namespace weft::cpu
