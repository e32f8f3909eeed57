#include "backends/plan/memory/costs.hpp"

namespace weft::plan {

List<Holding> find_holdings(const Graph& graph) {
  const List<int> readers = graph.reader_counts();
  List<Holding> holdings(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    holdings[id].follows_barrier = graph[id].is<prim::Barrier>();
    for (const int input : graph[id].inputs) {
      const bool is_stored = graph[input].is<prim::Matmul, prim::Call, prim::Reduce, prim::Pad, prim::ScatterAdd>() ||
                             holdings[input].is_too_much();
      const double own = bytes_in(graph[input].type);
      const Holding whole = is_stored ? Holding{own, own} : holdings[input];
      holdings[id] =
          holdings[id] + Holding{whole.bytes / readers[input], whole.largest, holdings[input].follows_barrier};
    }
  }
  return holdings;
}

}  // namespace weft::plan
