#include "backends/plan/ir/verify.hpp"
#include "core/error.hpp"

namespace weft::plan {
namespace {

using detail::rank_of;

/// Whether the two have one rank, and `part` has size 1 wherever it differs from `whole`.
bool stretches_to(const Shape& part, const Shape& whole) {
  return std::ranges::equal(part, whole, [](std::int64_t from, std::int64_t to) { return from == to || from == 1; });
}

struct ValueRules : Requirements {
  const Graph& graph;
  const Value& value;
  const Shape& shape = value.type.shape;

  const TensorType& input(std::size_t i) const { return graph[value.inputs[i]].type; }
  void require_inputs(std::size_t count) const {
    require(value.inputs.size() == count, "as many inputs as its op takes");
  }
  /// Of an op whose elements are those of its first input.
  void require_passing(std::size_t count) const {
    require_inputs(count);
    require(input(0).dtype == value.type.dtype, "the dtype of its input");
  }

  void require_window(const auto& op, const Shape& part, const Shape& whole) const {
    const std::size_t rank = whole.size();
    require(part.size() == rank && op.start.size() == rank && op.step.size() == rank, "a window on every axis");
    for (int axis = 0; axis < rank_of(whole) && detail::numel(part) > 0; ++axis) {
      require(
          op.start[axis] >= 0 && op.step[axis] >= 1 && op.start[axis] + (part[axis] - 1) * op.step[axis] < whole[axis],
          "a window within the whole");
    }
  }

  void require_index(int axis) const {
    const Shape &table = input(0).shape, &index = input(1).shape;
    require(detail::is_signed_integer(input(1).dtype), "an index of i32 or i64");
    require(axis >= 0 && axis < rank_of(table) && stretches_to(detail::with_size(table, axis, 1), index),
            "an index that matches the other axes");
  }

  void operator()(const prim::Input&) const {
    require_inputs(0);
    require(value.binding < graph.bound_buffers + std::ssize(graph.tables), "a buffer that the graph has");
  }
  void operator()(const prim::Scalar&) const { require_inputs(0); }
  void operator()(const prim::Iota&) const {
    require_inputs(0);
    require(shape.size() == 1, "one axis");
  }
  void operator()(const prim::Random&) const {
    require(value.inputs.empty() || (value.inputs.size() == 1 && input(0) == TensorType{shape, DType::i64}),
            "no input, or i64 positions of its shape");
    require(detail::is_floating(value.type.dtype), "a floating dtype");
  }
  void operator()(const prim::Leaf&) const {
    require_passing(1);
    require(input(0).shape == shape, "the shape of its input");
  }
  void operator()(const prim::Map& op) const {
    require_inputs(arity(op.opcode));
    std::array<DType, 3> dtypes = {};
    for (std::size_t i = 0; i < value.inputs.size(); ++i) {
      require(input(i).shape == shape, "operands of its own shape");
      dtypes[i] = input(i).dtype;
    }
    require(has_valid_dtypes(op.opcode, std::span(dtypes).first(value.inputs.size()), value.type.dtype),
            "the dtypes of its opcode");
  }
  void operator()(const prim::Barrier&) const {
    require_inputs(2);
    require(input(0) == value.type && input(1).shape == shape, "a value of its type, and a signal of its shape");
  }
  void operator()(const prim::Reshape&) const {
    require_passing(1);
    require(detail::numel(input(0).shape) == value.numel(), "as many elements as its input");
  }
  void operator()(const prim::Permute& op) const {
    require_passing(1);
    require(op.axes.size() == shape.size() && input(0).shape.size() == shape.size(), "the rank of its input");
    for (int axis = 0; axis < rank_of(shape); ++axis) {
      require(std::ranges::count(op.axes, axis) == 1, "each axis once");
      require(shape[axis] == input(0).shape[op.axes[axis]], "the sizes of its input, permuted");
    }
  }
  void operator()(const prim::Broadcast&) const {
    require_passing(1);
    require(stretches_to(input(0).shape, shape), "only axes of size 1 to be stretched");
  }
  void operator()(const prim::Slice& op) const {
    require_passing(1);
    require_window(op, shape, input(0).shape);
  }
  void operator()(const prim::Pad& op) const {
    require_passing(2);
    require(input(0).shape == shape && input(1).dtype == value.type.dtype, "the type of its base");
    require_window(op, input(1).shape, shape);
  }
  void operator()(const prim::Concat& op) const {
    require(op.starts.size() == value.inputs.size() + 1 && op.starts.front() == 0 && op.starts.back() == shape[op.axis],
            "parts that cover its axis");
    for (std::size_t i = 0; i < value.inputs.size(); ++i) {
      const TensorType part = {detail::with_size(shape, op.axis, op.starts[i + 1] - op.starts[i]), value.type.dtype};
      require(input(i) == part, "parts that fit their places");
    }
  }
  void operator()(const prim::Gather& op) const {
    require_passing(2);
    require_index(op.axis);
    require(input(1).shape == shape, "the shape of its index");
  }
  void operator()(const prim::ScatterAdd& op) const {
    require_passing(3);
    require_index(op.axis);
    require(input(0).shape == shape, "the shape of its base");
    require(input(2) == TensorType{input(1).shape, value.type.dtype}, "a value for each index");
  }
  void operator()(const prim::Reduce&) const {
    require_passing(1);
    require(stretches_to(shape, input(0).shape), "size 1 on the axes that it reduces");
  }
  void operator()(const prim::Matmul&) const {
    require_passing(2);
    const int rank = rank_of(shape);
    require(detail::is_floating(value.type.dtype) && rank >= 2 && rank_of(input(0).shape) == rank, "floating matrices");
    const std::int64_t k = input(0).shape[-1];
    const Shape second = detail::with_size(shape, rank - 2, k);
    require(input(0).shape == detail::with_size(shape, rank - 1, k) && input(1) == TensorType{second, value.type.dtype},
            "[..., m, k] and [..., k, n]");
  }
  void operator()(const prim::Call& op) const {
    require(op.definition != nullptr && (op.wrt.empty() || op.derive != nullptr), "a decomposition");
    if (op.wrt.empty()) return;
    require(op.wrt.back() < std::ssize(value.inputs) - 1 && input(op.wrt.back()) == value.type,
            "the type of the input whose gradient it is");
  }
};

}  // namespace

void Requirements::require(bool holds, const char* rule) const {
  if (!holds) detail::fail("verify", "{} {}: expected {}", part, number, rule);
}

bool has_valid_dtypes(Opcode opcode, std::span<const DType> dtypes, DType result) {
  const detail::OpcodeInfo info = info_of(opcode);
  const DType shared = dtypes.back();
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    const bool is_condition = i == 0 && info.takes == detail::Takes::condition_and_any;
    if (dtypes[i] != (is_condition ? DType::boolean : shared)) return false;
  }
  if (!takes(opcode, shared)) return false;
  switch (info.gives) {
    case detail::Gives::same:
    case detail::Gives::wrapping: return result == shared;
    case detail::Gives::boolean: return result == DType::boolean;
    case detail::Gives::chosen: break;
  }
  return true;
}

void verify(const Graph& graph) {
  for (std::size_t id = 0; id < graph.values.size(); ++id) {
    const ValueRules rules = {{"value", id}, graph, graph.values[id]};
    for (const int input : rules.value.inputs)
      rules.require(static_cast<std::size_t>(input) < id, "inputs that come before it");
    std::visit(rules, rules.value.op);
  }
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    Requirements{"output", i}.require(graph.outputs[i] >= 0 && graph.outputs[i] < graph.size(), "a value of the graph");
  }
}

}  // namespace weft::plan
