#include "backends/cpu/copies/picking.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/copies/loops.hpp"
#include "backends/cpu/program.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/plan/rewrites/rewrites.hpp"

namespace weft::cpu {
namespace {

using plan::Action;
using plan::AxisSet;
using plan::Instruction;
using plan::Program;
using std::int64_t;

constexpr int64_t fewest_picked_elements = 4096, shortest_picked_row = 8, fewest_picked_rows = 8;

/// The offsets that some of a load's indices add, at each position of the axes along which they vary.
struct OffsetTable {
  std::vector<int64_t> strides;
  int64_t size = 1;
  plan::Launch fill;
};

OffsetTable make_table(const Program& program, const std::vector<plan::Term>& terms) {
  AxisSet varies = 0;
  for (const plan::Term& term : terms) varies |= program.code[term.source].varies;
  OffsetTable table = {std::vector<int64_t>(program.extents.size()), 1, {}};
  Program part = program;
  for (std::size_t axis = part.extents.size(); axis-- > 0;) {
    if ((varies >> axis & 1) == 0) part.extents[axis] = 1;
    if (part.extents[axis] > 1) table.strides[axis] = table.size;
    table.size *= part.extents[axis];
  }
  part.code.pop_back();
  // The other table checks the other indices.
  for (Instruction& instruction : part.code) {
    if (instruction.action == Action::check_index && (instruction.varies & ~varies) != 0)
      instruction = {.dtype = instruction.dtype};
  }
  const auto append = [&](Action action, plan::Opcode opcode, std::array<int, 3> operands, plan::Word immediate = 0) {
    part.code.push_back({.action = action,
                         .dtype = DType::i64,
                         .opcode = opcode,
                         .operands = operands,
                         .immediate = immediate,
                         .varies = action == Action::constant ? 0 : varies});
    return static_cast<int>(part.code.size()) - 1;
  };
  const auto constant = [&](int64_t value) { return append(Action::constant, {}, {-1, -1, -1}, value); };
  int total = constant(0);
  for (const auto& [source, scale] : terms) {
    const int wide = append(Action::map, plan::Opcode::cast, {source, -1, -1});
    const int scaled = append(Action::map, plan::Opcode::multiply, {wide, constant(scale), -1});
    total = append(Action::map, plan::Opcode::add, {total, scaled, -1});
  }
  append(Action::store, {}, {total, -1, -1});
  part.code.back().buffer = 0;
  part.code.back().address.strides = table.strides;
  part.output_sizes = {table.size};
  table.fill = prepare_program(plan::tidied(part));
  return table;
}

/// Empty if they would be too short to pay.
std::vector<PickedRun> runs_among(std::span<const int64_t> offsets) {
  constexpr std::size_t shortest_mean_run = 8;
  std::vector<PickedRun> runs;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    const int64_t step = i > 0 ? offsets[i] - offsets[i - 1] : 0;
    if (i > 0 && runs.back().count == 1) runs.back().falls = step == -1;
    if (i > 0 && step == (runs.back().falls ? -1 : 1)) {
      ++runs.back().count;
    } else if (runs.size() * shortest_mean_run >= offsets.size()) {
      return {};
    } else {
      runs.push_back({offsets[i], 1, false});
    }
  }
  return runs;
}

class Picking {
 public:
  Picking(const Program& program, const std::vector<plan::Term>& of_rows, const std::vector<plan::Term>& of_columns)
      : extents_(program.extents), store_(program.code.back()), load_(program.code[store_.operands[0]]) {
    if (!of_rows.empty()) rows_ = make_table(program, of_rows);
    if (!of_columns.empty()) columns_ = make_table(program, of_columns);
  }

  int64_t held_bytes() const {
    return (rows_ ? rows_->fill.held_bytes : 0) + (columns_ ? columns_->fill.held_bytes : 0);
  }

