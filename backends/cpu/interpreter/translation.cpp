#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "backends/cpu/interpreter/piles.hpp"
#include "backends/cpu/interpreter/routine.hpp"

namespace weft::cpu {

using plan::Action;
using plan::Instruction;
using plan::Opcode;
using Kind = LoopCall::Kind;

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

class Translator {
 public:
  Translator(const plan::Program& program, Tiling tiling) : program_(program) {
    routine_.tiling = std::move(tiling);
    std::ranges::copy_if(tiling_.tile, std::back_inserter(kept_tile_),
                         [&](TileAxis axis) { return !is_reduced(axis); });
    routine_.kept_lanes = lanes_of(kept_tile_);
    routine_.outer_extent = program.extents[tiling_.tile[0].axis];
    routine_.keeps_outer_axis = !is_reduced(tiling_.tile[0]);
    routine_.has_byte_lanes = !tiling_.is_for_compiler && has_byte_lanes(program);
  }

  Routine run() {
    routine_.calls.reserve(program_.code.size());
    for (const Instruction& instruction : program_.code) registers_.push_back(translate(instruction));
    routine_.registers = static_cast<int>(routine_.calls.size());
    for (const LoopCall& store : routine_.calls) {
      if (store.is_dense_store) make_in_place(routine_.calls[store.operands[0]], store);
    }
    return std::move(routine_);
  }

 private:
  bool is_reduced(TileAxis axis) const { return (program_.reduced >> axis.axis & 1) != 0; }
  int innermost_nesting() const { return static_cast<int>(tiling_.loops.size()); }
  const LoopCall& maker(int value) const { return routine_.calls[value]; }
  bool is_uniform(int value) const { return maker(value).width == Width::block; }
  Width width_at(int nesting, bool uniform) const {
    if (uniform) return Width::block;
    return nesting > tiling_.partial_loop ? Width::current : Width::whole;
  }

  bool has_lanes_like_elements(DType dtype) const { return detail::size_of(dtype) > 1 || routine_.has_byte_lanes; }

  void make_in_place(LoopCall& value, const LoopCall& store) {
    const bool fills_lanes = (value.kind == Kind::map || value.kind == Kind::load) && value.width != Width::kept;
    if (!fills_lanes || value.destination >= 0 || !has_lanes_like_elements(value.dtype)) return;
    // The output may have taken over an input, which is spent only by the time of the store.
    const auto is_load = [](const LoopCall& call) { return call.kind == Kind::load; };
    if (std::none_of(&std::as_const(value) + 1, &store, is_load)) value.destination = add_destination(routine_, value);
  }

  int add(LoopCall call) {
    call.result = static_cast<int>(routine_.calls.size());
    return routine_.calls.emplace_back(std::move(call)).result;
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
    LoopCall call = {.kind = Kind::map, .dtype = dtype, .opcode = opcode};
    call.map = routine_.has_byte_lanes && detail::size_of(dtype) == 1
                   ? map_loops().find_for_bytes(opcode, dtype)
                   : map_loops().find(opcode, maker(operands[detail::arity(opcode) - 1]).dtype, dtype);
    for (int i = 0; i < 3; ++i) {
      // A missing operand reads as a uniform copy of the last one there is, whose lanes are of the right type.
      const bool is_missing = i >= detail::arity(opcode);
      call.operands[i] = is_missing ? call.operands[i - 1] : operands[i];
      call.nesting = std::max(call.nesting, maker(call.operands[i]).nesting);
      if (is_missing || is_uniform(operands[i])) call.uniform_operands |= 1U << i;
    }
    call.width = width_at(call.nesting, call.uniform_operands == 7 && !spread);
    return entry->second = add(std::move(call));
  }

  // Effects take a lane for every position.
  int spread(int value) {
    return is_uniform(value) ? map(Opcode::cast, maker(value).dtype, {value, -1, -1}, true) : value;
  }

