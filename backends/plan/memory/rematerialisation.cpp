#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/plan/memory/costs.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

using std::int64_t;

// Each takes a pass over the schedule.
constexpr int64_t most_peaks = 32;
// A source may be held this many kernels longer for it, or for any time if it has at most this share of its size.
constexpr int most_extra_kernels = 8;
constexpr double small_source_share = 16;

/// By value: the kernels that need its buffer, in order. An output of the graph is needed after the last.
using Needs = List<List<int>>;

Needs find_needs(const Graph& graph, const Schedule& schedule) {
  Needs needs(graph.values.size());
  for (int i = 0; i < std::ssize(schedule.kernels); ++i)
    for_each_need(schedule.kernels[i], schedule.storage, [&](int value) { needs[value].push_back(i); });
  for (const int output : graph.outputs)
    needs[schedule.storage[output]].push_back(static_cast<int>(schedule.kernels.size()));
  return needs;
}

/// The values that own their buffers, and that nothing updates in place.
std::vector<bool> find_only_read(const Graph& graph, const Schedule& schedule) {
  std::vector<bool> is_only_read(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) is_only_read[id] = schedule.storage[id] == id;
  for (const Kernel& kernel : schedule.kernels) {
    for (const int output : kernel.outputs) {
      if (schedule.storage[output] != output) is_only_read[schedule.storage[output]] = false;
    }
  }
  return is_only_read;
}

/// The kernel during which most memory is held, unless that is little.
std::optional<int> find_peak(const Graph& graph, const Schedule& schedule, const Needs& needs, double least_bytes) {
  List<double> held(schedule.kernels.size() + 2);
  for (std::size_t i = 0; i < schedule.kernels.size(); ++i) {
    for (const int output : schedule.kernels[i].outputs) {
      if (schedule.storage[output] != output || needs[output].empty()) continue;
      held[i] += bytes_in(graph[output].type);
      held[needs[output].back() + 1] -= bytes_in(graph[output].type);
    }
  }
  std::partial_sum(held.begin(), held.end(), held.begin());
  const auto peak = std::ranges::max_element(held);
  return *peak >= least_bytes ? std::optional(static_cast<int>(peak - held.begin())) : std::nullopt;
}

/// The part of a kernel that makes one of its stores. It loads whatever the kernel stores besides and `is_kept`.
template <class IsKept>
Kernel part_for(const Kernel& kernel, const Instruction& store, const IsKept& is_kept) {
  const auto& whole = std::get<Program>(kernel.work);
  Program part = {whole.extents, 0, whole.code, {}, {whole.output_sizes[store.buffer]}};
  List<int> sources = kernel.inputs;
  List<int64_t> sizes = whole.input_sizes;
  for (std::size_t i = 0; i < whole.code.size(); ++i) {
    const Instruction& other = whole.code[i];
    // The whole kernel has checked its indices, and a part that needs any is not cheap.
    if (other.action == Action::check_index) part.code[i] = {.dtype = other.dtype};
    if (!is_effect(other.action) || &other == &store) continue;
    part.code[i] = {};
    Instruction& stored = part.code[other.operands[0]];
    if (other.action != Action::store || stored.varies != other.varies || !is_kept(kernel.outputs[other.buffer]))
      continue;
    stored = {.action = Action::load,
              .dtype = other.dtype,
              .buffer = static_cast<int>(sources.size()),
              .address = other.address,
              .varies = other.varies};
    sources.push_back(kernel.outputs[other.buffer]);
    sizes.push_back(whole.output_sizes[other.buffer]);
  }
  part = tidied(part);
  part.code.back().buffer = 0;

  Kernel remake = {.work = {}, .arguments = kernel.arguments};
  for (Instruction& load : part.code) {
    if (load.action != Action::load) continue;
    const int source = sources[load.buffer];
    if (std::ranges::count(remake.inputs, source) == 0) {
      remake.inputs.push_back(source);
      part.input_sizes.push_back(sizes[load.buffer]);
    }
    load.buffer = static_cast<int>(std::ranges::find(remake.inputs, source) - remake.inputs.begin());
  }
  remake.work = std::move(part);
  return remake;
}

