// From a program to the vector code of its nest.
#include <algorithm>
#include <cmath>
#include <map>

#include "backends/cpu/jit/maps.hpp"
#include "backends/cpu/nests/nest.hpp"

namespace weft::cpu {
namespace {

using jit::Code;
using jit::Op;
using jit::VectorInstruction;
using plan::Action;
using plan::Instruction;

class NestLowerer {
 public:
  NestLowerer(const plan::Program& program, const Nest& nest, int vector_bytes)
      : program_(program), nest_(nest), vector_bytes_(vector_bytes), builder_(nest.lane_bytes) {
    result_.loop.lane_bytes = nest.lane_bytes;
    result_.layout.resize(program.code.size());
  }

  NestCode run() {
    jit::VectorLoop& loop = result_.loop;
    for (int i = 0; i < std::ssize(program_.code); ++i) add_place(i);
    loop.fast = listed(Level::vector, effects_of(false));
    if (program_.extents.back() * nest_.lane_bytes % vector_bytes_ != 0) {
      loop.choice = jit::VectorLoop::Choice::by_count;
      loop.general = listed(Level::vector, effects_of(true));
    }
    // From the inside out, so that each level knows what the inner ones want of it.
    loop.after_row = listed(Level::row, after_row_);
    loop.before_row = listed(Level::row, with_held(Level::row, before_row_));
    loop.before_rows = listed(Level::box, with_held(Level::box, {}));
    return std::move(result_);
  }

 private:
  /// How often a value changes.
  enum class Level : std::uint8_t { box, row, vector };

  std::int64_t row_stride_of(const Instruction& access) const {
    return nest_.row_axis < 0 ? 0 : access.address.strides[nest_.row_axis];
  }
  int take_scratch() { return -(result_.scratch_bytes += vector_bytes_); }

  void add_place(int place) {
    const Instruction& instruction = program_.code[place];
    jit::VectorLoop& loop = result_.loop;
    if (instruction.action == Action::argument) result_.layout[place] = take_scratch();
    if (instruction.action == Action::load || instruction.action == Action::store) {
      const std::int64_t row_stride = row_stride_of(instruction);
      if (row_stride != 0) loop.row_steps.emplace_back(place, row_stride * nest_.lane_bytes);
      if (instruction.address.strides.back() == 1 && (row_stride != 0 || nest_.rows == 1))
        loop.streams.push_back(place);
    }
    if (instruction.action != Action::reduce || nest_.keeps_columns) return;
    const int number = numbers_of_totals_[place] = loop.totals++;
    before_row_.push_back(
        {Op::set_total, {builder_.unfolded({.op = Op::load_uniform, .place = place}), -1, -1}, number});
    after_row_.push_back({Op::store_uniform, {total_at(place), -1, -1}, 0, place});
    if (nest_.keeps_rows) loop.row_steps.emplace_back(place, vector_bytes_);
  }

  int total_at(int place) { return builder_.unfolded({.op = Op::total, .immediate = numbers_of_totals_.at(place)}); }

  /// `live` is the mask of a vector that is partly padding, or -1.
  int value_of(const Instruction& instruction, int place, std::array<int, 3> operands, DType operand, int live) {
    if (instruction.action == Action::constant)
      return builder_.bits(jit::lane_of(instruction.immediate, instruction.dtype, nest_.lane_bytes));
    if (instruction.action == Action::map)
      return lower_map(builder_, instruction.opcode, operand, instruction.dtype, operands);
    if (instruction.action == Action::argument || instruction.address.strides.back() == 0)
      return builder_.unfolded({.op = Op::broadcast, .place = place});
    return builder_.unfolded({live < 0 ? Op::load : Op::masked_load, {live, -1, -1}, 0, place});
  }

