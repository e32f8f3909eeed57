// mutual_information and soft_dice.
#include <cmath>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>
#include <weft/registration.hpp>

#include "ops/formula.hpp"
#include "ops/sampling/sample_at.hpp"

namespace weft {
namespace {

using namespace detail;

/// Inputs (a [N, P], b [N, P], weights [N, P], and the low and the high end of each one's range, [N, 1]) -> [N].
class MutualInformation final : public Definition {
 public:
  explicit MutualInformation(std::int64_t bins) : bins_(bins) {}

  std::string name() const override { return "mutual_information"; }
  void add_options(Key& key) const override { key.add(bins_); }

  Tensor decompose(const Tensors& inputs) const override {
    const Tensor& weights = inputs[2];
    const std::int64_t samples = weights.size(0), side = bins_ + 2;  // A window reaches one bin past either end.
    const Window a = window_at(inputs[0], weights, inputs[3], inputs[4]),
                 b = window_at(inputs[1], weights, inputs[5], inputs[6]);
    const Tensor corner = a.first * constant(static_cast<double>(side), DType::i32) + b.first;
    Tensor counts = zeros({samples, side * side}, weights.dtype());
    for (int i = 0; i < 4; ++i) {
      const Tensor row = weights * a.weights[i];
      for (int j = 0; j < 4; ++j)
        counts =
            add_at(counts, 1, corner + constant(static_cast<double>(i * side + j), DType::i32), row * b.weights[j]);
    }
    const Tensor total = sum(counts, 1, true);
    const Tensor joint = reshape(counts / where(equal(total, 0), 1, total), {samples, side, side});
    return entropy(sum(joint, 1)) + entropy(sum(joint, 2)) - entropy(flatten(joint, 1));
  }

 private:
  struct Window {
    Tensor first;  ///< The first of its four bins.
    Tensors weights;
  };

  Window window_at(const Tensor& x, const Tensor& weights, const Tensor& low, const Tensor& high) const {
    const auto last = static_cast<double>(bins_ - 1);
    const Tensor has_range = high > low, scale = where(has_range, last / (high - low), 0);
    const Tensor place = clamp(where(equal(weights, 0), 0, (x - where(has_range, low, 0)) * scale), 0, last);
    const Tensor cell = clamp(as_dtype(place, DType::i32), 0, bins_ - 2);
    return {cell, bspline_weights(place - cell)};
  }

  static Tensor entropy(const Tensor& p) { return -sum(p * log(where(p <= 0, 1, p)), 1); }

  std::int64_t bins_;
};

void check_same_shape(std::string_view op, const Tensor& a, const Tensor& b, int least_rank) {
  if (type_of(op, a).shape != type_of(op, b).shape || a.rank() < least_rank)
    fail(op, "expected two tensors of one shape, with at least {} axes, got {} and {}", least_rank, a.shape(),
         b.shape());
}

}  // namespace

Tensor mutual_information(const Tensor& a, const Tensor& b, const MutualInformationOptions& options) {
  constexpr auto op = "mutual_information";
  const OpScope scope(op);
  check_range(op, "a number of bins", options.bins, 2, 1024);
  const Shape shape = broadcast_shapes(op, type_of(op, a).shape, type_of(op, b).shape);
  if (shape.size() < 2 || a.rank() != b.rank() || part(a.shape(), 1) != part(b.shape(), 1) ||
      numel(part(shape, 1)) == 0)
    fail(op, "expected two images [N, ...] of one size, with pixels, got {} and {}", a.shape(), b.shape());
  if (holds_value(options.mask)) check_broadcasts_to(op, "a mask", options.mask.shape(), shape);
  const DType dtype = floating(promote(a.dtype(), b.dtype()));
  const auto rows = [&](const Tensor& x) { return flatten(broadcast_to(as_dtype(x, dtype), shape), 1); };
  Tensors inputs = {rows(a), rows(b), rows(holds_value(options.mask) ? options.mask : ones({}))};
  for (const int i : {0, 1}) {
    const Shape column = {shape[0], 1};
    if (const auto& range = i == 0 ? options.range_a : options.range_b) {
      if (!(range->first < range->second) || !std::isfinite(range->second - range->first))
        fail(op, "expected a finite range from low to high, got {} to {}", range->first, range->second);
      inputs.push_back(full(column, range->first, dtype));
      inputs.push_back(full(column, range->second, dtype));
    } else {
      const Tensor is_masked = equal(inputs[2], 0);
      inputs.push_back(min(mask_fill(inputs[i], is_masked, HUGE_VAL), 1, true));
      inputs.push_back(max(mask_fill(inputs[i], is_masked, -HUGE_VAL), 1, true));
    }
  }
  const Tensor each = call(std::make_shared<MutualInformation>(options.bins), std::move(inputs), {shape[0], dtype});
  return options.per_sample ? each : mean(each);
}

Tensor soft_dice(const Tensor& a, const Tensor& b, double epsilon) {
  constexpr auto op = "soft_dice";
  const OpScope scope(op);
  check_same_shape(op, a, b, 3);
  check_amount(op, "epsilon", epsilon);
  const DType dtype = floating(promote(a.dtype(), b.dtype()));
  const Tensor x = flatten(as_dtype(a, dtype), 2), y = flatten(as_dtype(b, dtype), 2);
  return mean((2 * sum(x * y, 2) + epsilon) / (sum(x + y, 2) + epsilon));
}

}  // namespace weft
