#include "backends/plan/explain.hpp"

#include <map>

#include "backends/plan/ir/print.hpp"
#include "core/text.hpp"

namespace weft::plan {

std::string stored_by(const Graph& graph, const Kernel& kernel) {
  std::vector<TensorType> types;
  types.reserve(kernel.outputs.size());
  for (const int output : kernel.outputs) types.push_back(graph[output].type);
  return fmt::format("{}", fmt::join(types, " "));
}

namespace {

// Each op once, in order of first appearance, with its count.
std::string ops_of(const Graph& graph, const Kernel& kernel) {
  if (std::holds_alternative<UserKernel>(kernel.work) || std::holds_alternative<ScanKernel>(kernel.work))
    return detail::name_of(graph[kernel.values[0]].op);
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const int id : kernel.values) {
    const std::string name = detail::name_of(graph[id].op);
    if (counts[name]++ == 0) names.push_back(name);
  }
  for (std::string& name : names) {
    if (const int count = counts[name]; count > 1) name += fmt::format(" x{}", count);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

using Row = std::array<std::string, 4>;

/// The kernels of a scan's body follow it, as 3.1, 3.2 and so on.
void add_rows(const Snapshot& snapshot, const Device& device, const std::string& prefix, std::vector<Row>& rows) {
  const auto [graph, schedule, allocation] = lower(snapshot.graph(), device);
  int count = 0;
  for (const Kernel& kernel : schedule.kernels) {
    const std::string number = prefix + std::to_string(++count);
    rows.push_back({number, kind_of(kernel), stored_by(graph, kernel), ops_of(graph, kernel)});
    const auto* work = std::get_if<ScanKernel>(&kernel.work);
    if (work == nullptr) continue;
    const detail::Scan& scan = *detail::scan_of(graph[kernel.values[0]].op);
    rows.back().back() = fmt::format("{} turns{}", scan.turns.count, scan.turns.is_reversed ? ", in reverse" : "");
    add_rows({scan, work->results, device.number}, device, number + ".", rows);
  }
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
  return fmt::format("{} -> {}: {}", kind_of(kernel), stored_by(graph, kernel), ops_of(graph, kernel));
}

std::string as_table(const Snapshot& snapshot, const Device& device) {
  std::vector<Row> rows = {{"kernel", "kind", "stores", "ops"}};
  add_rows(snapshot, device, "", rows);
  constexpr std::size_t widest_column = 48;
  std::array<std::size_t, 3> widths = {};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], std::min(row[i].size(), widest_column));
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:{}}  {:{}}  {:{}}  {}\n", row[0], widths[0], row[1], widths[1], row[2], widths[2], row[3]);
  }
  return text;
}

// A value that several kernels compute is drawn in each. Numbers and reshapes are left out.
std::string as_dot(const Snapshot& snapshot, const Device& device) {
  const Lowered lowered = lower(snapshot.graph(), device);
  const Graph& graph = lowered.graph;
  std::string nodes;
  std::string edges;
  std::vector<std::string> latest_copy(graph.values.size());
  const auto draw = [&](std::string& text, int id, const std::string& name, const char* style) {
    latest_copy[id] = name;
    const std::string label = fmt::format("{}\n{}", detail::name_of(graph[id].op), graph[id].type);
    text += fmt::format("  {} [label={}{}];\n", name, dot_string(label), style);
  };
  std::string clusters;
  int number = 0;
  for (const Kernel& kernel : lowered.schedule.kernels) {
    ++number;
    clusters += fmt::format("subgraph cluster_{} {{\n  label={};\n", number,
                            dot_string(fmt::format("{}: {}", number, kind_of(kernel))));
    for (const int id : kernel.values) {
      const bool is_stored = std::ranges::find(kernel.outputs, id) != kernel.outputs.end();
      draw(clusters, id, fmt::format("k{}v{}", number, id), is_stored ? ", style=filled" : "");
      for (const int direct : graph[id].inputs) {
        int input = graph.unshaped(direct);
        // Views that a matmul takes as strides belong to no kernel.
        while (latest_copy[input].empty() && detail::is_view(graph[input].op)) input = graph[input].inputs[0];
        if (latest_copy[input].empty() && graph[input].is<prim::Input>() && graph[input].binding >= 0) {
          draw(nodes, input, fmt::format("v{}", input), ", shape=ellipse");
        }
        if (!latest_copy[input].empty()) edges += fmt::format("  {} -> {};\n", latest_copy[input], latest_copy[id]);
      }
    }
    clusters += "}\n";
  }
  return fmt::format("digraph weft {{\n  node [shape=box];\n{}{}{}}}\n", nodes, clusters, edges);
}

}  // namespace weft::plan
