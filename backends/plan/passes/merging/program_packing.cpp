#include <algorithm>
#include <set>

#include "backends/plan/memory/costs.hpp"
#include "backends/plan/passes/merging/merging.hpp"
#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

// A larger program takes longer than its launch.
constexpr std::int64_t most_packed_positions = 1 << 19;
// These bound the source that a pack compiles to.
constexpr std::size_t most_pack_members = 16, most_packed_instructions = 256;

bool is_small_program(const Kernel& kernel) {
  const auto* program = std::get_if<Program>(&kernel.work);
  if (program == nullptr || program->code.size() > most_packed_instructions) return false;
  // A repeatable scatter-add takes launches of its own.
  return positions_of(*program) <= most_packed_positions &&
         std::ranges::count(program->code, Action::accumulate, &Instruction::action) == 0;
}

/// Moves the small programs that only others of their kind wait for to the end, tier by tier: the biases' gradients,
/// and then the optimiser's updates.
void postpone_small_programs(const Graph& graph, Schedule& schedule) {
  std::vector<bool> is_awaited(graph.values.size()), is_held(graph.values.size());
  double held_bytes = 0;
  List<Kernel> staying, postponed;
  for (auto kernel = schedule.kernels.rbegin(); kernel != schedule.kernels.rend(); ++kernel) {
    double bytes = 0;
    for_each_need(*kernel, schedule.storage, [&](int value) {
      if (!is_held[value] && !graph[value].is<prim::Input>()) bytes += bytes_in(graph[value].type);
    });
    const bool can_wait =
        is_small_program(*kernel) && held_bytes + bytes <= ample_bytes &&
        std::ranges::none_of(kernel->outputs, [&](int id) { return is_awaited[schedule.storage[id]]; });
    if (can_wait) held_bytes += bytes;
    for_each_need(*kernel, schedule.storage, [&](int value) { (can_wait ? is_held : is_awaited)[value] = true; });
    (can_wait ? postponed : staying).push_back(std::move(*kernel));
  }
  std::ranges::stable_sort(postponed, {}, &Kernel::tier);
  std::ranges::move(staying, std::back_inserter(postponed));
  std::ranges::reverse(postponed);
  schedule.kernels = std::move(postponed);
}

/// Where each of `wanted` stands in `list`, to which the new ones are added.
List<int> places_in(List<int>& list, const List<int>& wanted) {
  List<int> places;
  for (const int entry : wanted) {
    places.push_back(static_cast<int>(std::ranges::find(list, entry) - list.begin()));
    if (places.back() == std::ssize(list)) list.push_back(entry);
  }
  return places;
}

Kernel with_member(Kernel pack, const Kernel& member) {
  std::get<ProgramPack>(pack.work).members.push_back(
      {std::get<Program>(member.work), places_in(pack.inputs, member.inputs), places_in(pack.outputs, member.outputs),
       places_in(pack.arguments, member.arguments)});
  pack.values.insert(pack.values.end(), member.values.begin(), member.values.end());
  std::ranges::sort(pack.values);
  return pack;
}

bool fits(const Kernel& pack, int most_bindings) {
  const auto& members = std::get<ProgramPack>(pack.work).members;
  // A second launch may bind partial results for each output.
  std::size_t bindings =
      std::max(pack.inputs.size(), pack.outputs.size()) + pack.outputs.size() + pack.arguments.size();
  // Sizes that found no room would be compiled in, and so again for every shape. A reduction has many.
  constexpr std::size_t reduction_bindings = 12;
  for (const ProgramPack::Member& member : members) bindings += member.program.reduced != 0 ? reduction_bindings : 0;
  return members.size() <= most_pack_members && std::cmp_less_equal(bindings, most_bindings);
}

bool waits_for(const Kernel& reader, const Kernel& pack, const List<int>& storage) {
  std::set<int> written;
  for (const int output : pack.outputs) written.insert(storage[output]);
  return needs_any(reader, storage, written);
}

}  // namespace

Schedule pack_programs(const Graph& graph, Schedule schedule, int most_bindings) {
  assign_tiers(schedule);
  postpone_small_programs(graph, schedule);
  const List<Kernel> kernels = std::exchange(schedule.kernels, {});
  for (auto first = kernels.begin(); first != kernels.end();) {
    Kernel pack = {ProgramPack{}};
    auto next = first;
    for (; next != kernels.end() && is_small_program(*next) && !waits_for(*next, pack, schedule.storage); ++next) {
      Kernel larger = with_member(pack, *next);
      if (!fits(larger, most_bindings)) break;
      pack = std::move(larger);
    }
    schedule.kernels.push_back(next - first > 1 ? pack : *first);
    first = std::max(next, std::next(first));
  }
  assign_tiers(schedule);
  return schedule;
}

}  // namespace weft::plan
