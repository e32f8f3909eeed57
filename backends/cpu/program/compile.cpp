#include <cstring>
#include <map>

#include "backends/cpu/program/routine.hpp"

namespace weft::cpu {

using plan::Action;
using plan::Instruction;
using plan::Opcode;
using Kind = Step::Kind;

namespace {

constexpr std::int64_t most_narrow = std::numeric_limits<std::int32_t>::max();

std::vector<std::int64_t> lane_offsets(const Tile& tile, const std::vector<std::int64_t>& strides, int every) {
  std::vector<std::int64_t> offsets;
  for (int lane = 0, lanes = lanes_of(tile); lane < lanes; lane += every) {
    std::int64_t offset = 0;
    int rest = lane;
    for (auto axis = tile.rbegin(); axis != tile.rend(); rest /= axis++->extent)
      offset += rest % axis->extent * strides[axis->axis];
    offsets.push_back(offset);
  }
  return offsets;
}

class Compiler {
 public:
  explicit Compiler(const plan::Program& program) : program_(program) {
    routine_.tiling = choose_tiling(program);
    std::ranges::copy_if(tiling_.tile, std::back_inserter(kept_tile_),
                         [&](TileAxis axis) { return !is_reduced(axis); });
    routine_.kept_lanes = lanes_of(kept_tile_);
    routine_.outer_extent = program.extents[tiling_.tile[0].axis];
    routine_.keeps_outer_axis = !is_reduced(tiling_.tile[0]);
  }

  Routine run() {
    for (const Instruction& instruction : program_.code) registers_.push_back(translate(instruction));
    allocate_registers(routine_);
    return std::move(routine_);
  }

 private:
  bool is_reduced(TileAxis axis) const { return (program_.reduced >> axis.axis & 1) != 0; }
  int innermost_level() const { return static_cast<int>(tiling_.loops.size()); }
  const Step& maker(int value) const { return routine_.steps[value]; }
  bool is_uniform(int value) const { return maker(value).width == Width::block; }
  Width width_at(int level, bool uniform) const {
    if (uniform) return Width::block;
    return level > tiling_.partial_loop ? Width::current : Width::whole;
  }

  int add(Step step) {
    step.result = static_cast<int>(routine_.steps.size());
    return routine_.steps.emplace_back(std::move(step)).result;
  }

  int constant(plan::Word word, DType dtype) {
    const auto [entry, is_new] = constants_.try_emplace({word, dtype});
    if (is_new) entry->second = add({.kind = Kind::constant, .width = Width::block, .dtype = dtype, .immediate = word});
    return entry->second;
  }

  int table(std::vector<std::int64_t> offsets, DType dtype) {
    offsets.resize(detail::divide_up(std::ssize(offsets), block_lanes) * block_lanes);
    const auto [entry, is_new] = tables_.try_emplace({offsets, dtype});
    if (!is_new) return entry->second;
    if (dtype == DType::i32) {
      const std::vector<std::int32_t> narrow(offsets.begin(), offsets.end());
      std::memcpy(offsets.data(), narrow.data(), narrow.size() * sizeof(narrow[0]));
    }
    routine_.tables.push_back(std::move(offsets));
    return entry->second = add({.kind = Kind::table,
                                .width = Width::whole,
                                .dtype = dtype,
                                .immediate = std::ssize(routine_.tables) - 1});
  }

  int map(Opcode opcode, DType dtype, std::array<int, 3> operands, bool spread = false) {
    const auto [entry, is_new] = maps_.try_emplace({opcode, dtype, operands, spread});
    if (!is_new) return entry->second;
    Step step = {.kind = Kind::map, .dtype = dtype};
    step.map = map_loops().find(opcode, maker(operands[detail::arity(opcode) - 1]).dtype, dtype);
    for (int i = 0; i < 3; ++i) {
      // A missing operand reads as a uniform copy of the last one there is, whose lanes are of the right type.
      const bool is_missing = i >= detail::arity(opcode);
      step.operands[i] = is_missing ? step.operands[i - 1] : operands[i];
      step.level = std::max(step.level, maker(step.operands[i]).level);
      if (is_missing || is_uniform(operands[i])) step.uniform_operands |= 1U << i;
    }
    step.width = width_at(step.level, step.uniform_operands == 7 && !spread);
    return entry->second = add(std::move(step));
  }

