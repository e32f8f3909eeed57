#include <cstring>

#include "backends/cpu/parallel.hpp"
#include "backends/cpu/program/routine.hpp"

namespace weft::cpu {

using detail::Buffer;
using detail::divide_up;
using Kind = Step::Kind;

namespace {

// Scratch space of one task: on the stack when it is small, which spares small kernels an allocation.
class Scratch {
 public:
  explicit Scratch(std::int64_t bytes) {
    if (bytes > std::ssize(nearby_)) data_ = far_.emplace(bytes).as<std::byte>();
  }
  std::byte* data() const { return data_; }

 private:
  alignas(64) std::array<std::byte, 48 << 10> nearby_;
  std::optional<Buffer> far_;
  std::byte* data_ = nearby_.data();
};

class Task {
 public:
  /// `outputs` are this part's.
  Task(const Routine& routine, const plan::Bindings& bindings, std::span<Buffer* const> outputs)
      : routine_(routine),
        tiling_(routine.tiling),
        bindings_(bindings),
        outputs_(outputs),
        scratch_(routine.scratch_bytes + std::ssize(routine.steps) * static_cast<std::int64_t>(sizeof(void*))),
        values_(reinterpret_cast<const void**>(scratch_.data() + routine.scratch_bytes)) {
    const int lanes = lanes_of(tiling_.tile);
    widths_ = {block_lanes, lanes, lanes, routine.kept_lanes};
  }

  void run(std::int64_t range, std::int64_t part) {
    const int depth = static_cast<int>(tiling_.loops.size());
    std::array<std::int64_t, plan::max_loop_axes> first = {};
    std::array<std::int64_t, plan::max_loop_axes> end = {};
    for (int loop = 0; loop < depth; ++loop) {
      const std::int64_t turns = tiling_.loops[loop].turns;
      const bool is_cut = loop == tiling_.cut_loop;
      turn_[loop] = first[loop] = is_cut ? turns * part / tiling_.parts : 0;
      end[loop] = is_cut ? turns * (part + 1) / tiling_.parts : turns;
    }
    std::int64_t shared = shared_turn(range);
    std::int64_t shared_left = shared_turn(range + 1) - shared;
    for (int loop = tiling_.shared_loops - 1; loop >= 0; shared /= end[loop--]) turn_[loop] = shared % end[loop];

    for (int level = 0;;) {
      if (tiling_.partial_loop >= 0) measure_tile();
      run_steps(routine_.level_starts[level], routine_.level_starts.back());
      level = depth;
      while (level > 0 && turn_[level - 1] + 1 == end[level - 1]) --level;
      if (level <= tiling_.unreduced_loops)
        run_steps(routine_.level_starts.back(), static_cast<int>(routine_.steps.size()));
      if (level <= tiling_.shared_loops && --shared_left == 0) return;
      ++turn_[level - 1];
      std::copy(first.begin() + level, first.begin() + depth, turn_.begin() + level);
    }
  }

 private:
  std::int64_t shared_turn(std::int64_t range) const {
    return tiling_.shared_turns / tiling_.ranges * range + std::min(range, tiling_.shared_turns % tiling_.ranges);
  }
  int& lanes(Width width) { return widths_[static_cast<std::size_t>(width)]; }

  void measure_tile() {
    const int full = tiling_.tile[0].extent;
    const std::int64_t left = routine_.outer_extent - turn_[tiling_.partial_loop] * full;
    const auto shortened = [&](int count) { return left >= full ? count : static_cast<int>(count / full * left); };
    lanes(Width::current) = shortened(lanes(Width::whole));
    if (routine_.keeps_outer_axis) lanes(Width::kept) = shortened(routine_.kept_lanes);
  }

  template <class T>
  T lane_of(int value, int lane = 0) const {
    return static_cast<const T*>(values_[value])[lane];
  }

  std::int64_t offset_of(const Origin& origin) const {
    std::int64_t offset = origin.constant;
    for (const auto& [loop, scale] : origin.loops) offset += turn_[loop] * scale;
    for (const auto& [argument, scale] : origin.arguments) offset += bindings_.arguments[argument] * scale;
    for (const auto& [value, scale] : origin.narrow_registers) offset += lane_of<std::int32_t>(value) * scale;
    for (const auto& [value, scale] : origin.wide_registers) offset += lane_of<std::int64_t>(value) * scale;
    return offset;
  }

  static void fill(void* out, DType dtype, plan::Word word) {
    detail::visit_dtype(dtype, [&]<class T>(T) {
      using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
      std::fill_n(static_cast<LaneOf<T>*>(out), block_lanes, static_cast<T>(std::bit_cast<Wide>(word)));
    });
  }

  const void* load(const Step& step, void* out, int count) const {
    const std::int64_t offset = offset_of(step.origin);
    Buffer* input = bindings_.inputs[step.buffer];
    const std::byte* from = input->as<std::byte>() + offset * detail::size_of(step.dtype);
    // An input that an output has taken over is copied, since its lanes may still be read after the store.
    const bool is_in_bounds = offset + divide_up(count, block_lanes) * block_lanes <= step.in_place_size;
    if (is_in_bounds && std::ranges::find(outputs_, input) == outputs_.end()) return from;
    step.transfer(out, from, values_[step.operands[1]], step.run, count);
    return out;
  }

  void check(const Step& step, void* out, int count) const {
    const int indices = step.operands[0];
    const int lane = step.check(out, values_[indices], step.immediate, count);
    if (lane < 0) return;
    const std::int64_t index =
        step.dtype == DType::i64 ? lane_of<std::int64_t>(indices, lane) : lane_of<std::int32_t>(indices, lane);
    detail::throw_bad_index(step.blame, index, step.immediate);
  }

