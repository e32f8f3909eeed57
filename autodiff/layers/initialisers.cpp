#include <weft/init.hpp>

#include <cmath>
#include <numbers>
#include <numeric>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft::nn::init {
namespace {

using detail::fail;
using detail::from_doubles;

struct Fans {
  double in, out;
};

Fans fans_of(std::string_view op, const Parameter& weight) {
  const Shape shape = weight.shape();
  if (shape.size() < 2) fail(op, "expected a weight [out, in, ...], got shape {}", shape);
  const auto fan = [&](int other_axis) {
    return std::max(1.0, static_cast<double>(detail::numel(detail::removed(shape, other_axis))));
  };
  return {fan(0), fan(1)};
}

double xavier_deviation(std::string_view op, const Parameter& weight, double gain) {
  detail::check_amount(op, "gain", gain);
  const Fans fans = fans_of(op, weight);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_deviation(std::string_view op, const Parameter& weight, const KaimingOptions& options) {
  detail::check_amount(op, "slope", std::abs(options.slope));
  const Fans fans = fans_of(op, weight);
  return std::sqrt(2 / (1 + options.slope * options.slope) / (options.fan_out ? fans.out : fans.in));
}

void uniform_by_deviation(const Parameter& weight, double deviation) {
  uniform(weight, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

void check_normal(std::string_view op, double mean, double deviation) {
  if (!std::isfinite(mean)) fail(op, "expected a finite mean, got {}", mean);
  detail::check_amount(op, "deviation", deviation);
}

}  // namespace

void constant(const Parameter& parameter, double value) { Parameter(parameter).assign(full_like(parameter, value)); }

void uniform(const Parameter& parameter, double low, double high) {
  if (!(low <= high) || !std::isfinite(high - low))
    fail("uniform", "expected finite bounds in order, got {} and {}", low, high);
  Parameter(parameter).assign(rand_like(parameter) * (high - low) + low);
}

void normal(const Parameter& parameter, double mean, double deviation) {
  check_normal("normal", mean, deviation);
  Parameter(parameter).assign(randn_like(parameter) * deviation + mean);
}

// Draws until enough have fallen within the bounds.
void trunc_normal(const Parameter& parameter, double mean, double deviation, double low, double high) {
  constexpr auto op = "trunc_normal";
  constexpr double least_share = 1e-3;
  constexpr std::int64_t fewest_draws = 4096;
  check_normal(op, mean, deviation);
  const auto share_above = [&](double x) { return std::erfc((x - mean) / deviation / std::numbers::sqrt2) / 2; };
  if (!(share_above(low) - share_above(high) >= least_share)) {
    fail(op, "expected bounds that hold a thousandth of the distribution or more, got {} and {}", low, high);
  }
  const std::int64_t count = detail::numel(parameter.shape());
  std::vector<double> values;
  while (std::ssize(values) < count) {
    for (const double draw : randn(std::max(count, fewest_draws), parameter.dtype()).to_vector<double>()) {
      const double value = draw * deviation + mean;
      if (value >= low && value <= high && std::ssize(values) < count) values.push_back(value);
    }
  }
  Parameter(parameter).assign(from_doubles(values, parameter.shape(), parameter.dtype()));
}

void xavier_uniform(const Parameter& weight, double gain) {
  uniform_by_deviation(weight, xavier_deviation("xavier_uniform", weight, gain));
}
void xavier_normal(const Parameter& weight, double gain) {
  normal(weight, 0, xavier_deviation("xavier_normal", weight, gain));
}

void kaiming_uniform(const Parameter& weight, const KaimingOptions& options) {
  uniform_by_deviation(weight, kaiming_deviation("kaiming_uniform", weight, options));
}
void kaiming_normal(const Parameter& weight, const KaimingOptions& options) {
  normal(weight, 0, kaiming_deviation("kaiming_normal", weight, options));
}

// Gram and Schmidt's process on normal vectors, which favours no direction.
void orthogonal(const Parameter& weight, double gain) {
  detail::check_amount("orthogonal", "gain", gain);
  fans_of("orthogonal", weight);
  const std::int64_t rows = weight.shape()[0], columns = detail::numel(detail::part(weight.shape(), 1));
  const std::int64_t count = std::min(rows, columns), length = std::max(rows, columns);
  std::vector<double> vectors = randn({count, length}, weight.dtype()).to_vector<double>();
  for (std::int64_t i = 0; i < count; ++i) {
    double* own = vectors.data() + i * length;
    for (const double* other = vectors.data(); other != own; other += length) {
      const double overlap = std::transform_reduce(own, own + length, other, 0.0);
      for (std::int64_t k = 0; k < length; ++k) own[k] -= overlap * other[k];
    }
    const double size = std::sqrt(std::transform_reduce(own, own + length, own, 0.0));
    for (std::int64_t k = 0; k < length; ++k) own[k] /= size;
  }
  const Tensor matrix = from_doubles(vectors, {count, length}, weight.dtype()) * gain;
  Parameter(weight).assign(reshape(rows > columns ? transpose(matrix) : matrix, weight.shape()));
}

}  // namespace weft::nn::init