/// Random numbers and lookups are data, which are never made again.
double work_in(const Program& program) {
  double each = 0;
  for (const Instruction& instruction : program.code) {
    if (instruction.action == Action::random || !instruction.address.registers.empty()) return HUGE_VAL;
    each += instruction.action == Action::map ? work_of(instruction.opcode) : 1;
  }
  return each * static_cast<double>(positions_of(program));
}

class Remaker {
 public:
  Remaker(Graph& graph, Schedule& schedule, const Needs& needs, int peak)
      : graph_(graph),
        schedule_(schedule),
        needs_(needs),
        peak_(peak),
        is_only_read_(find_only_read(graph, schedule)),
        is_remade_(needs.size()),
        is_source_(needs.size()),
        remakes_(schedule.kernels.size()) {}

  /// Whether anything is remade.
  bool run() {
    for (const Kernel& kernel : std::span(schedule_.kernels).first(peak_)) {
      const auto* program = std::get_if<Program>(&kernel.work);
      if (program == nullptr) continue;
      for (const Instruction& store : program->code) {
        if (store.action == Action::store) try_to_remake(kernel, store);
      }
    }
    List<Kernel> kernels = std::exchange(schedule_.kernels, {});
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      std::ranges::move(remakes_[i], std::back_inserter(schedule_.kernels));
      schedule_.kernels.push_back(std::move(kernels[i]));
    }
    assign_tiers(schedule_);
    return schedule_.kernels.size() > kernels.size();
  }

 private:
  void try_to_remake(const Kernel& kernel, const Instruction& store) {
    const int value = kernel.outputs[store.buffer];
    const double bytes = bytes_in(graph_[value].type);
    if (price_of(bytes) == 0 || is_source_[value] || !is_only_read_[value]) return;
    if (needs_[value].empty() || needs_[value].back() == std::ssize(schedule_.kernels)) return;  // An output stays.
    // Only what stays in memory for a product or a native kernel: fusion has weighed the other readers.
    const auto late = std::ranges::upper_bound(needs_[value], peak_);
    if (late == needs_[value].begin() || late == needs_[value].end() || late[-1] == peak_ ||
        std::holds_alternative<Program>(schedule_.kernels[*late].work)) {
      return;
    }
    const auto is_kept = [&](int source) {
      if (graph_[source].is<prim::Input>()) return true;
      if (is_remade_[source] || !is_only_read_[source] || needs_[source].empty()) return false;
      const int last = needs_[source].back();
      return bytes_in(graph_[source].type) <= bytes / small_source_share ||
             (last > peak_ && last >= *late - most_extra_kernels);
    };
    Kernel remake = part_for(kernel, store, is_kept);
    if (work_in(std::get<Program>(remake.work)) >= price_of(bytes) || !std::ranges::all_of(remake.inputs, is_kept))
      return;

    is_remade_[value] = true;
    for (const int source : remake.inputs) is_source_[source] = true;
    const int copy = graph_.append(Value(graph_[value]));
    schedule_.storage.push_back(copy);
    remake.outputs = remake.values = {copy};
    remakes_[*late].push_back(std::move(remake));
    for (auto reader = late; reader != needs_[value].end(); ++reader)
      std::ranges::replace(schedule_.kernels[*reader].inputs, value, copy);
  }

  Graph& graph_;
  Schedule& schedule_;
  const Needs& needs_;
  int peak_;
  std::vector<bool> is_only_read_, is_remade_, is_source_;
  List<List<Kernel>> remakes_;  // To run before each kernel.
};

}  // namespace

Schedule rematerialise(Graph& graph, Schedule schedule) {
  // Each checkpoint's replay has a peak of its own, and its user has asked for memory to be spared at any size.
  const std::int64_t barriers = std::ranges::count_if(graph.values, &Value::is<prim::Barrier>);
  for (std::int64_t round = 0; round <= std::min(barriers, most_peaks); ++round) {
    const Needs needs = find_needs(graph, schedule);
    const std::optional<int> peak = find_peak(graph, schedule, needs, barriers > 0 ? free_bytes : ample_bytes / 2);
    if (!peak || !Remaker(graph, schedule, needs, *peak).run()) break;
  }
  return schedule;
}

}  // namespace weft::plan