  VectorInstruction effect_of(const Instruction& instruction, int place, int value, int live) {
    const bool is_reduction = instruction.action == Action::reduce;
    if (is_reduction && !nest_.keeps_columns) {
      const plan::Opcode fold = info_of(instruction.reduction).folds_with;
      const double neutral = fold == plan::Opcode::add ? 0 : fold == plan::Opcode::minimum ? HUGE_VAL : -HUGE_VAL;
      if (live >= 0) value = builder_.make(Op::blend, live, builder_.real(neutral), value);
      const int total =
          fold == plan::Opcode::add && nest_.lane_bytes == 4
              ? builder_.make(Op::add_widened, total_at(place), value)
              : lower_map(builder_, fold, instruction.dtype, instruction.dtype, {total_at(place), value, -1});
      return {Op::set_total, {total, -1, -1}, numbers_of_totals_.at(place)};
    }
    // An output may have taken over an input, so a load must not wait in memory until after another store.
    if (builder_[value].instruction.op == Op::load) value = builder_.unfolded({Op::bit_or, {value, value, -1}});
    if (is_reduction) return {Op::add_to_totals, {value, -1, -1}, 0, place};
    return {live < 0 ? Op::store : Op::masked_store, {value, live, -1}, 0, place};
  }

  Code effects_of(bool is_partly_padding) {
    const int live = is_partly_padding ? builder_.unfolded({Op::live_lanes}) : -1;
    std::vector<int> values;
    Code effects;
    for (const Instruction& instruction : program_.code) {
      const auto place = static_cast<int>(values.size());
      std::array<int, 3> operands = instruction.operands;
      DType operand = instruction.dtype;
      for (int& each : operands) {
        if (each >= 0) operand = program_.code[each].dtype, each = values[each];
      }
      if (plan::is_effect(instruction.action)) effects.push_back(effect_of(instruction, place, operands[0], live));
      values.push_back(plan::is_effect(instruction.action) ? -1
                                                           : value_of(instruction, place, operands, operand, live));
    }
    return effects;
  }

  Level level_of(int node) {
    while (std::ssize(levels_) <= node) {
      const VectorInstruction& made = builder_[static_cast<int>(levels_.size())].instruction;
      Level level =
          made.op == Op::load || made.op == Op::live_lanes || made.op == Op::total ? Level::vector : Level::box;
      if (made.op == Op::broadcast && program_.code[made.place].action == Action::load &&
          row_stride_of(program_.code[made.place]) != 0)
        level = Level::row;
      for (const int operand : made.operands) level = operand < 0 ? level : std::max(level, levels_[operand]);
      levels_.push_back(level);
    }
    return levels_[node];
  }

  Code with_held(Level level, Code effects) {
    for (const auto& [node, place] : held_) {
      if (level_of(node) == level) effects.push_back({Op::store_uniform, {node, -1, -1}, 0, place});
    }
    return effects;
  }

  Code listed(Level level, const Code& effects) {
    jit::Listing listing(builder_, [&](int node) -> std::optional<VectorInstruction> {
      if (level_of(node) >= level) return {};
      const auto [entry, is_new] = held_.try_emplace(node, result_.layout.size());
      if (is_new) result_.layout.emplace_back(take_scratch());
      return {{.op = Op::load_uniform, .place = entry->second}};
    });
    if (level == Level::vector) {
      for (const VectorInstruction& effect : effects) listing.add_operands_of(effect);
    }
    for (const VectorInstruction& effect : effects) listing.add(effect);
    return std::move(listing.code);
  }

  const plan::Program& program_;
  const Nest& nest_;
  int vector_bytes_;
  jit::Builder builder_;
  NestCode result_;
  Code before_row_, after_row_;
  std::vector<Level> levels_;
  std::map<int, int> numbers_of_totals_;  // By place.
  std::map<int, int> held_;               // The place of each node that an inner level reads.
};

}  // namespace

NestCode lower(const plan::Program& program, const Nest& nest, int vector_bytes) {
  return NestLowerer(program, nest, vector_bytes).run();
}

}  // namespace weft::cpu
