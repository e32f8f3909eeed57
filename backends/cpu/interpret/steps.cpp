#include "backends/cpu/interpret/steps.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/interpret/piles.hpp"

namespace weft::cpu {
namespace {

using Step = std::function<void(Frame&)>;
using Mode = op::Store::Mode;
using Operands = std::array<int, 4>;

Grid grid_of(const Frame& frame, Level level) { return frame.grids[static_cast<std::size_t>(level)]; }
int count_of(Grid lanes) { return static_cast<int>((lanes.rows - 1) * lanes.pitch + lanes.columns); }
bool lies_at(Grid lanes, std::int64_t row_stride) {
  return lanes.rows == 1 || (row_stride == lanes.pitch && row_stride == lanes.columns);
}

std::int64_t offset_at(const plan::Address& address, const Frame& frame) {
  std::int64_t offset = address.constant;
  for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
    offset += address.strides[axis] * frame.position[axis];
  for (const auto& [argument, scale] : address.arguments) offset += frame.arguments[argument] * scale;
  return offset;
}

// Or the maps would meet whatever was there, which may be slow to compute with.
void clear_padding(std::byte* out, Grid lanes, int lane_bytes) {
  const int padding = -(lanes.pitch == lanes.columns ? count_of(lanes) : lanes.columns) & (block_lanes - 1);
  for (int row = lanes.pitch == lanes.columns ? lanes.rows - 1 : 0; row < lanes.rows && padding > 0; ++row)
    std::memset(out + (row * lanes.pitch + lanes.columns) * lane_bytes, 0, std::int64_t{padding} * lane_bytes);
}

/// Where a step puts its lanes.
struct Result {
  int value, storage;
  Level level;
  /// If its only reader is a store of whole rows: that store's. The lanes can then be made where they go.
  int place = -1;
  std::int64_t row_stride = 0;

  std::byte* in_scratch(Frame& frame) const {
    frame.values[value] = frame.scratch + storage;
    return frame.scratch + storage;
  }
  std::byte* in_place(Frame& frame) const {
    return static_cast<std::byte*>(const_cast<void*>(frame.values[value] = frame.values[place]));
  }
};

/// How a load or a store finds its walk.
struct Route {
  Strides strides;
  Operands operands;
  bool has_offsets_by_row = false, is_wide = false;

  Walk walk_in(const Frame& frame, Grid lanes) const {
    const auto operand = [&](int i) { return operands[i] < 0 ? nullptr : frame.values[operands[i]]; };
    return {lanes,
            strides.row,
            strides.column,
            static_cast<const std::int64_t*>(operand(the_row_offsets)),
            operand(the_offsets),
            has_offsets_by_row ? lanes.pitch : 0,
            is_wide};
  }
};

class StepMaker {
 public:
  StepMaker(const Nest& nest, int inputs, Steps& steps)
      : nest_(nest),
        code_(nest.code),
        inputs_(inputs),
        steps_(steps),
        last_readers_(last_readers_of(nest)),
        readers_(code_.size()),
        is_read_in_blocks_(code_.size()) {
    for (int i = 0; i < std::ssize(code_); ++i) {
      for (const int operand : code_[i].operands) {
        if (operand < 0) continue;
        ++readers_[operand];
        if (code_[i].is_compiled() || code_[i].is<op::Map, op::Random>()) is_read_in_blocks_[operand] = true;
      }
      if (code_[i].is<op::Load>()) last_load_ = i;
    }
    while (first_write_ < std::ssize(code_) && !writes(first_write_)) first_write_ = end_of_stage(nest, first_write_);
  }

  void run() {
    auto function = steps_.code.loops.begin();
    for (at_ = 0; at_ <= std::ssize(code_); at_ = end_of_stage(nest_, at_)) {
      const bool is_end = at_ == std::ssize(code_);
      steps_.nesting_starts.resize(1 + (is_end ? nest_.results_nesting() : code_[at_].nesting),
                                   static_cast<int>(steps_.all.size()));
      if (is_end) return;
      if (current().is_compiled()) {
        steps_.all.push_back(compiled(*function++));
      } else {
        steps_.all.push_back(starts_taps() ? taps() : std::visit([&](auto& op) { return step(op); }, current().op));
      }
    }
  }