  // Puts the address's uniform terms into the call's tile offset. Gives the sum of the other registers, or -1.
  int split_address(const plan::Address& address, DType offset_type, LoopCall& call) {
    call.tile_offset = {.constant = address.constant, .arguments = address.arguments};
    for (int loop = 0; loop < innermost_nesting(); ++loop) {
      const std::int64_t stride = address.strides[tiling_.loops[loop].axis] * tiling_.loops[loop].step;
      if (stride != 0) call.tile_offset.loops.push_back({loop, stride});
    }
    int total = -1;
    for (const auto& [source, scale] : address.registers) {
      int term = registers_[source];
      if (is_uniform(term)) {
        (maker(term).dtype == DType::i64 ? call.tile_offset.wide_registers : call.tile_offset.narrow_registers)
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

  std::int64_t positions_on(plan::AxisSet axes) const {
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < program_.extents.size(); ++axis)
      count *= (axes >> axis & 1) != 0 ? program_.extents[axis] : 1;
    return count;
  }

  bool may_pile_up(const Instruction& update) const {
    plan::AxisSet colliding = 0;
    for (std::size_t axis = 0; axis < program_.extents.size(); ++axis)
      colliding |= update.address.strides[axis] == 0 ? 1U << axis : 0;
    return update.action == Action::accumulate && update.dtype == DType::f32 && (colliding & tiling_.tile_axes) != 0 &&
           positions_on(colliding) >= fewest_piling_updates;
  }

  // Compiled code reads rows in place, where the interpreter copies them. It finds them by each lane's offset.
  bool is_read_in_place(const LoopCall& call, Placement placement) const {
    return tiling_.is_for_compiler && call.kind == Kind::load && fills_lane(call.dtype, tiling_.lane_bytes) &&
           placement.run >= block_lanes && placement.run < lanes_of(tiling_.tile);
  }

  bool walks_in_order(const plan::Address& address) const {
    const TileAxis outer = tiling_.tile[0];
    const std::int64_t shortest = (program_.extents[outer.axis] - 1) % outer.extent + 1;
    if (tiling_.shared_loops < innermost_nesting() || shortest * (lanes_of(tiling_.tile) / outer.extent) < block_lanes)
      return false;
    std::int64_t stride = 1;
    for (int axis = static_cast<int>(program_.extents.size()) - 1; axis >= 0; stride *= program_.extents[axis--]) {
      if (address.strides[axis] != stride) return false;
    }
    return std::ranges::is_sorted(tiling_.loops, {}, &Loop::axis);
  }

  int run_numbers(int run) {
    std::vector<std::int64_t> numbers(lanes_of(tiling_.tile));
    for (std::int64_t lane = 0; lane < std::ssize(numbers); ++lane) numbers[lane] = lane / run;
    return table(std::move(numbers), DType::i32);
  }

  // Completes a load or a store. Its second operand holds the offsets. A load's third has the number of each lane's
  // run, if compiled code may meet two runs in one vector.
  int transfer(LoopCall call, Transfer direction, const Instruction& instruction, const Tile& tile) {
    const bool is_load = direction == Transfer::load;
    const plan::Address& address = instruction.address;
    const std::int64_t size = (is_load ? program_.input_sizes : program_.output_sizes)[instruction.buffer];
    const DType offset_type = size > most_narrow ? DType::i64 : DType::i32;
    const int looked_up = split_address(address, offset_type, call);
    Placement placement = placement_of(tile, instruction, program_);
    if (call.width == Width::block) {
      placement = {Pattern::repeats, block_lanes};
      call.operands[1] = table({0}, DType::i64);
    } else if (offset_type == DType::i32 && is_read_in_place(call, placement)) {
      const bool repeats = placement.pattern == Pattern::repeats || placement.pattern == Pattern::narrow_repeats;
      placement.pattern = repeats ? Pattern::narrow_repeats : Pattern::narrow_runs;
      call.operands[1] = with_strides(looked_up, tile, address, offset_type);
      if (placement.run % block_lanes != 0) call.operands[2] = run_numbers(placement.run);
    } else if (looked_up >= 0 || call.kind == Kind::queue || placement.pattern == Pattern::narrow) {
      if (placement.pattern != Pattern::narrow_runs) placement.pattern = Pattern::narrow;
      if (offset_type == DType::i64) placement.pattern = Pattern::wide;
      call.operands[1] = with_strides(looked_up, tile, address, offset_type);
    } else {
      call.operands[1] = table(lane_offsets(tile, address.strides, placement.run), DType::i64);
    }
    // It may hand on its operand's lanes, so no call that writes any may come between it and the update.
    if (is_narrow(placement.pattern) && may_pile_up(instruction))
      call.operands[0] = add({.kind = Kind::sum_piles, .nesting = call.nesting, .operands = call.operands});
    const bool is_dense = placement.pattern == Pattern::runs && placement.run == lanes_of(tile);
    if (is_load && is_dense && has_lanes_like_elements(call.dtype)) call.in_place_size = size;
    call.is_dense_store = direction == Transfer::store && is_dense && call.kind == Kind::store;
    call.is_sequential = call.is_dense_store && address.registers.empty() && walks_in_order(address);
    call.pattern = placement.pattern;
    call.buffer = instruction.buffer;
    call.buffer_size = size;
    call.run = placement.run;
    call.transfer = routine_.has_byte_lanes && call.width != Width::kept
                        ? memory_loops().transfer_bytes(direction, placement.pattern)
                        : memory_loops().transfer(direction, placement.pattern, call.dtype);
    return add(std::move(call));
  }

  int position(LoopCall call, const Instruction& instruction) {
    const plan::Address& address = instruction.address;
    std::int64_t largest = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
      largest += address.strides[axis] * (program_.extents[axis] - 1);
    const bool is_wide = largest > most_narrow || !address.arguments.empty() || !address.registers.empty();
    const DType offset_type = is_wide ? DType::i64 : DType::i32;
    const int looked_up = split_address(address, offset_type, call);
    call.operands[1] = with_strides(looked_up, tiling_.tile, address, offset_type);
    call.immediate = instruction.action == Action::random ? instruction.immediate : -1;
    call.position = memory_loops().position(instruction.action == Action::random, is_wide, call.dtype);
    return add(std::move(call));
  }

  bool stays_along(int loop, const Instruction& effect) const {
    return effect.address.strides[tiling_.loops[loop].axis] == 0;
  }
  bool is_queued(const Instruction& effect) const {
    return tiling_.slices > 0 && stays_along(tiling_.shared_loops, effect);
  }

  void note_shared(const Instruction& effect, std::vector<SharedOutput>& outputs) const {
    auto output = std::ranges::find(outputs, effect.buffer, &SharedOutput::buffer);
    if (output == outputs.end()) {
      output = outputs.insert(output,
                              {effect.buffer, effect.dtype, program_.output_sizes[effect.buffer], effect.reduction, 0});
    }
    if (effect.action == Action::accumulate) ++output->scatters;
  }

  int running_totals_of(plan::Reduction reduction, int pieces, DType wide) {
    const ReduceLoops loops = reduction_loops().find(reduction, wide);
    const int totals = add({.kind = Kind::start,
                            .width = Width::kept,
                            .dtype = wide,
                            .nesting = tiling_.unreduced_loops,
                            .reduce = loops});
    add({.kind = Kind::add,
         .width = Width::kept,
         .nesting = innermost_nesting(),
         .operands = {totals, pieces, -1},
         .reduce = loops});
    return totals;
  }

  // One for each kept lane, when the reductions are written out.
  int totals_of(const Instruction& instruction, int values, DType wide) {
    const int last_nesting = innermost_nesting() + 1;
    const ReduceLoops loops = routine_.has_byte_lanes
                                  ? reduction_loops().find_for_bytes(instruction.reduction)
                                  : reduction_loops().find(instruction.reduction, instruction.dtype);
    if (const int row = folded_row_of(program_, tiling_.tile); row > 0) {
      const int rows = add({.kind = Kind::fold_rows,
                            .dtype = wide,
                            .nesting = innermost_nesting(),
                            .operands = {values, -1, -1},
                            .reduce = loops,
                            .run = row});
      return holds_whole_rows(program_, tiling_.tile) ? rows : running_totals_of(instruction.reduction, rows, wide);
    }
    const int totals = add({.kind = Kind::start,
                            .width = Width::whole,
                            .dtype = wide,
                            .nesting = tiling_.unreduced_loops,
                            .reduce = loops});
    add({.kind = Kind::add,
         .nesting = innermost_nesting(),
         .operands = {totals, values, -1},
         .reduce = loops,
         .is_sum = info_of(instruction.reduction).folds_with == Opcode::add});
    int outer = lanes_of(tiling_.tile);
    int inner = 1;
    for (auto axis = tiling_.tile.rbegin(); axis != tiling_.tile.rend(); ++axis) {
      outer /= axis->extent;
      if (is_reduced(*axis)) {
        add({.kind = Kind::fold,
             .nesting = last_nesting,
             .operands = {totals, -1, -1},
             .reduce = loops,
             .fold_shape = {outer, axis->extent, inner}});
      } else {
        inner *= axis->extent;
      }
    }
    return totals;
  }

  int reduce(const Instruction& instruction, int values) {
    const int last_nesting = innermost_nesting() + 1;
    const DType wide = detail::is_floating(instruction.dtype) ? DType::f64 : DType::i64;
    const int totals = totals_of(instruction, values, wide);
    const auto kept_map = [&](Opcode opcode, DType dtype, std::array<int, 3> operands) {
      LoopCall call = {
          .kind = Kind::map, .width = Width::kept, .dtype = dtype, .nesting = last_nesting, .operands = operands};
      for (int i = 0; i < 3; ++i)
        call.uniform_operands |= i >= detail::arity(opcode) || is_uniform(operands[i]) ? 1U << i : 0;
      call.map = map_loops().find(opcode, wide, dtype);
      return add(std::move(call));
    };
    const auto number = [&](double value) { return constant(std::bit_cast<plan::Word>(value), wide); };
    const auto with_number = [&](Opcode opcode, DType dtype, int x, double value) {
      return kept_map(opcode, dtype, {x, number(value), number(value)});
    };
    int result = totals;
    if (is_mean(instruction)) {
      const auto count = static_cast<double>(positions_on(program_.reduced));
      result = with_number(Opcode::divide, wide, totals, count);
      if (instruction.dtype == DType::f64) {
        const double scale = plan::scale_of_mean(program_);
        const int scaled = totals_of(instruction, map(Opcode::multiply, wide, {values, number(scale), -1}), wide);
        const int is_finite =
            with_number(Opcode::less, DType::boolean, kept_map(Opcode::abs, wide, {result, result, result}), HUGE_VAL);
        result = kept_map(Opcode::select, wide,
                          {is_finite, result, with_number(Opcode::divide, wide, scaled, count * scale)});
      }
    }
    result = kept_map(Opcode::cast, instruction.dtype, {result, result, result});
    return transfer({.kind = Kind::store,
                     .width = Width::kept,
                     .dtype = instruction.dtype,
                     .nesting = last_nesting,
                     .operands = {result, -1, -1}},
                    Transfer::store, instruction, kept_tile_);
  }

  int translate(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    std::array<int, 3> operands = instruction.operands;
    for (int& operand : operands) operand = operand >= 0 ? registers_[operand] : -1;
    const int nesting = tiling_.nesting_of(instruction.varies);
    const auto value = [&](Kind kind) {
      return LoopCall{.kind = kind,
                      .width = width_at(nesting, (instruction.varies & tiling_.tile_axes) == 0),
                      .dtype = dtype,
                      .nesting = nesting,
                      .operands = operands,
                      .immediate = instruction.immediate};
    };
    if (plan::is_effect(instruction.action)) {
      if (tiling_.cut_loop >= 0 && stays_along(tiling_.cut_loop, instruction))
        note_shared(instruction, routine_.private_outputs);
      if (is_queued(instruction)) note_shared(instruction, routine_.queued_outputs);
    }
    switch (instruction.action) {
      case Action::constant: return constant(instruction.immediate, dtype);
      case Action::argument: return add(value(Kind::argument));
      case Action::position:
      case Action::random: return position(value(Kind::position), instruction);
      case Action::load: return transfer(value(Kind::load), Transfer::load, instruction, tiling_.tile);
      case Action::map: {
        const int result = map(instruction.opcode, dtype, operands);
        // u8 has wider lanes than it has bits, so its arithmetic wraps only when cast.
        const bool may_overflow = info_of(instruction.opcode).gives == detail::Gives::wrapping;
        return dtype == DType::u8 && may_overflow && !routine_.has_byte_lanes
                   ? map(Opcode::cast, dtype, {result, -1, -1})
                   : result;
      }
      case Action::check_index: {
        LoopCall call = value(Kind::check);
        call.check = memory_loops().check(dtype);
        call.blame = instruction.check;
        return add(std::move(call));
      }
      case Action::reduce: return reduce(instruction, spread(operands[0]));
      case Action::store:
      case Action::accumulate: break;
    }
    return transfer({.kind = is_queued(instruction) ? Kind::queue : Kind::store,
                     .dtype = dtype,
                     .nesting = innermost_nesting(),
                     .operands = {spread(operands[0]), -1, -1}},
                    instruction.action == Action::store ? Transfer::store : Transfer::accumulate, instruction,
                    tiling_.tile);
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

Routine translate(const plan::Program& program, Tiling tiling) { return Translator(program, std::move(tiling)).run(); }

std::int64_t bytes_of(const Routine& routine) {
  std::int64_t bytes = routine.code_bytes + plan::bytes_held_by(routine.calls, routine.tables, routine.destinations);
  for (const auto& table : routine.tables) bytes += plan::bytes_held_by(table);
  for (const LoopCall& call : routine.calls) {
    const TileOffset& tile_offset = call.tile_offset;
    bytes += plan::bytes_held_by(call.places, tile_offset.loops, tile_offset.arguments, tile_offset.narrow_registers,
                                 tile_offset.wide_registers);
  }
  return bytes;
}

}  // namespace weft::cpu
