// The order of a nest's statements, and where their lanes are.
#include <algorithm>
#include <map>
#include <numeric>

#include "backends/cpu/loops/nest.hpp"
#include "backends/cpu/simd/isa.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {
namespace {

// Interpreted statements run as early as they can and compiled ones as late, so that few values pass between them. An
// output may have taken over an input, so stores come last.
void number_stages(Nest& nest) {
  std::vector<Statement>& code = nest.code;
  int last_compiled = -1, last = 0;
  for (Statement& statement : code) {
    int stage = 0;
    for (const int operand : statement.operands) {
      if (operand >= 0 && code[operand].nesting == statement.nesting) stage = std::max(stage, code[operand].stage);
    }
    statement.stage = stage % 2 == statement.stage ? stage : stage + 1;
    if (statement.is_compiled()) last_compiled = std::max(last_compiled, statement.stage);
    last = std::max(last, statement.stage);
  }
  nest.has_compiled_stages = last_compiled >= 0;
  std::vector<int> latest(code.size(), last_compiled);
  for (std::size_t i = code.size(); i-- > 0;) {
    Statement& statement = code[i];
    if (statement.is_compiled()) statement.stage = latest[i];
    if (!statement.is_compiled() && statement.is<op::Store, op::Total>()) statement.stage = (last | 1) + 1;
    for (const int operand : statement.operands) {
      if (operand < 0 || code[operand].nesting != statement.nesting) continue;
      latest[operand] = std::min(latest[operand], statement.is_compiled() ? statement.stage : statement.stage - 1);
    }
  }
}

// Within a stage the box's own values come first, so that any statement may write straight to a store's place.
void sort_statements(std::vector<Statement>& code) {
  std::vector<int> order(code.size()), renamed(code.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](int i) { return std::tuple(code[i].nesting, code[i].stage, code[i].level != Level::box); });
  std::vector<Statement> sorted;
  sorted.reserve(code.size());
  for (const int i : order) {
    renamed[i] = static_cast<int>(sorted.size());
    for (int& operand : sorted.emplace_back(std::move(code[i])).operands) operand = operand < 0 ? -1 : renamed[operand];
  }
  code = std::move(sorted);
}

int storage_bytes_of(const Statement& statement, const Nest& nest) {
  const auto padded = [](std::int64_t lanes) { return detail::divide_up(lanes, block_lanes) * block_lanes; };
  const Tiling& tiling = nest.tiling;
  // A fold writes a whole vector for each row.
  std::int64_t lanes = statement.level == Level::row ? tiling.rows + block_lanes : 1;
  if (has_columns(statement.level)) lanes = nest.has_compiled_stages ? padded(tiling.columns) : tiling.columns;
  if (statement.level == Level::element) lanes *= tiling.rows;
  return in_odd_lines(padded(lanes) * nest.lane_bytes_of(statement));
}

void give_storage(Nest& nest) {
  std::vector<Statement>& code = nest.code;
  const std::vector<int> last_readers = last_readers_of(nest);
  std::map<int, std::vector<int>> spare;  // By size.
  std::vector<bool> is_free(code.size());
  for (int first = 0, end = 0; first < std::ssize(code); first = end) {
    end = end_of_stage(nest, first);
    for (int i = first; i < end; ++i) {
      Statement& statement = code[i];
      const auto* store = statement.as<op::Store>();
      const bool has_lanes = store != nullptr ? store->mode == op::Store::Mode::adds_piles
                                              : !statement.is<op::Place, op::Offsets, op::Watch>();
      if (!has_lanes || (statement.is_compiled() && last_readers[i] < end)) continue;
      const int bytes = storage_bytes_of(statement, nest);
      // A total lasts from box to box.
      if (spare[bytes].empty() || statement.is<op::Total>()) {
        statement.storage = std::exchange(nest.scratch_bytes, nest.scratch_bytes + bytes);
      } else {
        statement.storage = spare[bytes].back();
        spare[bytes].pop_back();
      }
    }
    // What an inner loop reads has to outlast all its turns.
    const auto release = [&](int value) {
      if (value < 0 || is_free[value] || last_readers[value] >= end || code[value].nesting != code[first].nesting)
        return;
      is_free[value] = true;
      if (const std::optional<int> storage = code[value].storage)
        spare[storage_bytes_of(code[value], nest)].push_back(*storage);
    };
    for (int i = first; i < end; ++i) {
      std::ranges::for_each(code[i].operands, release);
      release(i);
    }
  }
}

}  // namespace

void arrange_stages(Nest& nest) {
  number_stages(nest);
  sort_statements(nest.code);
  give_storage(nest);
}

std::vector<int> last_readers_of(const Nest& nest) {
  std::vector<int> readers(nest.code.size());
  for (int i = 0; i < std::ssize(readers); ++i) {
    readers[i] = i;
    for (const int operand : nest.code[i].operands) {
      if (operand >= 0) readers[operand] = i;
    }
  }
  return readers;
}

int end_of_stage(const Nest& nest, int first) {
  const std::vector<Statement>& code = nest.code;
  int end = first + 1;
  while (code[first].is_compiled() && end < std::ssize(code) && code[end].stage == code[first].stage) ++end;
  return end;
}

}  // namespace weft::cpu