 private:
  const Statement& current() const { return code_[at_]; }
  const Statement& operand(int i) const { return code_[current().operands[i]]; }
  int buffer_of(const Statement& access) const { return code_[access.operands[the_place]].as<op::Place>()->buffer; }
  int element_bytes() const { return static_cast<int>(detail::size_of(current().dtype)); }

  /// The store into whose buffer a value's lanes can be made, or null. An output may have taken over an input, so no
  /// load may follow.
  const Statement* destination_of(int value) const {
    const Statement &maker = code_[value], &reader = code_[last_readers_[value]];
    const auto* store = reader.as<op::Store>();
    if (store == nullptr || store->mode != Mode::sets || store->strides.column != 1 || readers_[value] != 1 ||
        reader.operands[the_value] != value || reader.operands[the_row_offsets] >= 0 || maker.is_compiled() ||
        !maker.is<op::Map, op::Load, op::Spread>() || maker.nesting != reader.nesting || value < last_load_ ||
        nest_.lane_bytes_of(maker) != detail::size_of(maker.dtype))
      return nullptr;
    const auto writes_there = [&](auto& other) {
      return other.template is<op::Store>() && buffer_of(other) == buffer_of(reader);
    };
    return std::ranges::count_if(code_, writes_there) == 1 ? &reader : nullptr;
  }

  bool writes(int first) const {
    const std::span stage(code_.begin() + first, code_.begin() + end_of_stage(nest_, first));
    return destination_of(first) != nullptr || std::ranges::any_of(stage, &Statement::is<op::Store>);
  }

  Result result() const {
    Result result = {at_, current().storage.value_or(0), current().level};
    if (const Statement* store = destination_of(at_)) {
      result.place = store->operands[the_place];
      result.row_stride = store->as<op::Store>()->strides.row;
    }
    return result;
  }

  Route route(Strides strides) const {
    if (current().operands[the_offsets] < 0) return {strides, current().operands};
    const Statement& offsets = operand(the_offsets);
    return {strides, current().operands, offsets.level == Level::element, offsets.dtype == DType::i64};
  }

  template <class Word>
  Step fill(Word word_in) const {
    return detail::visit_dtype(current().dtype, [&]<class T>(T) -> Step {
      return [word_in, result = result(), is_packed = nest_.is_packed(current())](Frame& frame) {
        using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
        const auto value = static_cast<T>(std::bit_cast<Wide>(word_in(frame)));
        void* const out = result.in_scratch(frame);
        if (is_packed) std::fill_n(static_cast<T*>(out), block_lanes, value);
        if (!is_packed) std::fill_n(static_cast<LaneOf<T>*>(out), block_lanes, value);
      };
    });
  }
  Step step(const op::Constant& constant) const {
    return fill([word = constant.word](const Frame&) { return word; });
  }
  Step step(const op::Argument& argument) const {
    return fill([number = argument.number](const Frame& frame) { return frame.arguments[number]; });
  }
  Step step(const op::Origin& origin) const {
    return fill([address = origin.address](const Frame& frame) { return offset_at(address, frame); });
  }

  Step step(const op::Offsets& offsets) const {
    std::vector<std::int64_t> lanes = {0};
    for (auto axis = offsets.axes.rbegin(); axis != offsets.axes.rend(); ++axis) {
      const std::size_t inner = lanes.size();
      lanes.resize(inner * axis->first);
      for (std::size_t i = inner; i < lanes.size(); ++i) lanes[i] = lanes[i - inner] + axis->second;
    }
    lanes.resize(lanes.size() + block_lanes);
    steps_.held_bytes += plan::bytes_held_by(lanes);
    const auto pointing_to = [&](auto table) -> Step {
      return [table = std::move(table), value = at_](Frame& frame) { frame.values[value] = table.data(); };
    };
    if (current().dtype == DType::i64) return pointing_to(std::move(lanes));
    return pointing_to(std::vector<std::int32_t>(lanes.begin(), lanes.end()));
  }