  void run(const plan::Bindings& bindings) const {
    std::optional<plan::Buffer> row_offsets, column_offsets;
    const int64_t* const of_row = rows_ ? filled(*rows_, bindings, row_offsets) : nullptr;
    const int64_t* const of_column = columns_ ? filled(*columns_, bindings, column_offsets) : nullptr;
    const int64_t width = extents_.back(), bytes = detail::size_of(store_.dtype);
    const std::vector<PickedRun> runs =
        columns_ ? runs_among({of_column, static_cast<std::size_t>(width)}) : std::vector<PickedRun>{{0, width, false}};
    const std::byte* const source = bindings.inputs[load_.buffer]->as<std::byte>() + start_of(load_, bindings) * bytes;
    std::byte* const target = bindings.outputs[0]->as<std::byte>() + start_of(store_, bindings) * bytes;
    const PickLoops::Copy copy = pick_loops().find(bytes);

    const int last = static_cast<int>(extents_.size()) - 2;
    int64_t rows = 1;
    for (int axis = 0; axis <= last; ++axis) rows *= extents_[axis];
    const Cycles row_cycles = cycles_of(runs.empty() ? 2 * width : width * bytes / 8 + 30, element_cycles);
    parallel_for(rows, row_cycles, [&](Interval own) {
      constexpr int64_t no_start = 0;
      for (int64_t row = own.first, count = 0; row < own.last; row += count) {
        count = std::min(own.last - row, extents_[last] - row % extents_[last]);
        copy({count, width, source + offset_of(row, load_.address.strides) * bytes,
              target + offset_of(row, store_.address.strides) * bytes,
              rows_ ? of_row + offset_of(row, rows_->strides) : &no_start, load_.address.strides[last],
              store_.address.strides[last], rows_ ? rows_->strides[last] : 0, runs.data(), std::ssize(runs),
              of_column});
      }
    });
  }

 private:
  static const int64_t* filled(const OffsetTable& table, const plan::Bindings& bindings,
                               std::optional<plan::Buffer>& room) {
    const std::array outputs = {&room.emplace(table.size * int64_t{sizeof(int64_t)})};
    table.fill.run({bindings.inputs, outputs, bindings.arguments});
    return outputs[0]->as<int64_t>();
  }

  static int64_t start_of(const Instruction& access, const plan::Bindings& bindings) {
    int64_t start = access.address.constant;
    for (const auto& [argument, scale] : access.address.arguments) start += bindings.arguments[argument] * scale;
    return start;
  }

  int64_t offset_of(int64_t row, const std::vector<int64_t>& strides) const {
    int64_t offset = 0;
    for (std::size_t axis = extents_.size() - 1; axis-- > 0; row /= extents_[axis])
      offset += row % extents_[axis] * strides[axis];
    return offset;
  }

  std::vector<int64_t> extents_;
  Instruction store_, load_;
  std::optional<OffsetTable> rows_, columns_;
};

}  // namespace

std::optional<plan::Launch> prepare_picking(const Program& program) {
  const Instruction& store = program.code.back();
  if (store.action != Action::store || store.address.strides.back() != 1 || !store.address.registers.empty() ||
      std::ranges::count_if(program.code, plan::is_effect, &Instruction::action) > 1) {
    return {};
  }
  const Instruction& load = program.code[store.operands[0]];
  if (load.action != Action::load || load.address.registers.empty()) return {};
  int64_t elements = 1;
  for (const int64_t extent : program.extents) elements *= extent;
  const int64_t width = program.extents.back();
  if (elements < fewest_picked_elements || width < shortest_picked_row || elements / width < fewest_picked_rows)
    return {};

  const AxisSet innermost = 1U << (program.extents.size() - 1);
  std::vector<plan::Term> of_rows, of_columns;
  for (const plan::Term& term : load.address.registers) {
    const AxisSet varies = program.code[term.source].varies;
    if ((varies & innermost) != 0 && varies != innermost) return {};
    (varies == innermost ? of_columns : of_rows).push_back(term);
  }
  if (load.address.strides.back() != (of_columns.empty() ? 1 : 0)) return {};
  const auto picking = std::make_shared<const Picking>(program, of_rows, of_columns);
  return plan::Launch{[picking](const plan::Bindings& bindings) { picking->run(bindings); }, picking->held_bytes()};
}

}  // namespace weft::cpu
