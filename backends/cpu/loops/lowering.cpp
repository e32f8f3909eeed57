// From a program and its tiling to a nest.
#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "backends/cpu/loops/nest.hpp"
#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu {
namespace {

using plan::Action;
using plan::Instruction;
using plan::Opcode;

/// In a scatter of fewer updates, rounding stays small however they fall.
constexpr std::int64_t fewest_piling_updates = 1 << 14;
/// In elements. The compiler splits a constant off an offset, and the rest must not wrap.
constexpr std::int64_t largest_narrow_buffer = (std::int64_t{1} << 31) - (1 << 26);
/// Each takes a vector register.
constexpr int most_row_folds = 6;

class Lowerer {
 public:
  Lowerer(const plan::Program& program, Tiling tiling, LoweringOptions options)
      : program_(program), options_(options), nest_{std::move(tiling)} {
    nest_.has_byte_lanes = has_byte_lanes(program);
    const std::int64_t width = plan::positions_along(program, tiling_.axes_of(Level::column));
    nest_.has_whole_blocks = !options.is_cut && width % block_lanes == 0 && tiling_.columns % block_lanes == 0;
  }

  Nest run() {
    nest_.code.reserve(2 * program_.code.size());
    for (const Instruction& instruction : program_.code) {
      nest_.has_lookups = nest_.has_lookups || !instruction.address.registers.empty();
      values_.push_back(lower(instruction));
    }
    arrange_stages(nest_);
    return std::move(nest_);
  }

 private:
  const Statement& maker(int value) const { return nest_.code[value]; }
  int innermost() const { return static_cast<int>(tiling_.loops.size()); }

  /// Joins equal values. Elements in several rows stand in the loop of the columns, which sets their pitch.
  int add(Statement statement) {
    if (statement.level == Level::element && tiling_.row_axis >= 0)
      statement.nesting = std::max(statement.nesting, tiling_.nesting_of(tiling_.axes_of(Level::column)));
    if (statement.is_compiled()) statement.nesting = innermost();
    for (const int operand : statement.operands)
      statement.nesting = std::max(statement.nesting, operand < 0 ? 0 : maker(operand).nesting);
    const int value = static_cast<int>(nest_.code.size());
    if (nest_.code.emplace_back(std::move(statement)).is<op::Store>()) return value;
    const auto [known, is_new] = known_.insert(value);
    if (!is_new) nest_.code.pop_back();
    return *known;
  }

  /// A load that compiled code could make waits for its readers, so that each kind reads the buffer itself.
  int read(int value, bool by_compiled) {
    if (value < 0 || value < first_waiting) return value;
    Statement load = waiting_[value - first_waiting];
    load.stage = by_compiled ? 1 : 0;
    return add(std::move(load));
  }
  const Statement& described(int value) const {
    return value < first_waiting ? maker(value) : waiting_[value - first_waiting];
  }

  int constant(plan::Word word, DType dtype) { return add({op::Constant{word}, dtype, Level::box}); }
  int real(double number, DType dtype) { return constant(std::bit_cast<plan::Word>(number), dtype); }

  /// For the interpreter.
  int spread(int value, Level level) {
    value = read(value, false);
    return maker(value).level == level ? value : add({op::Spread{}, maker(value).dtype, level, {value, -1, -1, -1}});
  }

  int map(Opcode opcode, DType dtype, std::array<int, 3> operands, int nesting = 0) {
    Statement statement = {op::Map{opcode}, dtype, Level::box, {-1, -1, -1, -1}, nesting};
    const int arity = detail::arity(opcode);
    for (int i = 0; i < arity; ++i) statement.level = statement.level | described(operands[i]).level;
    const bool is_compiled =
        nesting == 0 && compiles_map(tiling_, statement.level, opcode, described(operands[arity - 1]).dtype, dtype);
    statement.stage = is_compiled ? 1 : 0;
    for (int i = 0; i < arity; ++i) {
      const bool is_taken = is_compiled || described(operands[i]).level == Level::box;
      statement.operands[i] = is_taken ? read(operands[i], is_compiled) : spread(operands[i], statement.level);
    }
    return add(std::move(statement));
  }
  int cast(int value, DType dtype) {
    return described(value).dtype == dtype ? value : map(Opcode::cast, dtype, {value, -1, -1});
  }
  /// Either may be missing.
  int sum(int a, int b) { return a < 0 || b < 0 ? std::max(a, b) : map(Opcode::add, described(a).dtype, {a, b, -1}); }

