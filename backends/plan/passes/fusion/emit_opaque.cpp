// Kernels that the planner cannot see into: matmuls, native kernels, users' kernels and scans.
#include "backends/plan/passes/fusion/group.hpp"
#include "core/graph/scan.hpp"
#include "ops/windows/separable.hpp"

namespace weft::plan {

using detail::rank_of;

namespace {

constexpr int most_views = 6;

struct Matrices {
  int value;
  Shape strides;
  Address start = {};  ///< With the evaluation's arguments.
};

/// Nothing, if an axis of `to` spans axes of `from` that do not follow on from each other.
std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to) {
  Shape result = detail::filled(rank_of(to), 0);
  int source = rank_of(from);
  std::int64_t left = 1, stride = 0;
  for (int axis = rank_of(to) - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    while (left % to[axis] != 0) {
      if (from[--source] == 1) continue;
      if (left > 1 && strides[source] != stride * left) return {};
      if (left == 1) stride = strides[source];
      left *= from[source];
    }
    detail::ShapeAccess::at(result, axis) = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

// Looks through up to `views` of them, which a product can often take as strides.
Matrices behind_views(const Graph& graph, int id, int views, bool reads_windows) {
  // What is computed only to be sliced is not worth storing for less than this share of it.
  constexpr std::int64_t least_share = 8;
  const Value& value = graph[id];
  const Matrices stored = {graph.unshaped(id), broadcast_strides(value.type.shape)};
  if (views == 0 || !(reads_windows ? detail::is_view(value.op) : value.is<prim::Permute, prim::Broadcast>()))
    return stored;
  Matrices source = behind_views(graph, value.inputs[0], views - 1, reads_windows);
  if (const auto* permute = value.as<prim::Permute>()) source.strides = permuted(source.strides, permute->axes);
  if (value.is<prim::Reshape>()) {
    const auto strides = reshaped_strides(graph[value.inputs[0]].type.shape, source.strides, value.type.shape);
    if (!strides) return stored;
    source.strides = *strides;
  }
  if (const auto* slice = value.as<prim::Slice>()) {
    const Value& whole = graph[source.value];
    const bool is_stored_anyway = is_written(whole) || whole.is<prim::Input, prim::Matmul, prim::Call>();
    if (!is_stored_anyway && value.numel() * least_share < whole.numel()) return stored;
    for (int axis = 0; axis < rank_of(value.type.shape); ++axis) {
      std::int64_t& stride = detail::ShapeAccess::at(source.strides, axis);
      if (value.binding < 0) source.start.constant += slice->start[axis] * stride;
      if (value.binding >= 0) source.start.arguments.push_back({value.binding + axis, stride});
      stride *= value.type.shape[axis] > 1 ? slice->step[axis] : 0;
    }
  }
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

Matrices operand(const Graph& graph, int id, const Capabilities& capabilities) {
  for (int views = most_views;; --views) {
    Matrices matrices = behind_views(graph, id, views, capabilities.reads_windows);
    if (suit_matmul(graph[id].type.shape, matrices.strides)) return matrices;
  }
}

void bind_arguments(Address& start, Kernel& kernel) {
  for (Term& term : start.arguments)
    kernel.arguments.push_back(std::exchange(term.source, static_cast<int>(kernel.arguments.size())));
}

/// If a filter's image is a crop, the kernel reads that where it lies.
void read_in_window(const Graph& graph, int image, NativeRequest& request, Kernel& kernel) {
  Matrices window = behind_views(graph, image, most_views, true);
  const Shape &shape = graph[image].type.shape, dense = broadcast_strides(shape);
  const bool is_last = static_cast<const detail::Separable&>(*request.definition).layout == Layout::channels_last;
  const int first_dense = rank_of(shape) - (is_last ? 2 : 1);
  if (window.value == kernel.inputs[0] || detail::part(window.strides, first_dense) != detail::part(dense, first_dense))
    return;
  bind_arguments(window.start, kernel);
  kernel.inputs[0] = window.value;
  request.strides = window.strides;
  request.start = window.start;
}

}  // namespace

int source_of_operand(const Graph& graph, int id, const Capabilities& capabilities) {
  return operand(graph, id, capabilities).value;
}

Kernel emit_opaque(const Graph& graph, const Group& group, const Capabilities& capabilities) {
  const Value& value = graph[group.roots[0]];
  if (detail::scan_of(value.op) != nullptr) return scan_kernel(graph, group.roots);
  Kernel kernel = {.work = {}, .outputs = group.roots, .values = group.roots};
  if (const auto* product = value.as<prim::Matmul>()) {
    const auto& [shape, dtype] = value.type;
    Matrices a = operand(graph, value.inputs[0], capabilities), b = operand(graph, value.inputs[1], capabilities);
    for (Matrices* factor : {&a, &b}) bind_arguments(factor->start, kernel);
    kernel.work = MatmulRequest{dtype,     detail::part(shape, 0, rank_of(shape) - 2), shape[-2],
                                shape[-1], graph[value.inputs[0]].type.shape[-1],      a.strides,
                                b.strides, product->rounds && dtype == DType::f32,     {a.start, b.start}};
    kernel.inputs = {a.value, b.value};
    return kernel;
  }
  for (const int input : value.inputs) kernel.inputs.push_back(graph.unshaped(input));
  if (const ChainCall* chain = chain_of(value)) {
    std::ranges::sort(kernel.outputs);
    return {chain->work, kernel.inputs, kernel.outputs, chain->arguments, kernel.values};
  }
  if (value.binding >= 0 || detail::runs_on_host_only(value.op)) {
    UserKernel user = {
        value.binding, graph.input_types(value), {}, value.binding < 0 ? value.as<prim::Call>()->definition : nullptr};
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
  if (capabilities.reading_of(request) == Capabilities::Reading::windows)
    read_in_window(graph, value.inputs[0], request, kernel);
  kernel.work = std::move(request);
  return kernel;
}

}  // namespace weft::plan