  Step step(const op::Place& place) const {
    return [place, start = current().operands[0], value = at_, bytes = element_bytes()](Frame& frame) {
      std::int64_t offset = offset_at(place.address, frame);
      if (start >= 0) offset += *static_cast<const std::int64_t*>(frame.values[start]);
      const Memory& memory = frame.buffers[place.buffer];
      frame.values[value] = memory.data + (offset * bytes - memory.lacking_bytes);
    };
  }

  Step mapping(MapLoop loop, int arity) const {
    Operands operands = current().operands;
    unsigned uniform = 0;
    for (int i = 0; i < 3; ++i) {
      // A missing operand reads as a uniform copy of the last one there is, whose lanes are of the right type.
      if (i >= arity) operands[i] = operands[i - 1];
      if (i >= arity || operand(i).level == Level::box) uniform |= 1U << i;
    }
    return [loop, operands, uniform, result = result()](Frame& frame) {
      const Grid lanes = grid_of(frame, result.level);
      const int count = count_of(lanes);
      const bool fits = result.place >= 0 && count % block_lanes == 0 && lies_at(lanes, result.row_stride);
      loop(fits ? result.in_place(frame) : result.in_scratch(frame), frame.values[operands[0]],
           frame.values[operands[1]], frame.values[operands[2]], count, uniform);
    };
  }
  Step step(const op::Map& map) const {
    const int arity = detail::arity(map.opcode);
    return mapping(nest_.is_packed(current()) ? map_loops().find_for_bytes(map.opcode, current().dtype)
                                              : map_loops().find(map.opcode, operand(arity - 1).dtype, current().dtype),
                   arity);
  }
  Step step(const op::Random&) const { return mapping(memory_loops().random(operand(0).dtype, current().dtype), 2); }

  Step step(const op::Check& check) const {
    return [check, loop = memory_loops().check(current().dtype), indices = current().operands[0], result = result(),
            bytes = element_bytes()](Frame& frame) {
      Grid lanes = grid_of(frame, result.level);
      std::byte* const out = result.in_scratch(frame);
      if (lanes.pitch == lanes.columns) lanes = {1, count_of(lanes), 0};
      for (int row = 0; row < lanes.rows; ++row) {
        const void* line = static_cast<const std::byte*>(frame.values[indices]) + row * lanes.pitch * bytes;
        const int bad = loop(out + row * lanes.pitch * bytes, line, check.size, lanes.columns);
        if (bad < 0) continue;
        detail::throw_bad_index(
            *check.blame,
            bytes == 8 ? static_cast<const std::int64_t*>(line)[bad] : static_cast<const std::int32_t*>(line)[bad],
            check.size);
      }
    };
  }

  /// From what the route's first operand points to.
  Step copying(Route route, int element_bytes) const {
    const int lane_bytes = nest_.lane_bytes_of(current());
    return [route, lane_bytes, loop = memory_loops().load(element_bytes, lane_bytes), result = result(),
            is_padded = static_cast<bool>(is_read_in_blocks_[at_])](Frame& frame) {
      Walk walk = route.walk_in(frame, grid_of(frame, result.level));
      if (result.place >= 0) walk.lanes.pitch = result.row_stride;
      std::byte* const out = result.place >= 0 ? result.in_place(frame) : result.in_scratch(frame);
      loop(out, frame.values[route.operands[0]], walk);
      if (is_padded) clear_padding(out, walk.lanes, lane_bytes);
    };
  }
  Step step(const op::Spread&) const {
    const Level from = operand(0).level;
    return copying({{has_rows(from) ? 1 : 0, has_columns(from) ? 1 : 0}, current().operands},
                   nest_.lane_bytes_of(current()));
  }

