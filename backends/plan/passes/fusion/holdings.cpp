#include "backends/plan/passes/fusion/group.hpp"

namespace weft::plan {

bool Holding::is_too_much() const {
  constexpr double most_buffers = 8, harmless_bytes = 4 << 20;
  return bytes > std::max(most_buffers * largest, harmless_bytes);
}

std::vector<Holding> find_holdings(const Graph& graph) {
  const std::vector<int> readers = graph.reader_counts();
  std::vector<Holding> holdings(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    for (const int input : graph[id].inputs) {
      const bool is_stored =
          graph[input].is<prim::Matmul, prim::Call>() || is_written(graph[input]) || holdings[input].is_too_much();
      const auto own = static_cast<double>(detail::bytes_of(graph[input].type));
      const Holding whole = is_stored ? Holding{own, own} : holdings[input];
      holdings[id] = holdings[id] + Holding{whole.bytes / readers[input], whole.largest};
    }
  }
  return holdings;
}

}  // namespace weft::plan
