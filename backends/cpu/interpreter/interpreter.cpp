#include "backends/cpu/interpreter/interpreter.hpp"

#include <bit>

#include "backends/cpu/interpreter/task.hpp"
#include "backends/cpu/jit/jit.hpp"
#include "backends/cpu/made_once.hpp"

namespace weft::cpu {
namespace {

void run_whole_tasks(const Routine& routine, const plan::Bindings& bindings, const Outputs& outputs) {
  parallel_for(routine.tiling.ranges * routine.tiling.parts,
               [&](std::int64_t task) { run_task(routine, bindings, {outputs, task}); });
}

// A scatter with few tasks, on many threads. In each wave, the next few slices of every task queue their updates. Then
// the task's destination is cut into as many bands, and each applies what fell in it, slice by slice. Every element
// thus gets the additions that the whole task would have made, in the same order.
void run_in_slices(const Routine& routine, const plan::Bindings& bindings, const Outputs& outputs) {
  const Tiling& tiling = routine.tiling;
  const std::int64_t tasks = tiling.ranges * tiling.parts;
  const auto width = static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(detail::divide_up(most_cores, tasks))));
  std::vector<std::vector<std::optional<ScatterQueue>>> queues(tasks * width);
  for (auto& own : queues) {
    own.resize(bindings.outputs.size());
    for (const SharedOutput& output : routine.queued_outputs) {
      own[output.buffer].emplace(output.dtype, width, output.scatters * positions_per_slice(tiling));
    }
  }
  for (std::int64_t first = 0; first < tiling.slices; first += width) {
    parallel_for(tasks * width, [&](std::int64_t i) {
      const std::int64_t slice = first + i % width;
      for (const SharedOutput& output : routine.queued_outputs) queues[i][output.buffer]->clear();
      if (slice < tiling.slices) run_task(routine, bindings, {outputs, i / width, slice, queues[i]});
      for (const SharedOutput& output : routine.queued_outputs) queues[i][output.buffer]->sort_by_band();
    });
    parallel_for(tasks * width, [&](std::int64_t i) {
      const std::int64_t task = i / width;
      for (const SharedOutput& output : routine.queued_outputs) {
        for (const auto& own : std::span(queues).subspan(task * width, width)) {
          own[output.buffer]->apply(static_cast<int>(i % width), outputs.of(task, output.buffer));
        }
      }
    });
  }
}

Routine make_routine(const plan::Program& program, const Tiling& tiling, std::optional<Isa> target) {
  if (std::optional<Routine> compiled = target ? jit::compile(program, tiling, *target) : std::nullopt)
    return *std::move(compiled);
  Routine routine = translate(program, tiling);
  allocate_registers(routine);
  return routine;
}

// Few machines have the threads for it, so its routine waits until one does.
struct Sliced {
  Sliced(plan::Program program, Tiling tiling) : program(std::move(program)), tiling(std::move(tiling)) {}
  plan::Program program;
  Tiling tiling;
  MadeOnce<Routine> routine;
};

}  // namespace

plan::Launch prepare_routine(const plan::Program& program, const Tiling& tiling, std::optional<Isa> target) {
  const std::optional<Tiling> finer = with_slices(program, tiling);
  const std::shared_ptr<Sliced> sliced = finer ? std::make_shared<Sliced>(program, *finer) : nullptr;
  const auto whole = std::make_shared<const Routine>(make_routine(program, tiling, target));
  const auto run = [sliced, whole, target](const plan::Bindings& bindings) {
    const Outputs outputs(*whole, bindings.outputs);
    if (sliced && thread_count() >= threads_worth_slicing * whole->tiling.ranges * whole->tiling.parts) {
      run_in_slices(sliced->routine.get([&] { return make_routine(sliced->program, sliced->tiling, target); }),
                    bindings, outputs);
    } else {
      run_whole_tasks(*whole, bindings, outputs);
    }
    outputs.fold_copies();
  };
  return {run, sliced ? 2 * bytes_of(*whole) + plan::bytes_held_by(program.code) : bytes_of(*whole)};
}

}  // namespace weft::cpu
