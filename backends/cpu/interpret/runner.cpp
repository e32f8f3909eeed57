#include "backends/cpu/interpret/runner.hpp"

#include <algorithm>
#include <bit>
#include <memory_resource>

#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/task_memory.hpp"

namespace weft::cpu {
namespace {

constexpr Interval all_turns = {0, std::numeric_limits<std::int64_t>::max()};

/// Of a loop's turns within `own`.
Interval piece_along(const Loop& loop, Interval own, std::int64_t pieces, std::int64_t index) {
  const Interval turns = piece_of(detail::divide_up(length(own), loop.step), pieces, index);
  return {own.first + turns.first * loop.step, std::min(own.first + turns.last * loop.step, own.last)};
}

/// Returns whether it has more rows or columns than the last one.
bool measure_box(const Steps& steps, const Region& region, Frame& frame) {
  const Tiling& tiling = steps.tiling;
  const auto left_on = [&](int axis) { return axis < 0 ? 1 : region[axis].last - frame.position[axis]; };
  const auto rows = static_cast<int>(std::min<std::int64_t>(tiling.rows, left_on(tiling.row_axis)));
  const auto columns =
      static_cast<int>(std::min<std::int64_t>(tiling.columns, left_on(tiling.column_axis) * tiling.inner_columns));
  const int pitch = (columns + steps.pitch_unit - 1) & -steps.pitch_unit;
  const bool grows = rows > frame.grids.back().rows || columns > frame.grids.back().columns;
  frame.grids = {{{1, block_lanes, block_lanes}, {1, rows, rows}, {1, columns, columns}, {rows, columns, pitch}}};
  return grows;
}

}  // namespace

/// One launch's tasks, with a copy of each private output for every part.
class Runner::Launching {
 public:
  Launching(const Runner& runner, const plan::Bindings& bindings) : runner_(runner), bindings_(bindings) {
    for (const Shared& output : runner.private_outputs_) {
      const bool is_wide = output.scatters == 0 && output.dtype == DType::f32 &&
                           info_of(output.reduction).folds_with == plan::Opcode::add;
      copies_.emplace_back(bindings.outputs[output.buffer]->host(), output.dtype,
                           runner.program_.output_sizes[output.buffer], tiling_.parts, is_wide);
      if (output.scatters > 0) copies_.back().clear_copies();
    }
  }

  void run() const {
    if (tiling_.slices > 0 && thread_count() >= threads_worth_slicing * tasks_) {
      run_in_slices();
    } else {
      parallel_for(tasks_, [&](std::int64_t task) { run_task(task); });
    }
    for (std::size_t i = 0; i < copies_.size(); ++i) copies_[i].fold(runner_.private_outputs_[i].reduction);
  }

 private:
  std::byte* output_of(std::int64_t task, int buffer) const {
    const auto own = std::ranges::find(runner_.private_outputs_, buffer, &Shared::buffer);
    if (own == runner_.private_outputs_.end()) return bindings_.outputs[buffer]->as<std::byte>();
    return copies_[own - runner_.private_outputs_.begin()].part<std::byte>(task % tiling_.parts);
  }

  /// With `queues`, only one slice of it.
  void run_task(std::int64_t task, std::int64_t slice = 0, std::span<ScatterQueue> queues = {}) const {
    std::array<std::byte, 1024> room;
    std::pmr::monotonic_buffer_resource nearby(room.data(), room.size());
    std::pmr::vector<Memory> buffers(&nearby);
    buffers.reserve(bindings_.inputs.size() + bindings_.outputs.size());
    for (plan::Buffer* input : bindings_.inputs) buffers.push_back({input->as<std::byte>()});
    for (int i = 0; i < std::ssize(bindings_.outputs); ++i) buffers.push_back({output_of(task, i)});
    for (std::size_t i = 0; i < queues.size(); ++i)
      buffers[bindings_.inputs.size() + runner_.queued_outputs_[i].buffer].queue = &queues[i];

    Region region = all_positions_of(runner_.program_);
    const auto cut = [&](int number, std::int64_t pieces, std::int64_t index) {
      const Loop& loop = tiling_.loops[number];
      region[loop.axis] = piece_along(loop, region[loop.axis], pieces, index);
    };
    if (tiling_.cut_loop >= 0) cut(tiling_.cut_loop, tiling_.parts, task % tiling_.parts);
    if (!queues.empty()) cut(tiling_.shared_loops, tiling_.slices, slice);
    const Interval turns =
        tasks_ == 1 ? all_turns : piece_of(tiling_.shared_turns, tiling_.ranges, task / tiling_.parts);
    runner_.walk(runner_.steps_, region, turns, buffers, bindings_.arguments);
  }

