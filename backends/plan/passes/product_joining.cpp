#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

constexpr std::size_t fewest_joined_products = 3;

bool is_tape_sum(const Value& value) {
  const auto* map = value.as<prim::Map>();
  return map != nullptr && map->opcode == Opcode::add && map->may_regroup;
}

// Copying its factors must cost less than storing its result and adding that.
bool is_short_product(const Graph& graph, const Value& value) {
  if (!value.is<prim::Matmul>() || value.type.shape.size() != 2) return false;
  return graph[value.inputs[0]].numel() + graph[value.inputs[1]].numel() <= 2 * value.numel();
}

struct Terms {
  List<int> products, others;
};

/// By value: the terms of each whole sum that has products enough.
List<Terms> find_sums_of_products(const Graph& graph) {
  const List<int> readers = graph.reader_counts();
  List<Terms> sums(graph.values.size());
  std::vector<bool> is_part(graph.values.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    if (is_part[id] || !is_tape_sum(graph[id])) continue;
    Terms terms;
    for (List<int> pending(graph[id].inputs.begin(), graph[id].inputs.end()); !pending.empty();) {
      const int term = pending.back();
      pending.pop_back();
      const Value& value = graph[term];
      if (readers[term] == 1 && is_tape_sum(value)) {
        is_part[term] = true;
        pending.insert(pending.end(), value.inputs.begin(), value.inputs.end());
      } else {
        (readers[term] == 1 && is_short_product(graph, value) ? terms.products : terms.others).push_back(term);
      }
    }
    if (terms.products.size() >= fewest_joined_products) sums[id] = std::move(terms);
  }
  return sums;
}

// Transposed factors are joined as they are stored, and transposed afterwards, which a product takes for free.
int append_joined(Graph& graph, List<int> factors, int axis) {
  const bool are_transposed = std::ranges::all_of(factors, [&](int id) { return graph[id].is<prim::Permute>(); });
  prim::Concat concat = {are_transposed ? 1 - axis : axis, {0}};
  for (int& factor : factors) {
    if (are_transposed) factor = graph[factor].inputs[0];
    concat.starts.push_back(concat.starts.back() + graph[factor].type.shape[concat.axis]);
  }
  const DType dtype = graph[factors[0]].type.dtype;
  const Shape shape = detail::with_size(graph[factors[0]].type.shape, concat.axis, concat.starts.back());
  const int joined = graph.append({std::move(concat), {shape, dtype}, {factors.begin(), factors.end()}});
  return are_transposed ? graph.append({prim::Permute{{1, 0}}, {{shape[1], shape[0]}, dtype}, {joined}}) : joined;
}

}  // namespace

Graph join_products(Graph graph) {
  const List<Terms> sums = find_sums_of_products(graph);
  if (std::ranges::all_of(sums, [](const Terms& terms) { return terms.products.empty(); })) return graph;
  List<int> new_ids(graph.values.size());
  graph = rewrite(std::move(graph), [&](Graph& into, Value&& value, int id) {
    if (sums[id].products.empty()) return new_ids[id] = into.append(std::move(value));
    List<int> lefts, rights;
    prim::Matmul joined = {.rounds = true};
    for (const int product : sums[id].products) {
      joined.rounds &= into[new_ids[product]].as<prim::Matmul>()->rounds;
      lefts.push_back(into[new_ids[product]].inputs[0]);
      rights.push_back(into[new_ids[product]].inputs[1]);
    }
    int total = into.append({joined, value.type, {append_joined(into, lefts, 1), append_joined(into, rights, 0)}});
    for (const int other : sums[id].others) total = into.append({value.op, value.type, {total, new_ids[other]}});
    return new_ids[id] = total;
  });
  // Two weights of one cell join the same cotangents.
  return lower_concats(eliminate_dead_code(eliminate_common_subexpressions(std::move(graph))));
}

}  // namespace weft::plan