  /// Dense lanes are read where they lie, unless an output that has taken over the input overwrites them too soon.
  Step step(const op::Load& load) const {
    Step copy = copying(route(load.strides), element_bytes());
    if (load.strides.column != 1 || current().operands[the_row_offsets] >= 0 || destination_of(at_) != nullptr ||
        nest_.lane_bytes_of(current()) != element_bytes())
      return copy;
    const int reader = last_readers_[at_], buffer = buffer_of(current());
    const bool is_safe = buffer < inputs_ && reader < first_write_ && code_[reader].nesting == current().nesting;
    return [copy = std::move(copy), is_safe, buffer, inputs = inputs_, level = current().level, value = at_,
            place = current().operands[the_place], row_stride = load.strides.row,
            unit = is_read_in_blocks_[at_] ? block_lanes : 1](Frame& frame) {
      const Grid lanes = grid_of(frame, level);
      const auto is_this = [&](const Memory& output) { return output.data == frame.buffers[buffer].data; };
      if (!lies_at(lanes, row_stride) || (count_of(lanes) & (unit - 1)) != 0 ||
          (!is_safe && std::ranges::any_of(frame.buffers.subspan(inputs), is_this)))
        return copy(frame);
      frame.values[value] = frame.values[place];
    };
  }

  Step step(const op::Store& store) const {
    const TransferLoop loop = store.mode == Mode::sets
                                  ? memory_loops().store(element_bytes(), nest_.lane_bytes_of(current()))
                                  : memory_loops().accumulate(current().dtype);
    return [loop, route = route(store.strides), mode = store.mode, buffer = buffer_of(current()), result = result(),
            bytes = element_bytes(),
            may_be_done = destination_of(current().operands[the_value]) != nullptr](Frame& frame) {
      auto* const to = static_cast<std::byte*>(const_cast<void*>(frame.values[route.operands[the_place]]));
      const void* lanes = frame.values[route.operands[the_value]];
      if (may_be_done && lanes == to) return;
      const Walk walk = route.walk_in(frame, result.level == Level::box ? Grid{1, 1, 1} : grid_of(frame, result.level));
      if (mode == Mode::adds_piles && pile_up(static_cast<const float*>(lanes), walk))
        lanes = sum_piles(reinterpret_cast<float*>(result.in_scratch(frame)), static_cast<const float*>(lanes), walk);
      const Memory& memory = frame.buffers[buffer];
      memory.queue != nullptr ? memory.queue->push((to - memory.data) / bytes, lanes, walk) : loop(to, lanes, walk);
    };
  }

  bool starts_taps() const {
    const auto is_alike = [&](const Statement& other) {
      const int offsets = other.operands[the_offsets];
      return other.op == current().op && offsets >= 0 && code_[offsets].dtype == DType::i32 &&
             code_[offsets].level == operand(the_offsets).level &&
             std::equal(other.operands.begin(), other.operands.begin() + the_offsets, current().operands.begin());
    };
    const auto* store = current().as<op::Store>();
    return store != nullptr && store->mode != Mode::sets && detail::is_floating(current().dtype) &&
           at_ + Taps::count <= std::ssize(code_) && std::all_of(&current(), &current() + Taps::count, is_alike);
  }

  /// Updates that pile up or are crowded are added one scatter after the other.
  Step taps() {
    const op::Store store = *current().as<op::Store>();
    std::array<Step, Taps::count> singles;
    std::array<Operands, Taps::count> operands;
    for (int k = 0; k < Taps::count; ++k) {
      if (k > 0) ++at_;
      singles[k] = step(store);
      operands[k] = current().operands;
    }
    return [singles = std::move(singles), operands, route = route(store.strides), mode = store.mode,
            buffer = buffer_of(current()), bytes = element_bytes(), loop = memory_loops().add_taps](Frame& frame) {
      Taps taps = {route.walk_in(frame, grid_of(frame, Level::element)), {}, {}};
      for (int k = 0; k < Taps::count; ++k) {
        taps.offsets[k] = static_cast<const std::int32_t*>(frame.values[operands[k][the_offsets]]);
        taps.updates[k] = frame.values[operands[k][the_value]];
      }
      if (are_crowded(taps) ||
          (mode == Mode::adds_piles && pile_up(static_cast<const float*>(taps.updates[Taps::count - 1]), taps.walk))) {
        for (const Step& single : singles) single(frame);
        return;
      }
      auto* const to = static_cast<std::byte*>(const_cast<void*>(frame.values[route.operands[the_place]]));
      const Memory& memory = frame.buffers[buffer];
      memory.queue != nullptr ? memory.queue->push((to - memory.data) / bytes, taps) : loop(bytes, to, taps);
    };
  }

