// The circular and hyperbolic functions that have no opcode. Unless a slope is given, their derivatives are those of
// these formulas, so none has a kink that its function lacks.
#include <numbers>

#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

/// Beyond this, 1 is lost beside a number's square, even in f64.
constexpr double dwarfs_one = 0x1p28;

Tensor other_leg(const Tensor& x) { return sqrt(1 - x) * sqrt(1 + x); }
Tensor arc_sine(const Tensor& x) { return atan2(x, other_leg(x)); }
Tensor arc_cosine(const Tensor& x) { return atan2(other_leg(x), x); }

// These two are each other's slopes, so their own formulas may have kinks.
Tensor hyperbolic_cosine(const Tensor& x) {
  // exp(x) / 2 is finite for a little longer than exp(x).
  const Tensor root = exp(0.5 * abs(x)), half = 0.5 * root * root;
  return half + 0.25 / half;
}
Tensor hyperbolic_sine(const Tensor& x) { return tanh(x) * hyperbolic_cosine(x); }

Tensor area_sine(const Tensor& x) {
  const Tensor is_negative = (x < 0) | (1 / x < 0), size = where(is_negative, -x, x);  // -0 is too.
  const Tensor area =
      where(size > dwarfs_one, log(size) + std::numbers::ln2, log1p(size + size * size / (1 + sqrt(1 + size * size))));
  return where(is_negative, -area, area);
}
Tensor area_cosine(const Tensor& x) {
  return where(x > dwarfs_one, log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}
Tensor area_tangent(const Tensor& x) { return 0.5 * (log1p(x) - log1p(-x)); }

}  // namespace

Tensor tan(const Tensor& x) {
  const OpScope scope("tan");
  const Tensor real = as_floating("tan", x);
  return sin(real) / cos(real);
}

Tensor asin(const Tensor& x) { return elementwise_formula<arc_sine>("asin", x); }
Tensor acos(const Tensor& x) { return elementwise_formula<arc_cosine>("acos", x); }
Tensor atan(const Tensor& x) {
  const OpScope scope("atan");
  return atan2(as_floating("atan", x), 1);
}
Tensor sinh(const Tensor& x) { return elementwise_formula<hyperbolic_sine, cosh>("sinh", x); }
Tensor cosh(const Tensor& x) { return elementwise_formula<hyperbolic_cosine, sinh>("cosh", x); }
Tensor asinh(const Tensor& x) { return elementwise_formula<area_sine>("asinh", x); }
Tensor acosh(const Tensor& x) { return elementwise_formula<area_cosine>("acosh", x); }
Tensor atanh(const Tensor& x) { return elementwise_formula<area_tangent>("atanh", x); }

}  // namespace weft
