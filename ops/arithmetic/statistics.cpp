// Reductions that take more than one pass: logsumexp, var and norm.
#include <cmath>

#include <weft/reduction.hpp>

#include "ops/arithmetic/reduced.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor log_of_exponentials(const Tensor& x, const Shape& kept) {
  const Tensor top = make_leaf(reduce(Reduction::max, x, kept), false);
  const Tensor shift = where(is_finite(top), top, 0);
  return log(sum_to(exp(x - shift), kept)) + shift;
}

// Centred twice, since in nearly constant data the first mean's rounding is as large as the deviations.
Tensor mean_square_deviation(const Tensor& x, const Shape& kept) {
  const Tensor shifted = x - make_leaf(reduce(Reduction::mean, x, kept), false);
  return reduce(Reduction::mean, square(shifted - reduce(Reduction::mean, shifted, kept)), kept);
}

Tensor euclidean_length(const Tensor& x, const Shape& kept) {
  // Only numbers whose squares are in danger are scaled, so that the others are not rounded once more.
  const double safe = x.dtype() == DType::f32 ? 0x1p40 : 0x1p400;
  const Tensor top = make_leaf(reduce(Reduction::max, abs(x), kept), false);
  // Within these bounds its reciprocal is a normal number.
  const double bound = x.dtype() == DType::f32 ? 0x1p120 : 0x1p1000;
  const Tensor scale =
      where(((top > safe) & is_finite(top)) | ((top < 1 / safe) & (top > 0)), clamp(top, 1 / bound, bound), 1);
  const Tensor squares = sum_to(square(x * (1 / scale)), kept);
  return where(equal(squares, 0), 0, sqrt(squares)) * scale;
}

Tensor statistic(const char* op, AxisFormula::Body body, const Tensor& x, const Reduced& reduced, double of_nothing) {
  const OpScope scope(op);
  const Tensor real = as_floating(op, x);
  if (reduced.count == 0) return constant(of_nothing, real.dtype(), reduced.result);
  return reshaped(call(std::make_shared<AxisFormula>(op, body, reduced.kept), {real}, {reduced.kept, real.dtype()}),
                  reduced.result);
}

}  // namespace

Tensor logsumexp(const Tensor& x) { return logsumexp(x, all_axes("logsumexp", x)); }
Tensor var(const Tensor& x) { return var(x, all_axes("var", x)); }
Tensor norm(const Tensor& x) { return norm(x, all_axes("norm", x)); }

Tensor stddev(const Tensor& x) { return stddev(x, all_axes("stddev", x)); }

Tensor stddev(const Tensor& x, const Axes& axes, FlagArgument keep_axes, double correction) {
  const OpScope scope("stddev");
  checked_axes("stddev", axes, rank_of(type_of("stddev", x).shape));
  check_amount("stddev", "correction", correction);
  const Tensor variance = var(x, axes, keep_axes, correction);
  return sqrt(where(equal(variance, 0), 0, variance));
}

Tensor normalize(const Tensor& x, const Axes& axes, double epsilon) {
  const OpScope scope("normalize");
  checked_axes("normalize", axes, rank_of(type_of("normalize", x).shape));
  check_amount("normalize", "epsilon", epsilon);
  return x / maximum(norm(x, axes, true), epsilon);
}

Tensor logsumexp(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  return statistic("logsumexp", log_of_exponentials, x, Reduced("logsumexp", x, axes, keep_axes), -HUGE_VAL);
}

Tensor var(const Tensor& x, const Axes& axes, FlagArgument keep_axes, double correction) {
  const OpScope scope("var");
  const Reduced reduced("var", x, axes, keep_axes);
  check_amount("var", "correction", correction);
  const auto count = static_cast<double>(reduced.count);
  return statistic("var", mean_square_deviation, x, reduced, NAN) *
         (count > correction ? count / (count - correction) : HUGE_VAL);
}

Tensor norm(const Tensor& x, const Axes& axes, FlagArgument keep_axes) {
  return statistic("norm", euclidean_length, x, Reduced("norm", x, axes, keep_axes), 0);
}

}  // namespace weft
