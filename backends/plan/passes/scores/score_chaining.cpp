#include <map>
#include <numeric>
#include <set>

#include "backends/plan/passes/passes.hpp"
#include "backends/plan/passes/scores/scores.hpp"

namespace weft::plan {
namespace {

/// The readers of one Scores that can share a chain: attention's result, say, or its three gradients.
struct Round {
  const Scores* scores;
  List<int> readers = {}, members = {};
  Kernel kernel = {.work = {}};
};

/// By value: the most readers of scores on any path to it. Readers of equal depth do not depend on each other.
List<int> find_depths(const Graph& graph, const List<Scores>& all) {
  List<int> depths(graph.values.size());
  for (const Scores& scores : all) {
    for (const int reader : scores.readers) depths[reader] = 1;
  }
  for (int id = 0; id < graph.size(); ++id) {
    int deepest = 0;
    for (const int input : graph[id].inputs) deepest = std::max(deepest, depths[input]);
    depths[id] += deepest;
  }
  return depths;
}

/// Empty if one of them makes no chain. Each round computes the scores again, but takes over the rows' totals.
List<Round> rounds_of(const Graph& graph, const Scores& scores, const List<int>& depths,
                      const Capabilities& capabilities) {
  std::map<int, List<int>> by_depth;
  for (const int reader : scores.readers) by_depth[depths[reader]].push_back(reader);
  List<Round> rounds;
  std::map<int, std::size_t> first_round;  // Of each reduction.
  List<std::set<int>> wanted(by_depth.size());
  for (const auto& [depth, readers] : by_depth) {
    Round round = {&scores, readers};
    std::set<int> needed;
    for (const int reader : readers) needed.insert(graph[reader].inputs.begin(), graph[reader].inputs.end());
    for (auto id = scores.members.rbegin(); id != scores.members.rend(); ++id) {
      if (!needed.contains(*id)) continue;
      if (graph[*id].is<prim::Reduce>() && !first_round.try_emplace(*id, rounds.size()).second) {
        wanted[first_round[*id]].insert(*id);
        continue;
      }
      round.members.push_back(*id);
      needed.insert(graph[*id].inputs.begin(), graph[*id].inputs.end());
    }
    std::ranges::reverse(round.members);
    rounds.push_back(std::move(round));
  }
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    std::optional<Kernel> kernel = chain_for(graph, scores, rounds[i].readers, rounds[i].members,
                                             {wanted[i].begin(), wanted[i].end()}, capabilities);
    if (!kernel) return {};
    rounds[i].kernel = *std::move(kernel);
  }
  return rounds;
}

/// Appends a call for each of the round's outputs, and points their new ids to those.
void append_round(Graph& into, const Graph& graph, Round& round, List<int>& new_ids) {
  Kernel& kernel = round.kernel;
  Few<int, 3> inputs;
  for (const int input : kernel.inputs) inputs.push_back(new_ids[input]);
  List<Hiding> hidings = find_hidings(graph, round.members, round.readers);
  for (Hiding& hiding : hidings) hiding = {new_ids[hiding.stretched], new_ids[hiding.mask], hiding.where};
  if (!hidings.empty()) {
    for (const int bound : append_spans(into, *round.scores, hidings)) inputs.push_back(bound);
    std::get<RowChain>(kernel.work).scores->has_spans = true;
  }
  const auto definition = std::make_shared<const ChainCall>(std::move(kernel.work), std::move(kernel.arguments));
  for (int result = 0; result < std::ssize(kernel.outputs); ++result) {
    const int id = kernel.outputs[result];
    const TensorType type =
        is_transposed_reader(graph, *round.scores, id) ? transposed(graph, id).type : graph[id].type;
    new_ids[id] = into.append({prim::Call{.definition = definition, .impl = Impl::fused, .result = result}, type,
                               inputs, -1, graph[id].source});
  }
  for (const int id : round.readers) {
    if (is_transposed_reader(graph, *round.scores, id)) new_ids[id] = into.append(transposed(into, new_ids[id]));
  }
}

}  // namespace

Graph chain_scores(Graph graph, const Capabilities& capabilities) {
  const List<Scores> all = find_scores(graph);
  if (all.empty()) return graph;
  const List<int> depths = find_depths(graph, all);
  List<Round> rounds;
  for (const Scores& scores : all)
    std::ranges::move(rounds_of(graph, scores, depths, capabilities), std::back_inserter(rounds));
  std::map<int, Round*> round_of;
  for (Round& round : rounds) {
    for (const int reader : round.readers) round_of[reader] = &round;
  }

  // By depth, all that a round reads comes before its first reader.
  List<int> order(graph.values.size()), new_ids(graph.values.size(), -1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int id) { return depths[id]; });
  Graph into = {{}, graph.outputs, graph.bound_buffers, graph.tables, graph.has_gradients};
  for (const int id : order) {
    if (new_ids[id] >= 0) continue;
    const int first_new = into.size();
    if (const auto round = round_of.find(id); round != round_of.end()) {
      append_round(into, graph, *round->second, new_ids);
    } else {
      Value value = graph[id];
      for (int& input : value.inputs) input = new_ids[input];
      new_ids[id] = into.append(std::move(value));
    }
    for (int added = first_new; added < into.size(); ++added) into.values[added].source = graph[id].source;
  }
  for (int& output : into.outputs) output = new_ids[output];
  return tidied_graph(std::move(into));
}

}  // namespace weft::plan