  // Effects take a lane for every position.
  int spread(int value) {
    return is_uniform(value) ? map(Opcode::cast, maker(value).dtype, {value, -1, -1}, true) : value;
  }

  // Puts the address's uniform terms into the step's origin. Gives the sum of the other registers, or -1.
  int split_address(const plan::Address& address, DType offset_type, Step& step) {
    step.origin = {.constant = address.constant, .arguments = address.arguments};
    for (int loop = 0; loop < innermost_level(); ++loop) {
      const std::int64_t stride = address.strides[tiling_.loops[loop].axis] * tiling_.loops[loop].step;
      if (stride != 0) step.origin.loops.push_back({loop, stride});
    }
    int total = -1;
    for (const auto& [source, scale] : address.registers) {
      int term = registers_[source];
      if (is_uniform(term)) {
        (maker(term).dtype == DType::i64 ? step.origin.wide_registers : step.origin.narrow_registers)
            .push_back({term, scale});
        continue;
      }
      if (maker(term).dtype != offset_type) term = map(Opcode::cast, offset_type, {term, -1, -1});
      if (scale != 1) term = map(Opcode::multiply, offset_type, {term, constant(scale, offset_type), -1});
      total = total < 0 ? term : map(Opcode::add, offset_type, {total, term, -1});
    }
    return total;
  }

  int with_strides(int offsets, const Tile& tile, const plan::Address& address, DType offset_type) {
    const auto has_stride = [&](TileAxis axis) { return address.strides[axis.axis] != 0; };
    if (offsets >= 0 && std::ranges::none_of(tile, has_stride)) return offsets;
    const int strided = table(lane_offsets(tile, address.strides, 1), offset_type);
    return offsets < 0 ? strided : map(Opcode::add, offset_type, {offsets, strided, -1});
  }

  // Completes a load or a store. Its second operand holds the offsets.
  int transfer(Step step, Transfer direction, const Instruction& instruction, const Tile& tile) {
    const bool is_load = direction == Transfer::load;
    const plan::Address& address = instruction.address;
    const std::int64_t size = (is_load ? program_.input_sizes : program_.output_sizes)[instruction.buffer];
    const DType offset_type = size > most_narrow ? DType::i64 : DType::i32;
    const int looked_up = split_address(address, offset_type, step);
    Placement placement = placement_of(tile, address.strides, is_load);
    if (step.width == Width::block) {
      placement = {Pattern::repeats, block_lanes};
      step.operands[1] = table({0}, DType::i64);
    } else if (looked_up >= 0 || placement.pattern == Pattern::narrow) {
      placement.pattern = offset_type == DType::i64 ? Pattern::wide : Pattern::narrow;
      step.operands[1] = with_strides(looked_up, tile, address, offset_type);
    } else {
      step.operands[1] = table(lane_offsets(tile, address.strides, placement.run), DType::i64);
    }
    const bool is_dense = placement.pattern == Pattern::runs && placement.run == lanes_of(tile);
    if (is_load && is_dense && detail::size_of(step.dtype) > 1) step.in_place_size = size;
    step.buffer = instruction.buffer;
    step.run = placement.run;
    step.transfer = memory_loops().transfer(direction, placement.pattern, step.dtype);
    return add(std::move(step));
  }

  int position(Step step, const Instruction& instruction) {
    const plan::Address& address = instruction.address;
    std::int64_t largest = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      largest += address.strides[axis] * (program_.extents[axis] - 1);
    const bool is_wide = largest > most_narrow || !address.arguments.empty() || !address.registers.empty();
    const DType offset_type = is_wide ? DType::i64 : DType::i32;
    const int looked_up = split_address(address, offset_type, step);
    step.operands[1] = with_strides(looked_up, tiling_.tile, address, offset_type);
    step.immediate = instruction.action == Action::random ? instruction.immediate : -1;
    step.position = memory_loops().position(instruction.action == Action::random, is_wide, step.dtype);
    return add(std::move(step));
  }

  void note_if_private(const Instruction& effect) {
    if (tiling_.cut_loop < 0 || effect.address.strides[tiling_.loops[tiling_.cut_loop].axis] != 0) return;
    std::vector<PrivateOutput>& outputs = routine_.private_outputs;
    if (std::ranges::find(outputs, effect.buffer, &PrivateOutput::buffer) != outputs.end()) return;
    outputs.push_back({effect.buffer, effect.dtype, program_.output_sizes[effect.buffer], effect.reduction,
                       effect.action == Action::accumulate});
  }

