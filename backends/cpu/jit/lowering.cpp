#include "backends/cpu/jit/lowering.hpp"

#include <algorithm>
#include <set>

#include "backends/cpu/jit/versions.hpp"

namespace weft::cpu::jit {
namespace {

using Kind = LoopCall::Kind;
using Choice = VectorLoop::Choice;

class Lowerer {
 public:
  Lowerer(Routine& routine, const Segmentation& segmentation)
      : routine_(routine),
        calls_(routine.calls),
        segmentation_(segmentation),
        versions_(build_versions(calls_, segmentation, routine.tiling.lane_bytes)) {}

  std::vector<VectorLoop> run() {
    std::vector<VectorLoop> loops(segmentation_.segments.size());
    const int guarded = versions_.guarded.value_or(static_cast<int>(loops.size()));
    const int flags = guarded + 1 < std::ssize(loops) ? new_register(guarded) : -1;
    // Backwards, so that each segment knows what later ones want of it.
    Wanted by_fast, by_general;
    for (int i = static_cast<int>(loops.size()) - 1; i >= 0; --i) {
      VectorLoop& loop = loops[i];
      loop.lane_bytes = routine_.tiling.lane_bytes;
      if (i < guarded) by_fast.merge(by_general);
      const Code fast = linearise(i, versions_.fast[i], by_fast);
      const Code general = mask_padding(i < guarded ? fast : linearise(i, versions_.general[i], by_general));
      loop.fast = add_prefetches(pair_loads(fast, loop.lane_bytes));
      if (i < guarded && general == fast) continue;
      loop.general = pair_loads(general, loop.lane_bytes);
      loop.choice = i < guarded ? Choice::by_count : (i == guarded ? Choice::by_guard : Choice::by_flags);
      if (i >= guarded) loop.flags = flags;
    }
    replace_calls(loops);
    return loops;
  }

 private:
  /// Nodes that a later segment reads.
  using Wanted = std::set<int>;

  int new_register(int segment) {
    const Segment& owner = segmentation_.segments[segment];
    made_.emplace_back(owner.moment, LoopCall{.kind = Kind::lanes,
                                              .width = owner.width,
                                              .dtype = real_of(routine_.tiling.lane_bytes),
                                              .nesting = owner.moment.nesting,
                                              .result = routine_.registers});
    return routine_.registers++;
  }

  int place_of(int node) {
    const auto [entry, is_new] = places_.try_emplace(node);
    if (is_new) entry->second = new_register(versions_.graph[node].segment);
    return entry->second;
  }

  // Depth first from the effects, in their order, so that the guard precedes every gather.
  Code linearise(int segment, Code effects, Wanted& wanted) {
    const Builder& graph = versions_.graph;
    for (const int node : wanted) {
      if (graph[node].segment == segment)
        effects.push_back({.op = Op::store, .operands = {node, -1, -1}, .place = place_of(node)});
    }
    Listing listing(graph, [&](int node) -> std::optional<VectorInstruction> {
      if (graph[node].segment == segment) return {};
      wanted.insert(node);
      return {{.op = Op::load, .place = place_of(node)}};
    });
    for (const VectorInstruction& effect : effects) listing.add(effect);
    for (VectorInstruction& instruction : listing.code) {
      if (is_lookup(instruction.op)) instruction.place = address_of(instruction.place);
    }
    return std::move(listing.code);
  }

  int address_of(int load) {
    const auto [entry, is_new] = addresses_.try_emplace(load, routine_.registers);
    if (!is_new) return entry->second;
    LoopCall address = calls_[load];
    address.kind = Kind::address;
    address.operands = {-1, -1, -1};
    address.destination = -1;
    address.result = routine_.registers++;
    made_.emplace_back(segmentation_.moments[load], std::move(address));
    return entry->second;
  }

  // Where a value goes straight to a buffer that nothing else writes, the loop can write it there.
  LoopCall holder_of(const LoopCall& value) {
    LoopCall holder = {.kind = Kind::lanes,
                       .width = value.width,
                       .dtype = value.dtype,
                       .nesting = value.nesting,
                       .result = value.result};
    if (detail::size_of(value.dtype) >= 4)
      holder.destination = value.destination >= 0 ? value.destination : add_destination(routine_, value);
    return holder;
  }

  void replace_calls(std::vector<VectorLoop>& loops) {
    made_.reserve(made_.size() + calls_.size() + loops.size());
    for (const LoopCall& call : calls_) {
      if (segmentation_.is_compiled(call.result) && !segmentation_.is_exported[call.result]) continue;
      made_.emplace_back(segmentation_.moments[call.result],
                         segmentation_.is_compiled(call.result) ? holder_of(call) : call);
    }
    for (std::size_t i = 0; i < loops.size(); ++i) {
      std::set<int> places = {loops[i].flags};
      for (const Code* code : {&loops[i].fast, &loops[i].general}) {
        for (const VectorInstruction& instruction : *code) places.insert(instruction.place);
      }
      places.erase(-1);
      for (const auto& [moment, call] : made_) {
        const bool is_stream = call.destination >= 0 || (call.kind == Kind::load && call.in_place_size > 0);
        if (is_stream && call.nesting == segmentation_.segments[i].moment.nesting && places.contains(call.result))
          loops[i].streams.push_back(call.result);
      }
      const Segment& segment = segmentation_.segments[i];
      made_.emplace_back(segment.moment, LoopCall{.kind = Kind::compiled,
                                                  .width = segment.width,
                                                  .nesting = segment.moment.nesting,
                                                  .result = routine_.registers++,
                                                  .immediate = static_cast<plan::Word>(i),
                                                  .places = {places.begin(), places.end()}});
    }
    std::ranges::stable_sort(made_, {}, &std::pair<Moment, LoopCall>::first);
    routine_.calls.clear();
    for (auto& [moment, call] : made_) routine_.calls.push_back(std::move(call));
  }

  Routine& routine_;
  const std::vector<LoopCall>& calls_;
  const Segmentation& segmentation_;
  const Versions versions_;
  std::map<int, int> places_, addresses_;  // Registers, by node and by load.
  std::vector<std::pair<Moment, LoopCall>> made_;
};

}  // namespace

std::vector<VectorLoop> lower(Routine& routine, const Segmentation& segmentation) {
  return Lowerer(routine, segmentation).run();
}

}  // namespace weft::cpu::jit
