#include "backends/cpu/nests/nest.hpp"

#include <algorithm>
#include <ranges>

#include "backends/cpu/compiled_loop.hpp"
#include "backends/cpu/jit/maps.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using plan::Action;

// In elements. A narrower row leaves lanes idle, and a smaller box does not repay finding its addresses.
constexpr std::int64_t narrowest_row = 16, smallest_box = 256, box_elements = 8 << 10;
/// Of a box whose sums are in f32. No lane then adds more than 128 times. Columns' totals stay in the first-level
/// cache.
constexpr std::int64_t most_summed_columns = 1024, most_summed_rows = 64;

bool is_reduced(const plan::Program& program, int axis) { return axis >= 0 && (program.reduced >> axis & 1) != 0; }

bool can_compile(const plan::Instruction& instruction, int lane_bytes, bool keeps_columns) {
  const bool is_real = instruction.dtype == real_of(lane_bytes);
  if (!instruction.address.registers.empty() || instruction.dtype == DType::u8 ||
      !fits_lane(instruction.dtype, lane_bytes))
    return false;
  switch (instruction.action) {
    case Action::constant:
    case Action::argument: return true;
    case Action::map: return jit::can_lower(instruction.opcode);
    case Action::load: return is_real && instruction.address.strides.back() <= 1;
    case Action::store: return is_real && instruction.address.strides.back() == 1;
    case Action::reduce: return is_real && (!keeps_columns || plan::is_sum(instruction));
    case Action::position:
    case Action::random:
    case Action::check_index:
    case Action::accumulate: break;
  }
  return false;
}

/// Such a program cannot be run again.
bool may_overwrite_input(const plan::Program& program) {
  return std::ranges::any_of(program.code, [&](const plan::Instruction& store) {
    const auto is_spent = [&](int input) { return plan::is_spent_at(program, input, store); };
    return store.action == Action::store &&
           std::ranges::any_of(std::views::iota(0, static_cast<int>(program.input_sizes.size())), is_spent);
  });
}

/// Where columns are summed, the rows are the reduced ones, so that a box adds to one row of totals.
int row_axis_of(const plan::Program& program, bool keeps_columns) {
  int axis = static_cast<int>(program.extents.size()) - 2;
  while (keeps_columns && program.reduced != 0 && !is_reduced(program, axis)) --axis;
  return axis;
}

/// Of equal pieces that are at most `most` long, if they are also whole `units`.
std::int64_t piece_length(std::int64_t extent, std::int64_t most, std::int64_t unit) {
  return std::min(divide_up(divide_up(extent, divide_up(extent, most)), unit) * unit, extent);
}

void share_out(const plan::Program& program, Nest& nest) {
  constexpr Cycles cheap_cycles = 0.1, costly_cycles = 1.5, moving_cycles = 0.3;
  Cycles each = 0, private_copies = 0;
  for (const plan::Instruction& instruction : program.code) {
    if (instruction.action == Action::map) each += detail::is_costly(instruction.opcode) ? costly_cycles : cheap_cycles;
    if (instruction.buffer >= 0) each += moving_cycles;
    if (instruction.action == Action::reduce)
      private_copies += cycles_of(program.output_sizes[instruction.buffer], 2 * private_element_cycles);
  }
  const Cycles work = cycles_of(plan::positions_of(program), each);
  nest.ranges = std::min(turns_of(nest.kept), tasks_for(work));
  nest.parts = parts_worth_cutting(work, nest.ranges, private_copies, turns_of(nest.reduced));
}

}  // namespace

std::int64_t turns_of(const std::vector<Nest::Loop>& loops) {
  std::int64_t turns = 1;
  for (const Nest::Loop& loop : loops) turns *= loop.turns;
  return turns;
}

std::optional<Nest> nest_of(const plan::Program& program, Role role) {
  const int last = static_cast<int>(program.extents.size()) - 1, lane_bytes = lane_bytes_of(program);
  const bool keeps_columns = !is_reduced(program, last);
  const auto fits = [&](const plan::Instruction& each) { return can_compile(each, lane_bytes, keeps_columns); };
  const std::int64_t reductions = std::ranges::count(program.code, Action::reduce, &plan::Instruction::action);
  if (program.extents[last] < narrowest_row || reductions > most_nest_reductions ||
      !std::ranges::all_of(program.code, fits))
    return {};
  if (reductions > 0 && program.reduced == 0) return {};

  const int row_axis = row_axis_of(program, keeps_columns);
  const std::int64_t widest = keeps_columns && reductions > 0 ? most_summed_columns : box_elements;
  const std::int64_t columns = piece_length(program.extents[last], widest, narrowest_row);
  const std::int64_t tallest =
      std::min(box_elements / columns, keeps_columns && reductions > 0 ? most_summed_rows : box_elements);
  const std::int64_t rows = row_axis < 0 ? 1 : piece_length(program.extents[row_axis], tallest, 1);
  if (rows * columns < std::min(smallest_box, plan::positions_of(program))) return {};

  // A mean of stored numbers is mostly subtracted from them, and should leave 0 where they are all the same.
  const bool is_lone_mean = program.code.size() == 2 && is_mean(program.code[1]);
  const bool has_short_runs = !is_lone_mean && lane_bytes == 4 && columns <= most_summed_columns &&
                              std::ranges::any_of(program.code, plan::is_sum) &&
                              (role == Role::stage || !may_overwrite_input(program));
  Nest nest = {lane_bytes, row_axis, rows, columns, !is_reduced(program, row_axis), keeps_columns, has_short_runs};
  for (int axis = 0; axis <= last; ++axis) {
    const std::int64_t step = axis == last ? columns : axis == row_axis ? rows : 1;
    const Nest::Loop loop = {axis, step, divide_up(program.extents[axis], step)};
    if (loop.turns > 1) (is_reduced(program, axis) ? nest.reduced : nest.kept).push_back(loop);
  }
  if (role == Role::kernel) share_out(program, nest);
  return nest;
}

}  // namespace weft::cpu
