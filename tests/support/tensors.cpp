#include "support/tensors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace weft::test {

double relative_error(const Tensor& actual, const Tensor& expected, double term_size) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.shape() != expected.shape()) return infinity;
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double error = 0;
  double scale = term_size;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::isfinite(wanted[i])) scale = std::max(scale, std::abs(wanted[i]));
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    if (!std::isfinite(got[i]) || !std::isfinite(wanted[i])) return infinity;
    error = std::max(error, std::abs(got[i] - wanted[i]));
  }
  return scale > 0 ? error / scale : error;
}

void check_close(const Tensor& actual, const Tensor& expected, double tolerance, double term_size) {
  CHECK(actual.dtype() == expected.dtype());
  const double error = relative_error(actual, expected, term_size);
  if (error > tolerance) {
    UNSCOPED_INFO("got " << actual.shape() << "\n" << actual << "\nexpected " << expected.shape() << "\n" << expected);
  }
  CHECK(error <= tolerance);
}

void check_values(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  const std::vector<double> values = actual.to_vector<double>();
  check_close(from_data(values, values.size()), from_data(expected, expected.size()), tolerance);
}

Tensor evaluated(const Tensor& x) {
  eval({x});
  return x;
}

Tensor uniform(std::mt19937& random, const Shape& shape, DType dtype, double low, double high) {
  std::vector<double> values(static_cast<std::size_t>(zeros(shape).numel()));
  for (double& value : values) value = low + (high - low) * std::ldexp(static_cast<double>(random()), -32);
  return evaluated(cast(from_data(values, shape), dtype));
}

std::int64_t between(std::mt19937& random, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random()) % (high - low + 1);
}

Stats cost_of(const Tensors& outputs) {
  reset_peak_bytes();
  const Stats before = stats();
  eval(outputs);
  const Stats after = stats();
  return {after.kernels - before.kernels, after.native_kernels - before.native_kernels,
          after.plans_built - before.plans_built, after.live_bytes - before.live_bytes,
          after.peak_bytes - before.live_bytes};
}

}  // namespace weft::test