  /// The sum of those of an address's registers whose level is `wanted`.
  int looked_up(const plan::Address& address, DType dtype, bool (*wanted)(Level)) {
    int total = -1;
    for (const auto& [source, scale] : address.registers) {
      if (!wanted(described(values_[source]).level)) continue;
      const int term = cast(values_[source], dtype);
      total = sum(total, scale == 1 ? term : map(Opcode::multiply, dtype, {term, constant(scale, dtype), -1}));
    }
    return total;
  }

  /// Of the rows or of the columns. Missing if they are all 0.
  int offsets_of(const plan::Address& address, Level level, DType dtype) {
    op::Offsets offsets;
    for (int axis = 0; axis < std::ssize(program_.extents); ++axis) {
      if ((tiling_.axes_of(level) >> axis & 1) == 0) continue;
      const int first = level == Level::row ? tiling_.rows : tiling_.columns / tiling_.inner_columns;
      offsets.axes.emplace_back(offsets.axes.empty() ? first : program_.extents[axis], address.strides[axis]);
    }
    if (std::ranges::all_of(offsets.axes, [](auto axis) { return axis.second == 0; })) return -1;
    return add({std::move(offsets), dtype, tiling_.level_of(tiling_.axes_of(level))});
  }

  int nesting_of(const plan::Address& address) const {
    plan::AxisSet strided = 0;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      strided |= address.strides[axis] != 0 ? 1U << axis : 0;
    return tiling_.nesting_of(strided);
  }
  static plan::Address without_registers(plan::Address address) {
    address.registers.clear();
    return address;
  }

  int position(const Instruction& instruction) {
    const plan::Address& address = instruction.address;
    std::int64_t largest = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      largest += address.strides[axis] * (program_.extents[axis] - 1);
    const bool fits = std::in_range<std::int32_t>(largest) && address.arguments.empty() && address.registers.empty();
    const DType dtype = fits || instruction.dtype == DType::i32 ? DType::i32 : DType::i64;
    int total = add({op::Origin{without_registers(address)}, dtype, Level::box, {-1, -1, -1, -1}, nesting_of(address)});
    for (const Level level : {Level::row, Level::column}) total = sum(total, offsets_of(address, level, dtype));
    total = sum(total, looked_up(address, dtype, [](Level) { return true; }));
    if (instruction.action == Action::position) return cast(total, instruction.dtype);
    const int key = add({op::Argument{static_cast<int>(instruction.immediate)}, DType::i64, Level::box});
    return add({op::Random{}, instruction.dtype, maker(total).level, {total, key, -1, -1}});
  }

  /// A load of an instruction's address, for that level's lanes. Its op may then be replaced by a store.
  Statement access(const Instruction& instruction, Level level) {
    const plan::Address& address = instruction.address;
    const bool is_input = instruction.action == Action::load;
    const std::int64_t size = (is_input ? program_.input_sizes : program_.output_sizes)[instruction.buffer];
    const DType offset_type = size < largest_narrow_buffer ? DType::i32 : DType::i64;
    const int buffer = instruction.buffer + (is_input ? 0 : static_cast<int>(program_.input_sizes.size()));
    const int start = looked_up(address, DType::i64, [](Level each) { return each == Level::box; });
    const int place = add({op::Place{buffer, without_registers(address)},
                           instruction.dtype,
                           Level::box,
                           {start, -1, -1, -1},
                           nesting_of(address)});

    Strides strides = {0, 0};
    int row_offsets = -1, offsets = -1;
    if (has_rows(level) && tiling_.row_axis >= 0) {
      const DType dtype = level == Level::row ? offset_type : DType::i64;
      row_offsets = looked_up(address, dtype, [](Level each) { return each == Level::row; });
      if (row_offsets >= 0) row_offsets = sum(row_offsets, offsets_of(address, Level::row, dtype));
      if (row_offsets < 0) strides.row = address.strides[tiling_.row_axis];
    }
    if (level == Level::row) {
      std::swap(row_offsets, offsets);
      std::swap(strides.row, strides.column);
    } else if (has_columns(level)) {
      const std::optional<std::int64_t> stride = column_stride_of(program_, address, tiling_);
      offsets = looked_up(address, offset_type, has_columns);
      if (offsets >= 0 || !stride) offsets = sum(offsets, offsets_of(address, Level::column, offset_type));
      if (offsets < 0) strides.column = stride.value();
    }
    return {op::Load{strides}, instruction.dtype, level, {place, row_offsets, read(offsets, false), -1}};
  }

