// Measures of displacement fields, and their integration.
#include <cmath>

#include <weft/creation.hpp>
#include <weft/losses.hpp>
#include <weft/reduction.hpp>
#include <weft/sampling.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr int first_spatial_axis = 2;
// Past this, dividing by 2^squarings leaves f32's normal range.
constexpr int max_squarings = 64;

Tensor mean_square_steps(const Tensors& inputs) {
  const Tensor& flow = inputs[0];
  Tensor total = zeros({}, flow.dtype());
  for (int axis = first_spatial_axis; axis < flow.rank(); ++axis) {
    if (flow.size(axis) > 1) total += mean(square(diff(flow, axis)));
  }
  return total;
}

Tensor slope_along(const Tensor& x, int axis) {
  const std::int64_t size = x.size(axis);
  if (size == 1) return zeros(x.shape(), x.dtype());
  const Tensor position = arange(size);
  const Tensor before = maximum(position - 1, 0), after = minimum(position + 1, size - 1);
  const Tensor distance = reshape(after - before, with_size(filled(x.rank(), 1), axis, size));
  return (index_select(x, axis, after) - index_select(x, axis, before)) / distance;
}

Tensor volume_change(const Tensors& inputs) {
  const Tensor& flow = inputs[0];
  const auto jacobian = [&](int row, int column) {
    const Tensor slope = slope_along(slice(flow, 1, row, row + 1), flow.rank() - 1 - column);
    return row == column ? slope + 1 : slope;
  };
  const auto minor = [&](int left, int right) {
    return jacobian(0, left) * jacobian(1, right) - jacobian(0, right) * jacobian(1, left);
  };
  if (flow.size(1) == 1) return jacobian(0, 0);
  if (flow.size(1) == 2) return minor(0, 1);
  return jacobian(2, 0) * minor(1, 2) - jacobian(2, 1) * minor(0, 2) + jacobian(2, 2) * minor(0, 1);
}

}  // namespace

Tensor smoothness(const Tensor& flow) {
  constexpr auto op = "smoothness";
  const OpScope scope(op);
  check_image_rank(op, flow);
  const DType dtype = floating(flow.dtype());
  return call(formula<mean_square_steps>(op), {as_dtype(flow, dtype)}, {{}, dtype});
}

Tensor integrate_velocity(const Tensor& velocity, int squarings) {
  constexpr auto op = "integrate_velocity";
  const OpScope scope(op);
  checked_flow(op, velocity);
  check_range(op, "a number of squarings", squarings, 0, max_squarings);
  Tensor flow = velocity * std::ldexp(1.0, -squarings);
  for (int i = 0; i < squarings; ++i) flow += flow_sample(flow, flow, {.padding = Padding::border});
  return flow;
}

Tensor jacobian_determinant(const Tensor& flow) {
  constexpr auto op = "jacobian_determinant";
  const OpScope scope(op);
  checked_flow(op, flow);
  const DType dtype = floating(flow.dtype());
  return call(formula<volume_change>(op), {as_dtype(flow, dtype)}, {with_size(flow.shape(), 1, 1), dtype});
}

}  // namespace weft
