// The steps of chain_scores. Scores are what attention has between its products: a value for each query and key.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::plan {

/// Values that products make, that only maps and reductions along the last axis work on, and that only products read.
/// A softmax is among them.
struct Scores {
  std::int64_t matrices, rows, columns;
  /// In rising order. Each has an element for each score, or for each row.
  List<int> members = {};
  /// The products that read them, in rising order.
  List<int> readers = {};

  bool has(int id) const { return std::ranges::binary_search(members, id); }
};

/// No two share a member or a reader.
List<Scores> find_scores(const Graph& graph);

/// A mask that makes some scores minus infinity.
struct Hiding {
  enum class Where : std::uint8_t { is_true, is_false, is_minus_infinity };
  int stretched;  ///< The mask as the scores read it,
  int mask;       ///< and before it was broadcast.
  Where where;
};

/// Those under which a hidden score adds nothing to any of the `members`' reductions, or to any of the `readers`.
List<Hiding> find_hidings(const Graph& graph, const List<int>& members, const List<int>& readers);

/// For each row of the scores, the first column that may be seen, and the last.
std::array<int, 2> append_spans(Graph& graph, const Scores& scores, const List<Hiding>& hidings);

/// A kernel that computes some of the members, and stores some of the readers and the `wanted` members. Its inputs and
/// outputs are values of the graph, but it stores a reader transposed if is_transposed_reader.
std::optional<Kernel> chain_for(const Graph& graph, const Scores& scores, const List<int>& readers,
                                const List<int>& members, const List<int>& wanted, const Capabilities& capabilities);
/// Whether the scores are its second factor. A chain takes them as the first.
inline bool is_transposed_reader(const Graph& graph, const Scores& scores, int id) {
  return !scores.has(id) && scores.has(graph[id].inputs[1]);
}
Value transposed(const Graph& graph, int id);

}  // namespace weft::plan