  void run_steps(int first, int end) {
    for (const Step& step : std::span(routine_.steps).subspan(first, end - first)) {
      void* out = scratch_.data() + step.storage;
      const int count = lanes(step.width);
      const auto operand = [&](int i) { return values_[step.operands[i]]; };
      const auto totals = [&] { return const_cast<void*>(operand(0)); };
      values_[step.result] = out;
      switch (step.kind) {
        case Kind::map: step.map(out, operand(0), operand(1), operand(2), count, step.uniform_operands); break;
        case Kind::load: values_[step.result] = load(step, out, count); break;
        case Kind::store:
          step.transfer(outputs_[step.buffer]->as<std::byte>() + offset_of(step.origin) * detail::size_of(step.dtype),
                        operand(0), operand(1), step.run, count);
          break;
        case Kind::table: values_[step.result] = routine_.tables[step.immediate].data(); break;
        case Kind::constant: fill(out, step.dtype, step.immediate); break;
        case Kind::argument: fill(out, step.dtype, bindings_.arguments[step.immediate]); break;
        case Kind::position:
          step.position(out, operand(1), offset_of(step.origin),
                        step.immediate >= 0 ? bindings_.arguments[step.immediate] : 0, count);
          break;
        case Kind::check: check(step, out, count); break;
        case Kind::start: step.reduce.start(out, static_cast<int>(divide_up(count, block_lanes)) * block_lanes); break;
        case Kind::add: step.reduce.add(totals(), operand(1), count); break;
        case Kind::fold: step.reduce.fold(totals(), step.fold_shape[0], step.fold_shape[1], step.fold_shape[2]); break;
      }
    }
  }

  const Routine& routine_;
  const Tiling& tiling_;
  const plan::Bindings& bindings_;
  std::span<Buffer* const> outputs_;
  Scratch scratch_;
  const void** values_;
  std::array<int, 4> widths_ = {};
  std::array<std::int64_t, plan::max_loop_axes> turn_ = {};
};

// Adds each part's copy of an output to the first, in order, a stretch of elements a task.
void combine(const PrivateOutput& output, const std::vector<std::vector<Buffer*>>& parts) {
  constexpr int tile = 1024;
  constexpr std::int64_t stretch = 32 * tile;
  const auto [load, store] = std::pair(memory_loops().transfer(Transfer::load, Pattern::runs, output.dtype),
                                       memory_loops().transfer(Transfer::store, Pattern::runs, output.dtype));
  constexpr std::array opcodes = {plan::Opcode::add, plan::Opcode::minimum, plan::Opcode::maximum};
  const MapLoop fold =
      map_loops().find(opcodes[static_cast<std::size_t>(output.reduction)], output.dtype, output.dtype);
  parallel_for(divide_up(output.size, stretch), [&, load = load, store = store](std::int64_t task) {
    alignas(64) std::array<std::array<std::int64_t, tile>, 3> lanes;
    constexpr std::int64_t at_start = 0;
    for (std::int64_t first = task * stretch; first < std::min((task + 1) * stretch, output.size); first += tile) {
      const auto count = static_cast<int>(std::min<std::int64_t>(tile, output.size - first));
      const auto elements = [&](std::size_t part) {
        return parts[part][output.buffer]->as<std::byte>() + first * detail::size_of(output.dtype);
      };
      load(lanes[0].data(), elements(0), &at_start, tile, count);
      for (std::size_t part = 1; part < parts.size(); ++part) {
        load(lanes[2].data(), elements(part), &at_start, tile, count);
        fold(lanes[part % 2].data(), lanes[1 - part % 2].data(), lanes[2].data(), lanes[2].data(), count, 0);
      }
      store(elements(0), lanes[1 - parts.size() % 2].data(), &at_start, tile, count);
    }
  });
}

void execute_with_private_outputs(const Routine& routine, const plan::Bindings& bindings) {
  const Tiling& tiling = routine.tiling;
  std::vector<std::unique_ptr<Buffer>> copies;
  std::vector<Buffer*> to_clear;
  std::vector parts(tiling.parts, std::vector<Buffer*>(bindings.outputs.begin(), bindings.outputs.end()));
  for (const PrivateOutput& output : routine.private_outputs) {
    for (int part = 1; part < tiling.parts; ++part) {
      Buffer* copy = copies.emplace_back(std::make_unique<Buffer>(output.size * detail::size_of(output.dtype))).get();
      parts[part][output.buffer] = copy;
      if (output.starts_at_zero) to_clear.push_back(copy);
    }
  }
  if (!to_clear.empty()) {
    parallel_for(std::ssize(to_clear),
                 [&](std::int64_t i) { std::memset(to_clear[i]->host(), 0, to_clear[i]->bytes()); });
  }
  parallel_for(tiling.ranges * tiling.parts, [&](std::int64_t task) {
    Task(routine, bindings, parts[task % tiling.parts]).run(task / tiling.parts, task % tiling.parts);
  });
  for (const PrivateOutput& output : routine.private_outputs) combine(output, parts);
}

}  // namespace

void execute(const Routine& routine, const plan::Bindings& bindings) {
  if (!routine.private_outputs.empty()) return execute_with_private_outputs(routine, bindings);
  const Tiling& tiling = routine.tiling;
  parallel_for(tiling.ranges * tiling.parts, [&](std::int64_t task) {
    Task(routine, bindings, bindings.outputs).run(task / tiling.parts, task % tiling.parts);
  });
}

}  // namespace weft::cpu
