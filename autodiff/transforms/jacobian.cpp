// Whole derivatives: one backward pass, mapped over the rows of an identity.
#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/transforms.hpp>

#include "autodiff/transforms/batching.hpp"
#include "autodiff/transforms/checkpoint.hpp"
#include "core/graph/scan.hpp"
#include "core/graph/trace.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// A column takes about this many times as long as a row, since it is the gradient of a gradient.
constexpr std::int64_t column_cost = 3;

/// For each variable, [elements of the output, its own elements].
Tensors by_rows(const Tensor& output, const Tensors& variables) {
  const std::int64_t rows = output.numel();
  return map_over_batch(rows, {{eye(rows, rows, output.dtype()), true}}, [&](const Tensors& row) {
    Tensors gradients = vjp(output, variables, reshaped(row[0], output.shape()));
    for (Tensor& gradient : gradients) gradient = flatten(gradient);
    return gradients;
  });
}

/// The same, for few variables and a large output. A gradient is linear in its cotangent, with the transposed matrix.
Tensors by_columns(const Tensor& output, const Tensors& variables) {
  const Tensor cotangent = tracked_alias(zeros_like(output));
  Tensors matrices = vjp(output, variables, cotangent);
  for (Tensor& matrix : matrices) matrix = as_dtype(transpose(by_rows(matrix, {cotangent})[0]), matrix.dtype());
  return matrices;
}

/// A user's gradient, such as one that clips, need not be linear in its cotangent.
bool has_users_gradient(const Primitive& op) {
  if (const Scan* scan = scan_of(op))
    return std::ranges::any_of(scan->body.values,
                               [](const Body::Value& value) { return has_users_gradient(value.op); });
  const CustomDefinition* custom = custom_of(op);
  return custom != nullptr && custom->has_backward() && !is_replay(*custom);
}

bool has_users_gradient(const Tensor& output, const Tensor& oldest) {
  const auto is_inside = [&](const Node& node) { return node.is_tracked && node.sequence > node_of(oldest).sequence; };
  return std::ranges::any_of(trace_from({output}, is_inside), [](const TracedNode& traced) {
    return traced.is_inside && has_users_gradient(node_of(traced.tensor).op);
  });
}

/// Those of `arguments` that are not floating get zeros, as all do for such an output.
Tensors jacobians_of(std::string_view op, const Tensor& output, const Tensors& arguments) {
  const Shape& shape = type_of(op, output).shape;
  Tensors variables, results;
  std::int64_t columns = 0;
  for (const Tensor& argument : arguments) {
    if (output.rank() + argument.rank() > max_rank) {
      fail(op, "expected at most {} axes in all, got {} and {}", max_rank, shape, argument.shape());
    }
    check_shape(op, joined(shape, argument.shape()));
    results.push_back(zeros(joined(shape, argument.shape()), floating(argument.dtype())));
    if (argument.is_tracked()) columns += variables.emplace_back(argument).numel();
  }
  if (!output.is_tracked() || variables.empty()) return results;
  const bool is_tall = column_cost * columns < output.numel() && !has_users_gradient(output, variables[0]);
  const Tensors matrices = is_tall ? by_columns(output, variables) : by_rows(output, variables);
  auto matrix = matrices.begin();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_tracked()) results[i] = reshaped(*matrix++, results[i].shape());
  }
  return results;
}

Tensors as_variables(std::string_view op, const Function& f, Tensors inputs) {
  check_function(op, f);
  for (Tensor& input : inputs) {
    if (is_floating(type_of(op, input).dtype)) input = tracked_alias(input);
  }
  return inputs;
}

}  // namespace

Tensors jacobian(const Function& f, const Tensors& inputs) {
  const NoGradScope taping(false);
  const Tensors arguments = as_variables("jacobian", f, inputs);
  return jacobians_of("jacobian", f(arguments), arguments);
}

std::vector<Tensors> hessian(const Function& f, const Tensors& inputs) {
  const NoGradScope taping(false);
  const Tensors arguments = as_variables("hessian", f, inputs);
  std::vector<Tensors> blocks;
  for (const Tensor& first : jacobians_of("hessian", f(arguments), arguments))
    blocks.push_back(jacobians_of("hessian", first, arguments));
  return blocks;
}

}  // namespace weft
