// Kernels that the planner cannot see into: matmuls, native kernels, and the reference backend's primitives.
#include <numeric>

#include "backends/plan/group.hpp"

namespace weft::plan {

using detail::rank_of;

namespace {

struct Matrices {
  int value;
  Shape strides;
};

// Looks through up to `views` permutes and broadcasts, which BLAS can often take as strides.
Matrices behind_views(const Graph& graph, int id, int views) {
  const Value& value = graph[id];
  if (views == 0 || !value.is<prim::Permute, prim::Broadcast>()) {
    return {graph.unshaped(id), broadcast_strides(value.type.shape)};
  }
  Matrices source = behind_views(graph, value.inputs[0], views - 1);
  if (const auto* permute = value.as<prim::Permute>()) source.strides = permuted(source.strides, permute->axes);
  return source;
}

// Gives axes of size 1 strides that BLAS accepts, and says whether it accepts the rest.
bool suit_blas(const Shape& shape, Shape& strides) {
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
    if (suit_blas(graph[id].type.shape, matrices.strides)) return matrices;
  }
}

std::vector<TensorType> input_types(const Graph& graph, const Value& value) {
  std::vector<TensorType> types;
  types.reserve(value.inputs.size());
  for (const int input : value.inputs) types.push_back(graph[input].type);
  return types;
}

}  // namespace

Kernel emit_opaque(const Graph& graph, const Group& group) {
  const Value& value = graph[group.roots[0]];
  Kernel kernel = {.work = {}, .outputs = group.roots, .values = group.roots};
  if (value.is<prim::Matmul>()) {
    const auto& [shape, dtype] = value.type;
    const Matrices a = operand(graph, value.inputs[0]);
    const Matrices b = operand(graph, value.inputs[1]);
    kernel.work = MatmulRequest{dtype,     detail::part(shape, 0, rank_of(shape) - 2), shape[-2],
                                shape[-1], graph[value.inputs[0]].type.shape[-1],      a.strides,
                                b.strides};
    kernel.inputs = {a.value, b.value};
    return kernel;
  }
  for (const int input : value.inputs) kernel.inputs.push_back(graph.unshaped(input));
  if (value.binding >= 0) {
    kernel.work = UserKernel{value.binding, input_types(graph, value)};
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

Schedule group_singly(const Graph& graph) {
  Schedule schedule;
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    schedule.storage.push_back(value.is<prim::Reshape>() ? schedule.storage[value.inputs[0]] : id);
    if (value.is<prim::Input, prim::Reshape>()) continue;
    Kernel kernel = {SinglePrimitive{value, input_types(graph, value)}, value.inputs, {id}, {}, {id}};
    if (value.binding >= 0) kernel.arguments.resize(value.is<prim::Slice, prim::Pad>() ? value.type.shape.size() : 1);
    std::iota(kernel.arguments.begin(), kernel.arguments.end(), value.binding);
    schedule.kernels.push_back(std::move(kernel));
  }
  return schedule;
}

}  // namespace weft::plan
