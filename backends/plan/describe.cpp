// Plans as text: for explain, to_dot and the log.
#include <map>

#include "backends/plan/plan.hpp"
#include "core/error.hpp"

namespace weft::plan {

using detail::join_text;

namespace {

std::string type_text(const Value& value) { return join_text(value.type.dtype, value.type.shape); }

std::string kind_of(const Kernel& kernel) {
  return std::visit(detail::Overloaded{
                        [](const Program& program) {
                          std::string text = "fused ";
                          for (const std::int64_t extent : program.extents) text += join_text(extent, "x");
                          text.pop_back();
                          return text;
                        },
                        [](const MatmulRequest&) { return std::string("matmul"); },
                        [](const NativeRequest&) { return std::string("native"); },
                        [](const UserKernel&) { return std::string("native"); },
                        [](const SinglePrimitive&) { return std::string("primitive"); },
                    },
                    kernel.work);
}

std::string stored_by(const Graph& graph, const Kernel& kernel) {
  std::string text;
  for (const int output : kernel.outputs) text += join_text(text.empty() ? "" : " ", type_text(graph[output]));
  return text;
}

// Each op once, in order of first appearance, with its count.
std::string ops_of(const Graph& graph, const Kernel& kernel) {
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const int id : kernel.values) {
    const std::string name = detail::name_of(graph[id].op);
    if (counts[name]++ == 0) names.push_back(name);
  }
  std::string text;
  for (const std::string& name : names) {
    text += join_text(text.empty() ? "" : ", ", name, counts[name] > 1 ? join_text(" x", counts[name]) : "");
  }
  return text;
}

std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') result += '\\';
    result += letter == '\n' ? 'n' : letter;
  }
  return result + '"';
}

}  // namespace

std::string describe(const Graph& graph, const Kernel& kernel) {
  return join_text(kind_of(kernel), " -> ", stored_by(graph, kernel), ": ", ops_of(graph, kernel));
}

std::string as_table(const Lowered& lowered) {
  using Row = std::array<std::string, 4>;
  std::vector<Row> rows = {{"kernel", "kind", "stores", "ops"}};
  for (const Kernel& kernel : lowered.schedule.kernels) {
    rows.push_back({std::to_string(rows.size()), kind_of(kernel), stored_by(lowered.graph, kernel),
                    ops_of(lowered.graph, kernel)});
  }
  constexpr std::size_t widest_column = 48;
  std::array<std::size_t, 3> widths = {};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], std::min(row[i].size(), widest_column));
  }
  std::string text;
  for (Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      row[i].resize(std::max(row[i].size(), widths[i]), ' ');
      text += row[i] + "  ";
    }
    text += row.back() + "\n";
  }
  return text;
}

// A value that several kernels compute is drawn in each. Numbers and reshapes are left out.
std::string as_dot(const Lowered& lowered) {
  const Graph& graph = lowered.graph;
  std::string nodes;
  std::string edges;
  std::vector<std::string> latest_copy(graph.values.size());
  const auto draw = [&](std::string& text, int id, const std::string& name, const char* style) {
    latest_copy[id] = name;
    const std::string label = join_text(detail::name_of(graph[id].op), "\n", type_text(graph[id]));
    text += join_text("  ", name, " [label=", dot_string(label), style, "];\n");
  };
  std::string clusters;
  int number = 0;
  for (const Kernel& kernel : lowered.schedule.kernels) {
    ++number;
    clusters += join_text("subgraph cluster_", number,
                          " {\n  label=", dot_string(join_text(number, ": ", kind_of(kernel))), ";\n");
    for (const int id : kernel.values) {
      const bool is_stored = std::ranges::find(kernel.outputs, id) != kernel.outputs.end();
      draw(clusters, id, join_text("k", number, "v", id), is_stored ? ", style=filled" : "");
      for (const int direct : graph[id].inputs) {
        int input = graph.unshaped(direct);
        // Views that a matmul takes as strides belong to no kernel.
        while (latest_copy[input].empty() && detail::is_view(graph[input].op)) input = graph[input].inputs[0];
        if (latest_copy[input].empty() && graph[input].is<prim::Input>() && graph[input].binding >= 0) {
          draw(nodes, input, join_text("v", input), ", shape=ellipse");
        }
        if (!latest_copy[input].empty()) edges += join_text("  ", latest_copy[input], " -> ", latest_copy[id], ";\n");
      }
    }
    clusters += "}\n";
  }
  return join_text("digraph weft {\n  node [shape=box];\n", nodes, clusters, edges, "}\n");
}

}  // namespace weft::plan
