// Bending, composing and inverting flows.
#include <weft/creation.hpp>
#include <weft/reduction.hpp>
#include <weft/registration.hpp>
#include <weft/sampling.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

Tensor mean_square_bends(const Tensors& inputs) {
  const Tensor& flow = inputs[0];
  Tensor total = zeros({}, flow.dtype());
  for (int first = 2; first < flow.rank(); ++first) {
    if (flow.size(first) > 2) total += mean(square(diff(diff(flow, first), first)));
    for (int second = first + 1; second < flow.rank(); ++second) {
      if (flow.size(first) > 1 && flow.size(second) > 1) total += 2 * mean(square(diff(diff(flow, first), second)));
    }
  }
  return total;
}

}  // namespace

Tensor bending_energy(const Tensor& flow) {
  constexpr auto op = "bending_energy";
  const OpScope scope(op);
  check_image_rank(op, flow);
  const DType dtype = floating(flow.dtype());
  return call(formula<mean_square_bends>(op), {as_dtype(flow, dtype)}, {{}, dtype});
}

Tensor compose_flows(const Tensor& first, const Tensor& second) {
  constexpr auto op = "compose_flows";
  const OpScope scope(op);
  if (checked_flow(op, first).size.size() != checked_flow(op, second).size.size() ||
      (first.size(0) != second.size(0) && first.size(0) != 1 && second.size(0) != 1))
    fail(op, "expected two flows of as many axes, and equal batch sizes or 1, got {} and {}", first.shape(),
         second.shape());
  const Tensor later = as_floating(op, second);
  return later + flow_sample(first, later, {.padding = Padding::border});
}

// A whole step alone would diverge where the warp stretches twofold. With half steps between, it lasts until threefold.
Tensor invert_flow(const Tensor& flow, int iterations) {
  constexpr auto op = "invert_flow";
  const OpScope scope(op);
  checked_flow(op, flow);
  check_range(op, "a number of iterations", iterations, 0, 1000);
  Tensor inverse = -as_floating(op, flow);
  for (int i = 0; i < iterations; ++i) inverse -= compose_flows(flow, inverse) * (i % 2 == 0 ? 0.5 : 1.0);
  return inverse;
}

}  // namespace weft
