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

/// In instructions. A longer one has enough to overlap in itself.
constexpr std::ptrdiff_t longest_unrolled_body = 160;

class NestLowerer {
 public:
  NestLowerer(const plan::Program& program, const Nest& nest, int vector_bytes)
      : program_(program),
        nest_(nest),
        vector_bytes_(vector_bytes),
        builder_(nest.lane_bytes, vector_bytes == jit::vector_bytes_of(Isa::avx512)) {
    result_.loop.lane_bytes = nest.lane_bytes;
    result_.layout.resize(program.code.size());
  }

  NestCode run() {
    jit::VectorLoop& loop = result_.loop;
    for (int i = 0; i < std::ssize(program_.code); ++i) add_place(i);
    loop.fast = body(1, -1);
    const auto is_costly = [](const Instruction& each) {
      return each.action == Action::map && detail::is_costly(each.opcode);
    };
    if (std::ssize(loop.fast) <= longest_unrolled_body) {
      // An elementary function is one long chain of instructions.
      loop.at_once = std::ranges::any_of(program_.code, is_costly) ? 4 : 2;
      loop.unrolled = body(loop.at_once, -1);
    }
    if (program_.extents.back() * nest_.lane_bytes % vector_bytes_ != 0) {
      loop.choice = jit::VectorLoop::Choice::by_count;
      loop.general = body(1, builder_.unfolded({Op::live_lanes}));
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
    const int number = numbers_of_totals_[place] = loop.totals++,
              bytes = is_widened(instruction) ? 8 : nest_.lane_bytes;
    before_row_.push_back({Op::set_total, {neutral_of(instruction), -1, -1}, number});
    int total = total_at(place);
    for (int half = vector_bytes_ / 2; half >= bytes; half /= 2)
      total = folded(instruction, total, builder_.unfolded({Op::swap, {total, -1, -1}, half}));
    after_row_.push_back({Op::store_uniform, {total, -1, -1}, 0, place});
    loop.row_steps.emplace_back(place, bytes);
  }

  int total_at(int place) { return builder_.unfolded({.op = Op::total, .immediate = numbers_of_totals_.at(place)}); }
  bool is_widened(const Instruction& reduce) const {
    return is_sum(reduce) && nest_.lane_bytes == 4 && !nest_.has_short_runs;
  }
  int neutral_of(const Instruction& reduce) {
    return builder_.real(is_sum(reduce) ? 0 : reduce.reduction == plan::Reduction::min ? HUGE_VAL : -HUGE_VAL);
  }
  int folded(const Instruction& reduce, int a, int b) {
    if (is_widened(reduce)) return builder_.make(Op::add_f64, a, b);
    return lower_map(builder_, info_of(reduce.reduction).folds_with, reduce.dtype, reduce.dtype, {a, b, -1});
  }

  /// Each instruction's value, or what it writes, for vector number `part`. `live` is the mask of a vector that is
  /// partly padding, or -1.
  std::vector<int> values_of(int part, int live) {
    std::vector<int> values;
    for (const Instruction& instruction : program_.code) {
      const auto place = static_cast<int>(values.size());
      std::array<int, 3> operands = instruction.operands;
      DType operand = instruction.dtype;
      for (int& each : operands) {
        if (each >= 0) operand = program_.code[each].dtype, each = values[each];
      }
      if (plan::is_effect(instruction.action)) {
        if (nest_.is_second_try && nest_.lane_bytes == 8 && is_mean(instruction))
          operands[0] = builder_.make(Op::multiply_real, operands[0], builder_.real(plan::scale_of_mean(program_)));
        // An output may have taken over an input, so a load must not wait in memory until after another store.
        const bool waits = builder_[operands[0]].instruction.op == Op::load;
        values.push_back(waits ? builder_.unfolded({Op::bit_or, {operands[0], operands[0], -1}}) : operands[0]);
      } else if (instruction.action == Action::constant) {
        values.push_back(builder_.bits(jit::lane_of(instruction.immediate, instruction.dtype, nest_.lane_bytes)));
      } else if (instruction.action == Action::map) {
        values.push_back(lower_map(builder_, instruction.opcode, operand, instruction.dtype, operands));
      } else if (instruction.action == Action::argument || instruction.address.strides.back() == 0) {
        values.push_back(builder_.unfolded({.op = Op::broadcast, .place = place}));
      } else {
        values.push_back(builder_.unfolded({live < 0 ? Op::load : Op::masked_load, {live, -1, -1}, 0, place, 1, part}));
      }
    }
    return values;
  }

  /// `written` has a value for each vector.
  void add_effects(int place, const std::vector<int>& written, int live, Code& effects) {
    const Instruction& effect = program_.code[place];
    int total = -1;
    for (int part = 0; part < std::ssize(written); ++part) {
      int value = written[part];
      if (effect.action == Action::store) {
        effects.push_back({live < 0 ? Op::store : Op::masked_store, {value, live, -1}, 0, place, 1, part});
      } else if (nest_.keeps_columns && is_widened(effect)) {
        effects.push_back({Op::add_to_totals, {value, -1, -1}, 0, place, 1, part});
      } else if (nest_.keeps_columns) {
        const int sums = builder_.unfolded({.op = Op::load, .place = place, .part = part});
        effects.push_back({Op::store, {folded(effect, value, sums), -1, -1}, 0, place, 1, part});
      } else {
        if (live >= 0) value = builder_.make(Op::blend, live, neutral_of(effect), value);
        const auto half = [&](int number) { return builder_.unfolded({Op::widen, {value, -1, -1}, number}); };
        if (is_widened(effect)) value = folded(effect, half(0), half(1));
        total = total < 0 ? value : folded(effect, total, value);
      }
    }
    if (total >= 0)
      effects.push_back(
          {Op::set_total, {folded(effect, total_at(place), total), -1, -1}, numbers_of_totals_.at(place)});
  }

  Code body(int vectors, int live) {
    std::vector<std::vector<int>> written(program_.code.size());
    for (int part = 0; part < vectors; ++part) {
      const std::vector<int> values = values_of(part, live);
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (plan::is_effect(program_.code[i].action)) written[i].push_back(values[i]);
      }
    }
    Code effects;
    for (int place = 0; place < std::ssize(written); ++place) add_effects(place, written[place], live, effects);

    jit::Listing listing = listing_at(Level::vector);
    std::vector<std::size_t> ends;
    for (int part = 0; part < vectors; ++part) {
      for (const std::vector<int>& values : written) {
        if (!values.empty()) listing.add_operands_of({Op::store, {values[part], -1, -1}});
      }
      ends.push_back(listing.code.size());
    }
    for (const VectorInstruction& effect : effects) listing.add(effect);
    return vectors == 1 ? listing.code : jit::interleaved(listing.code, ends);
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

  jit::Listing listing_at(Level level) {
    return {builder_, [this, level](int node) -> std::optional<VectorInstruction> {
              if (level_of(node) >= level) return {};
              const auto [entry, is_new] = held_.try_emplace(node, result_.layout.size());
              if (is_new) result_.layout.emplace_back(take_scratch());
              return {{.op = Op::load_uniform, .place = entry->second}};
            }};
  }

  Code listed(Level level, const Code& effects) {
    jit::Listing listing = listing_at(level);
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