  Step step(const op::Total& total) const {
    const ReduceLoops loops = nest_.is_packed(operand(0)) ? reduction_loops().find_for_bytes(total.reduction)
                                                          : reduction_loops().find(total.reduction, operand(0).dtype);
    return [loops, operands = current().operands, first_level = operand(0).level, result = result(),
            are_finite = reduction_loops().are_finite](Frame& frame) {
      void* const totals = result.in_scratch(frame);
      if (frame.starts_totals)
        loops.start(totals, (grid_of(frame, result.level).columns + block_lanes - 1) & -block_lanes);
      const bool takes_terms =
          operands[1] >= 0 && !are_finite(4, frame.values[operands[0]], grid_of(frame, first_level).columns);
      const void* const values = frame.values[operands[takes_terms ? 1 : 0]];
      const Level from = takes_terms ? Level::element : first_level;
      if (from == result.level || has_columns(result.level))
        return loops.add_rows(totals, values, grid_of(frame, from));
      loops.fold_rows(totals, values, grid_of(frame, from), result.level == Level::row ? 1 : 0);
    };
  }

  Step step(const op::Watch&) const {
    return [loop = reduction_loops().are_finite, bytes = element_bytes(), level = current().level,
            results = current().operands[0]](Frame& frame) {
      const int count = level == Level::box ? 1 : grid_of(frame, level).columns;
      if (!loop(bytes, frame.values[results], count)) frame.wants_second_try = true;
    };
  }

  /// What is left to do for a compiled one, which adds to the columns' totals.
  Step step(const op::Fold& fold) const {
    return detail::visit_floating(current().dtype, [&]<class T>(T) -> Step {
      return [neutral = static_cast<T>(fold.neutral()), result = result()](Frame& frame) {
        const int count = (grid_of(frame, Level::column).columns + block_lanes - 1) & -block_lanes;
        std::fill_n(reinterpret_cast<T*>(result.in_scratch(frame)), count, neutral);
      };
    });
  }

  Step compiled(jit::CompiledLoop loop) {
    std::vector<Result> results;
    for (const int first = at_, end = end_of_stage(nest_, first); at_ < end; ++at_) {
      const auto* fold = current().as<op::Fold>();
      if (fold != nullptr && current().level == Level::column) steps_.all.push_back(step(*fold));
      if (current().storage) results.push_back(result());
    }
    --at_;
    return [loop, results = std::move(results)](Frame& frame) {
      for (const Result& result : results) result.in_scratch(frame);
      const Grid lanes = grid_of(frame, Level::element);
      jit::run_compiled(loop, frame.values, lanes.columns, lanes.rows);
    };
  }

  const Nest& nest_;
  const std::vector<Statement>& code_;
  int inputs_;
  Steps& steps_;
  const std::vector<int> last_readers_;
  std::vector<int> readers_;
  std::vector<bool> is_read_in_blocks_;
  int last_load_ = -1, first_write_ = 0, at_ = 0;
};

}  // namespace

Steps make_steps(const Nest& nest, int inputs, jit::MachineCode code) {
  constexpr std::int64_t step_bytes = 160;
  const std::int64_t held = code.bytes + std::ssize(nest.code) * step_bytes;
  const int all_bytes = nest.scratch_bytes + nest.table_bytes() + code.held_bytes;
  const int pitch_unit = nest.has_compiled_stages ? block_lanes : 1;
  Steps steps = {nest.tiling, {}, {}, nest.scratch_bytes, all_bytes, pitch_unit, std::move(code), held};
  StepMaker(nest, inputs, steps).run();
  return steps;
}

}  // namespace weft::cpu