  // A scatter with few tasks, on many threads. In each wave, the next few slices of every task queue their updates.
  // Then the task's destination is cut into as many bands, and each applies what fell in it, slice by slice. Every
  // element thus gets the additions that the whole task would have made, in the same order.
  void run_in_slices() const {
    const std::vector<Shared>& outputs = runner_.queued_outputs_;
    const auto width =
        static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(detail::divide_up(most_cores, tasks_))));
    std::vector<std::vector<ScatterQueue>> queues(tasks_ * width);
    for (std::vector<ScatterQueue>& own : queues) {
      for (const Shared& output : outputs)
        own.emplace_back(output.dtype, width, output.scatters * positions_per_slice(tiling_));
    }
    for (std::int64_t first = 0; first < tiling_.slices; first += width) {
      parallel_for(tasks_ * width, [&](std::int64_t i) {
        std::ranges::for_each(queues[i], &ScatterQueue::clear);
        if (first + i % width < tiling_.slices) run_task(i / width, first + i % width, queues[i]);
        std::ranges::for_each(queues[i], &ScatterQueue::sort_by_band);
      });
      parallel_for(tasks_ * width, [&](std::int64_t i) {
        for (std::size_t k = 0; k < outputs.size(); ++k) {
          for (const auto& own : std::span(queues).subspan(i / width * width, width))
            own[k].apply(static_cast<int>(i % width), output_of(i / width, outputs[k].buffer));
        }
      });
    }
  }

  const Runner& runner_;
  const Tiling& tiling_ = runner_.steps_.tiling;
  const std::int64_t tasks_ = tiling_.ranges * tiling_.parts;
  const plan::Bindings& bindings_;
  std::vector<PartialResults> copies_;
};

Region all_positions_of(const plan::Program& program) {
  Region region = {};
  std::ranges::transform(program.extents, region.begin(), [](std::int64_t extent) { return Interval{0, extent}; });
  return region;
}

Runner::Runner(const plan::Program& program, const Tiling& tiling, std::optional<Isa> target, bool is_cut)
    : program_(program), target_(target), is_cut_(is_cut), steps_(prepare(tiling, false)) {
  if (tiling.cut_loop >= 0) private_outputs_ = shared_along(tiling.cut_loop);
  if (tiling.slices > 0) queued_outputs_ = shared_along(tiling.shared_loops);
}

Steps Runner::prepare(Tiling tiling, bool is_second_try) const {
  if (!target_) tiling.lane_bytes = 0;
  if (is_second_try) tiling.has_short_runs = false;
  const Nest nest = lower(program_, tiling, {is_cut_, is_second_try});
  std::optional<jit::MachineCode> code = jit::MachineCode();
  if (target_) code = jit::compile(program_, nest, *target_);
  if (code) return make_steps(nest, static_cast<int>(program_.input_sizes.size()), *std::move(code));
  tiling.lane_bytes = 0;
  return prepare(std::move(tiling), is_second_try);
}

std::vector<Runner::Shared> Runner::shared_along(int loop) const {
  std::vector<Shared> outputs;
  for (const plan::Instruction& effect : program_.code) {
    if (!is_effect(effect.action) || effect.address.strides[steps_.tiling.loops[loop].axis] != 0) continue;
    auto output = std::ranges::find(outputs, effect.buffer, &Shared::buffer);
    if (output == outputs.end()) output = outputs.insert(output, {effect.buffer, effect.dtype, effect.reduction, 0});
    if (effect.action == plan::Action::accumulate) ++output->scatters;
  }
  return outputs;
}

void Runner::run(const plan::Bindings& bindings) const { Launching(*this, bindings).run(); }

void Runner::run(const Region& region, std::span<const Memory> buffers, std::span<const plan::Word> arguments) const {
  walk(steps_, region, all_turns, buffers, arguments);
}

void Runner::walk(const Steps& steps, const Region& region, Interval turns, std::span<const Memory> buffers,
                  std::span<const plan::Word> arguments) const {
  const Tiling& tiling = steps.tiling;
  const std::vector<Loop>& loops = tiling.loops;
  const TaskMemory memory(steps.all_bytes);
  Frame frame = {buffers, arguments, memory.data(),
                 reinterpret_cast<const void**>(memory.data() + steps.scratch_bytes)};
  std::ranges::transform(region, frame.position.begin(), &Interval::first);
  std::int64_t rest = turns.first, turns_left = length(turns);
  for (int loop = tiling.shared_loops - 1; loop >= 0 && rest > 0; rest /= loops[loop--].turns)
    frame.position[loops[loop].axis] = rest % loops[loop].turns * loops[loop].step;

  const auto run_steps = [&](int first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) steps.all[i](frame);
  };
  const auto is_at_end = [&](const Loop& loop) {
    return frame.position[loop.axis] + loop.step >= region[loop.axis].last;
  };
  for (int nesting = 0;;) {
    // What outer loops computed serves smaller boxes too.
    const int first = measure_box(steps, region, frame) ? 0 : nesting;
    frame.starts_totals = nesting <= tiling.unreduced_loops;
    run_steps(steps.nesting_starts[first], steps.nesting_starts.back());
    nesting = static_cast<int>(loops.size());
    while (nesting > 0 && is_at_end(loops[nesting - 1])) --nesting;
    if (nesting <= tiling.unreduced_loops) run_steps(steps.nesting_starts.back(), steps.all.size());
    if (std::exchange(frame.wants_second_try, false)) {
      Region again = region;
      for (const auto& [axis, count, step] : std::span(loops).first(tiling.unreduced_loops))
        again[axis] = {frame.position[axis], std::min(frame.position[axis] + step, region[axis].last)};
      walk(second_try_.get([&] { return prepare(tiling, true); }), again, all_turns, buffers, arguments);
    }
    if (nesting == 0 || (nesting <= tiling.shared_loops && --turns_left == 0)) return;
    frame.position[loops[nesting - 1].axis] += loops[nesting - 1].step;
    for (const Loop& inner : std::span(loops).subspan(nesting)) frame.position[inner.axis] = region[inner.axis].first;
  }
}

}  // namespace weft::cpu