  int load(const Instruction& instruction) {
    Statement statement = access(instruction, tiling_.level_of(instruction.varies));
    const int offsets = statement.operands[the_offsets];
    const bool is_walkable =
        offsets < 0 ? statement.as<op::Load>()->strides.column == 1 : maker(offsets).dtype == DType::i32;
    // The interpreter need not repeat a gather for each row, or for each box.
    const bool repeats = offsets >= 0 && !maker(offsets).is_compiled() &&
                         (statement.level == Level::column || tiling_.nesting_of(instruction.varies) < innermost());
    if (!has_columns(statement.level) || !is_walkable || repeats || !fills_lane(statement.dtype, tiling_.lane_bytes))
      return add(statement);
    waiting_.push_back(std::move(statement));
    const int value = first_waiting + static_cast<int>(waiting_.size()) - 1;
    return offsets >= 0 && maker(offsets).is_compiled() ? read(value, true) : value;
  }

  bool may_pile_up(const Instruction& update) const {
    plan::AxisSet colliding = 0;
    for (std::size_t axis = 0; axis < program_.extents.size(); ++axis)
      colliding |= update.address.strides[axis] == 0 ? 1U << axis : 0;
    return update.dtype == DType::f32 && (colliding & tiling_.axes_of(Level::element)) != 0 &&
           plan::positions_along(program_, colliding) >= fewest_piling_updates;
  }

  int store(const Instruction& instruction, int value) {
    using Mode = op::Store::Mode;
    Statement statement = access(instruction, Level::element);
    const Strides strides = statement.as<op::Load>()->strides;
    const Mode adding = may_pile_up(instruction) ? Mode::adds_piles : Mode::adds;
    statement.op = op::Store{strides, instruction.action == Action::store ? Mode::sets : adding};
    const auto writes_there = [&](const Instruction& other) {
      return is_effect(other.action) && other.buffer == instruction.buffer;
    };
    const bool is_compiled = instruction.action == Action::store && described(value).is_compiled() &&
                             strides.column == 1 && statement.operands[the_row_offsets] < 0 &&
                             fills_lane(statement.dtype, tiling_.lane_bytes) &&
                             std::ranges::count_if(program_.code, writes_there) == 1;
    statement.operands[the_value] = is_compiled ? value : spread(value, Level::element);
    statement.nesting = innermost();
    statement.stage = is_compiled ? 1 : 0;
    return add(std::move(statement));
  }

  /// The level at which compiled code folds a box. It must not depend on the variant, or the sum's order would.
  std::optional<Level> fold_level_of(const Instruction& reduce) {
    if (tiling_.lane_bytes == 0 || reduce.dtype != real_of(tiling_.lane_bytes)) return {};
    if (is_sum(reduce) && reduce.dtype == DType::f32 && !tiling_.has_short_runs) return {};
    const auto is_reduced = [&](Level level) { return (program_.reduced & tiling_.axes_of(level)) != 0; };
    if (is_reduced(Level::column)) return ++row_folds_ <= most_row_folds ? std::optional(Level::row) : std::nullopt;
    return is_reduced(Level::row) ? std::optional(Level::column) : std::nullopt;
  }