  int reduce(const Instruction& instruction, int values) {
    const int last_level = innermost_level() + 1;
    const DType wide = detail::is_floating(instruction.dtype) ? DType::f64 : DType::i64;
    const ReduceLoops loops = memory_loops().reduce(instruction.reduction, instruction.dtype);
    const int totals = add(
        {.kind = Kind::start, .width = Width::whole, .dtype = wide, .level = tiling_.unreduced_loops, .reduce = loops});
    add({.kind = Kind::add, .level = innermost_level(), .operands = {totals, values, -1}, .reduce = loops});
    int outer = lanes_of(tiling_.tile);
    int inner = 1;
    for (auto axis = tiling_.tile.rbegin(); axis != tiling_.tile.rend(); ++axis) {
      outer /= axis->extent;
      if (is_reduced(*axis)) {
        add({.kind = Kind::fold,
             .level = last_level,
             .operands = {totals, -1, -1},
             .reduce = loops,
             .fold_shape = {outer, axis->extent, inner}});
      } else {
        inner *= axis->extent;
      }
    }
    const int result = add({.kind = Kind::map,
                            .width = Width::kept,
                            .dtype = instruction.dtype,
                            .level = last_level,
                            .operands = {totals, totals, totals},
                            .map = map_loops().find(Opcode::cast, wide, instruction.dtype)});
    return transfer({.kind = Kind::store,
                     .width = Width::kept,
                     .dtype = instruction.dtype,
                     .level = last_level,
                     .operands = {result, -1, -1}},
                    Transfer::store, instruction, kept_tile_);
  }

  int translate(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    std::array<int, 3> operands = instruction.operands;
    for (int& operand : operands) operand = operand >= 0 ? registers_[operand] : -1;
    const int level = tiling_.level_of(instruction.varies);
    const auto value = [&](Kind kind) {
      return Step{.kind = kind,
                  .width = width_at(level, (instruction.varies & tiling_.tile_axes) == 0),
                  .dtype = dtype,
                  .level = level,
                  .operands = operands,
                  .immediate = instruction.immediate};
    };
    if (plan::is_effect(instruction.action)) note_if_private(instruction);
    switch (instruction.action) {
      case Action::constant: return constant(instruction.immediate, dtype);
      case Action::argument: return add(value(Kind::argument));
      case Action::position:
      case Action::random: return position(value(Kind::position), instruction);
      case Action::load: return transfer(value(Kind::load), Transfer::load, instruction, tiling_.tile);
      case Action::map: {
        const int result = map(instruction.opcode, dtype, operands);
        // u8 has wider lanes than it has bits, so its arithmetic wraps only when cast.
        const bool may_overflow = instruction.opcode != Opcode::cast && instruction.opcode <= Opcode::multiply;
        return dtype == DType::u8 && may_overflow ? map(Opcode::cast, dtype, {result, -1, -1}) : result;
      }
      case Action::check_index: {
        Step step = value(Kind::check);
        step.check = memory_loops().check(dtype);
        step.blame = instruction.check;
        return add(std::move(step));
      }
      case Action::reduce: return reduce(instruction, spread(operands[0]));
      case Action::store:
      case Action::accumulate: break;
    }
    return transfer(
        {.kind = Kind::store, .dtype = dtype, .level = innermost_level(), .operands = {spread(operands[0]), -1, -1}},
        instruction.action == Action::store ? Transfer::store : Transfer::accumulate, instruction, tiling_.tile);
  }

  const plan::Program& program_;
  Routine routine_;
  const Tiling& tiling_ = routine_.tiling;
  Tile kept_tile_;
  std::vector<int> registers_;  // For each instruction.
  std::map<std::pair<plan::Word, DType>, int> constants_;
  std::map<std::pair<std::vector<std::int64_t>, DType>, int> tables_;
  std::map<std::tuple<Opcode, DType, std::array<int, 3>, bool>, int> maps_;
};

}  // namespace

Routine compile(const plan::Program& program) { return Compiler(program).run(); }

}  // namespace weft::cpu
