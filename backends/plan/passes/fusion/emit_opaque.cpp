// Kernels that the planner cannot see into: matmuls, native kernels, users' kernels and scans.
#include "backends/plan/passes/fusion/group.hpp"
#include "core/graph/scan.hpp"

namespace weft::plan {

using detail::rank_of;

namespace {

struct Matrices {
  int value;
  Shape strides;
};

// Looks through up to `views` permutes and broadcasts, which a product can often take as strides.
Matrices behind_views(const Graph& graph, int id, int views) {
  const Value& value = graph[id];
  if (views == 0 || !value.is<prim::Permute, prim::Broadcast>()) {
    return {graph.unshaped(id), broadcast_strides(value.type.shape)};
  }
  Matrices source = behind_views(graph, value.inputs[0], views - 1);
  if (const auto* permute = value.as<prim::Permute>()) source.strides = permuted(source.strides, permute->axes);
  return source;
}

// Gives axes of size 1 strides that a MatmulRequest allows, and says whether it allows the rest.
bool suit_matmul(const Shape& shape, Shape& strides) {
  const std::int64_t rows = shape[-2];
  const std::int64_t columns = shape[-1];
  std::int64_t& row_stride = detail::ShapeAccess::at(strides, rank_of(shape) - 2);
  std::int64_t& column_stride = detail::ShapeAccess::at(strides, rank_of(shape) - 1);
  if (columns == 1) column_stride = 1;
  if (rows == 1) row_stride = column_stride == 1 ? columns : 1;
  return (column_stride == 1 && row_stride >= columns) || (row_stride == 1 && column_stride >= rows);
}

Matrices operand(const Graph& graph, int id) {
  for (int views = 3;; --views) {
    Matrices matrices = behind_views(graph, id, views);
    if (suit_matmul(graph[id].type.shape, matrices.strides)) return matrices;
  }
}

}  // namespace

Kernel emit_opaque(const Graph& graph, const Group& group) {
  const Value& value = graph[group.roots[0]];
  if (detail::scan_of(value.op) != nullptr) return scan_kernel(graph, group.roots);
  Kernel kernel = {.work = {}, .outputs = group.roots, .values = group.roots};
  if (const auto* product = value.as<prim::Matmul>()) {
    const auto& [shape, dtype] = value.type;
    const Matrices a = operand(graph, value.inputs[0]);
    const int second = value.inputs[1];
    const Matrices b = product->takes_panels ? Matrices{graph.unshaped(second), {graph[second].type.shape[-1], 1}}
                                             : operand(graph, second);
    kernel.work = MatmulRequest{dtype,
                                detail::part(shape, 0, rank_of(shape) - 2),
                                shape[-2],
                                shape[-1],
                                graph[value.inputs[0]].type.shape[-1],
                                a.strides,
                                b.strides,
                                product->takes_panels};
    kernel.inputs = {a.value, b.value};
    return kernel;
  }
  for (const int input : value.inputs) kernel.inputs.push_back(graph.unshaped(input));
  if (value.binding >= 0) {
    UserKernel user = {value.binding, graph.input_types(value), {}};
    for (const int output : kernel.outputs) user.results.push_back(graph[output].as<prim::Call>()->result);
    kernel.work = std::move(user);
    return kernel;
  }
  NativeRequest request = native_request(graph, value);
  if (!request.wrt.empty()) {
    const auto wrt = [&](int id) { return graph[id].as<prim::Call>()->wrt[0]; };
    std::ranges::sort(kernel.outputs, {}, wrt);
    request.wrt.clear();
    for (const int output : kernel.outputs) request.wrt.push_back(wrt(output));
    if (request.definition->is_linear()) kernel.inputs[0] = -1;
  }
  kernel.work = std::move(request);
  return kernel;
}

}  // namespace weft::plan