  int reduce(Instruction instruction, int value) {
    const DType dtype = instruction.dtype, wide = detail::is_floating(dtype) ? DType::f64 : DType::i64;
    const bool is_narrow_sum = is_sum(instruction) && dtype == DType::f32;
    const bool is_wide_mean = is_mean(instruction) && dtype == DType::f64;
    const double scale = is_wide_mean && options_.is_second_try ? plan::scale_of_mean(program_) : 1;
    if (scale != 1) value = map(Opcode::multiply, dtype, {value, real(scale, dtype), -1});

    const auto if_kept = [&](Level level) {
      return (tiling_.axes_of(level) & ~program_.reduced) != 0 ? level : Level::box;
    };
    const Level kept = if_kept(Level::row) | if_kept(Level::column);
    const std::optional<Level> folded = fold_level_of(instruction);
    const int terms = folded && is_narrow_sum && tiling_.keeps_terms ? spread(value, Level::element) : -1;
    int result = folded ? add({op::Fold{instruction.reduction}, dtype, *folded, {read(value, true), -1, -1, -1}, 0, 1})
                        : spread(value, Level::element);
    const int after = nest_.results_nesting();
    if (is_narrow_sum && tiling_.cuts_reduced_loop()) instruction.dtype = wide;
    if (folded != kept || tiling_.unreduced_loops < innermost() || is_mean(instruction) || terms >= 0) {
      result = add({op::Total{instruction.reduction}, wide, kept, {result, terms, -1, -1}, innermost()});
      const auto count = static_cast<double>(plan::positions_along(program_, program_.reduced));
      if (is_mean(instruction)) result = map(Opcode::divide, wide, {result, real(count * scale, wide), -1}, after);
      if (instruction.dtype != wide) result = map(Opcode::cast, dtype, {result, -1, -1}, after);
    }

    Statement statement = access(instruction, kept);
    statement.nesting = after;
    if (options_.is_second_try) {
      const int old = add(statement), size = map(Opcode::abs, statement.dtype, {old, -1, -1}, after);
      const int is_finite = map(Opcode::less, DType::boolean, {size, real(HUGE_VAL, statement.dtype), -1}, after);
      result = map(Opcode::select, statement.dtype, {is_finite, old, result}, after);
    } else if (is_wide_mean || (folded && is_narrow_sum && terms < 0)) {
      add({op::Watch{}, statement.dtype, kept, {result, -1, -1, -1}, after});
    }
    statement.op = op::Store{statement.as<op::Load>()->strides, op::Store::Mode::sets};
    statement.operands[the_value] = result;
    return add(std::move(statement));
  }

  int lower(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    std::array<int, 3> operands = instruction.operands;
    for (int& operand : operands) operand = operand >= 0 ? values_[operand] : -1;
    switch (instruction.action) {
      case Action::constant: return constant(instruction.immediate, dtype);
      case Action::argument: return add({op::Argument{static_cast<int>(instruction.immediate)}, dtype, Level::box});
      case Action::position:
      case Action::random: return position(instruction);
      case Action::load: return load(instruction);
      case Action::map: {
        const int result = map(instruction.opcode, dtype, operands);
        // u8 has wider lanes than it has bits, so its arithmetic wraps only when cast.
        const bool may_overflow = info_of(instruction.opcode).gives == detail::Gives::wrapping;
        return dtype == DType::u8 && may_overflow && !nest_.has_byte_lanes ? map(Opcode::cast, dtype, {result, -1, -1})
                                                                           : result;
      }
      case Action::check_index: {
        const int indices = read(operands[0], false);
        return add(
            {op::Check{instruction.immediate, instruction.check}, dtype, maker(indices).level, {indices, -1, -1, -1}});
      }
      case Action::reduce: return reduce(instruction, operands[0]);
      case Action::store:
      case Action::accumulate: break;
    }
    return store(instruction, operands[0]);
  }

  /// Values from here on number the waiting loads.
  static constexpr int first_waiting = 1 << 30;

  struct ByContent {
    const std::vector<Statement>* code;
    bool operator()(int a, int b) const { return (*code)[a] < (*code)[b]; }
  };

  const plan::Program& program_;
  LoweringOptions options_;
  Nest nest_;
  const Tiling& tiling_ = nest_.tiling;
  std::vector<int> values_;  // For each instruction.
  std::vector<Statement> waiting_;
  std::set<int, ByContent> known_{ByContent{&nest_.code}};
  int row_folds_ = 0;
};

}  // namespace

Nest lower(const plan::Program& program, const Tiling& tiling, LoweringOptions options) {
  if (!options.is_second_try) return Lowerer(program, tiling, options).run();
  plan::Program sums = program;
  for (Instruction& instruction : sums.code) {
    if (is_effect(instruction.action) && !(is_sum(instruction) && detail::is_floating(instruction.dtype)))
      instruction = {};
  }
  return Lowerer(plan::tidied(sums), tiling, options).run();
}

}  // namespace weft::cpu
