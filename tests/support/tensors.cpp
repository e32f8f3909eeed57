#include "support/tensors.hpp"

#include <algorithm>
#include <cmath>

namespace weft::test {

namespace {

double scale_of(const Tensor& expected, double term_size) {
  for (const double value : expected.to_vector<double>()) {
    if (std::isfinite(value)) term_size = std::max(term_size, std::abs(value));
  }
  return term_size > 0 ? term_size : 1;
}

}  // namespace

double relative_error(const Tensor& actual, const Tensor& expected, double term_size) {
  return closeness(actual, expected, {0, 0}).largest_error / scale_of(expected, term_size);
}

void check_close(const Tensor& actual, const Tensor& expected, double tolerance, double term_size) {
  CHECK(actual.dtype() == expected.dtype());
  CHECK_THAT(evaluated(actual), is_close_to(expected, {0, tolerance * scale_of(expected, term_size)}));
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

Shape draw_options(std::mt19937& random, int rank, std::int64_t low, std::int64_t high) {
  std::vector<std::int64_t> options(rank);
  for (std::int64_t& option : options) option = between(random, low, high);
  return options;
}

Shape image_of(std::int64_t batch, std::int64_t channels, const Shape& size, Layout layout) {
  std::vector<std::int64_t> shape(size.begin(), size.end());
  shape.insert(layout == Layout::channels_first ? shape.begin() : shape.end(), channels);
  shape.insert(shape.begin(), batch);
  return shape;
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
