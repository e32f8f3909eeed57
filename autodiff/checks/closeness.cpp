#include <cmath>
#include <ostream>
#include <set>

#include <weft/profile.hpp>

#include "autodiff/checks/verdict.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL;
}

}  // namespace

double detail::default_tolerance(DType a, DType b) {
  if (a == DType::f32 || b == DType::f32) return 1e-4;
  return is_floating(a) || is_floating(b) ? 1e-9 : 0;
}

double detail::typical_size(const Tensor& x) {
  std::vector<double> sizes = x.to_vector<double>();
  std::erase_if(sizes, [](double value) { return value == 0 || !std::isfinite(value); });
  if (sizes.empty()) return 0;
  constexpr std::size_t most_sorted = 1 << 14;
  const std::size_t stride = (sizes.size() / most_sorted) | 1;
  std::set<double> distinct;
  for (std::size_t i = 0; i < sizes.size(); i += stride) distinct.insert(std::abs(sizes[i]));
  return *std::next(distinct.begin(), (std::ssize(distinct) - 1) / 2);
}

void detail::check_tolerance(std::string_view op, const Tolerance& tolerance) {
  check_amount(op, "relative tolerance", tolerance.relative.value_or(0));
  check_amount(op, "absolute tolerance", tolerance.absolute.value_or(0));
}

Closeness closeness(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  constexpr auto op = "closeness";
  check_tolerance(op, tolerance);
  const auto& [shape, dtype] = type_of(op, actual);
  const TensorType& other = type_of(op, expected);
  Closeness report = {};
  if (shape != other.shape) {
    report.largest_error = HUGE_VAL;
    report.obstacle = fmt::format("expected shape {}, got {}", other.shape, shape);
    return report;
  }
  // One after the other: in one plan, what the two have in common would be computed once, and so not be compared.
  const FindNanScope nan_is_compared_too(false);
  const std::vector<double> a = actual.to_vector<double>(), b = expected.to_vector<double>();
  const double relative = tolerance.relative.value_or(default_tolerance(dtype, other.dtype));
  const double absolute = tolerance.absolute ? *tolerance.absolute : relative * typical_size(expected);
  const bool are_wide_integers = dtype == DType::i64 && other.dtype == DType::i64;
  report.elements = std::ssize(a);
  std::pair<double, double> worst = {-1, 0};
  for (std::size_t i = 0; i < a.size(); ++i) {
    double error = distance(a[i], b[i]);
    // Beyond 2^53, neighbours are one double.
    if (are_wide_integers && error == 0 && actual.data<std::int64_t>()[i] != expected.data<std::int64_t>()[i])
      error = 1;
    const double allowed = absolute + (std::isfinite(b[i]) ? relative * std::abs(b[i]) : 0);
    report.largest_error = std::max(report.largest_error, error);
    report.mismatches += error > allowed ? 1 : 0;
    const std::pair<double, double> badness = {error == 0 ? 0 : error / allowed, error};
    if (badness <= worst) continue;
    worst = badness;
    report.element = static_cast<std::int64_t>(i);
    report.actual = a[i];
    report.expected = b[i];
    report.allowed = allowed;
  }
  if (!a.empty()) report.coordinates = coordinates_of(report.element, shape);
  report.ok = report.mismatches == 0;
  return report;
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, FlagArgument equal_nan) {
  constexpr auto op = "allclose";
  check_tolerance(op, {rtol, atol});
  const Shape shape = broadcast_shapes(op, type_of(op, a).shape, type_of(op, b).shape);
  check_shape(op, shape);
  const Tensor wide = broadcast_to(a, shape);
  if (!closeness(wide, broadcast_to(b, shape), {rtol, atol})) return false;
  return equal_nan || std::ranges::none_of(wide.to_vector<double>(), [](double value) { return std::isnan(value); });
}

std::ostream& operator<<(std::ostream& out, const Closeness& report) {
  if (!report.obstacle.empty()) return out << "NOT close: " << report.obstacle;
  out << (report.ok ? fmt::format("close: {} elements", report.elements)
                    : fmt::format("NOT close: {} of {} elements differ", report.mismatches, report.elements));
  if (report.largest_error == 0) return out;
  return out << fmt::format("; worst at {}: {:.9g}, expected {:.9g} within {:.2g}", report.coordinates, report.actual,
                            report.expected, report.allowed);
}

}  // namespace weft
