#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph insert_copies(Graph graph) {
  const List<int> readers = graph.reader_counts();
  std::vector<bool> needs_copy(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph[id].is<prim::Pad, prim::ScatterAdd>()) continue;
    const int base = graph[id].inputs[0];
    const int source = graph.unshaped(base);
    // A user's kernel writes on the host, and an update on a GPU would leave that copy stale.
    const auto* input = graph[source].as<prim::Input>();
    const bool is_given = input != nullptr && input->role == prim::Input::Role::given;
    const bool is_supplied = graph[source].is<prim::Input, prim::Call>() && graph[source].binding >= 0 && !is_given;
    needs_copy[id] = is_supplied || readers[base] > 1 || readers[source] > 1;
  }
  if (std::ranges::count(needs_copy, true) == 0) return graph;
  return rewrite(std::move(graph), [&](Graph& into, Value&& value, int id) {
    if (needs_copy[id]) {
      int& base = value.inputs[0];
      base = into.append(into[base].is<prim::Scalar>() ? Value(into[base])
                                                       : Value{prim::Map{Opcode::cast}, value.type, {base}});
    }
    return into.append(std::move(value));
  });
}

}  // namespace weft::plan
