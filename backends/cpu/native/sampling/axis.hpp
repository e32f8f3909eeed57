// From a vector of coordinates to positions, padding and weights along one axis. Every step up to the choice of a
// cell rounds as ops/sampling/sample_at.cpp does.
#pragma once

#include "backends/cpu/native/sampling/columns.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

template <class Real>
struct AxisRules {
  using Vector = xsimd::batch<Real>;
  using Mask = typename Vector::batch_bool_type;

  /// A finite pixel position, and its derivative with respect to the coordinate.
  struct Position {
    Vector value, slope;
  };

  AxisRules() = default;
  AxisRules(const Sampler& sampler, int axis)
      : shift(static_cast<Real>(sampler.axes[axis].shift)),
        scale(static_cast<Real>(sampler.axes[axis].scale)),
        offset(static_cast<Real>(sampler.axes[axis].offset)),
        size(static_cast<Real>(sampler.axes[axis].size)),
        last(static_cast<Real>(sampler.axes[axis].size - 1)),
        padding(sampler.padding),
        align_corners(sampler.align_corners),
        is_bspline(sampler.mode == Mode::bspline),
        pads_position(sampler.mode != Mode::cubic && !is_bspline &&
                      (padding == Padding::border || padding == Padding::reflection)) {}

  static Vector zero() { return Vector(Real{0}); }
  static Vector clamped(Vector p, Real low, Real high) { return xsimd::min(xsimd::max(p, Vector(low)), Vector(high)); }
  static Vector wrapped(Vector p, Real period) { return p - round_down(p / Vector(period)) * Vector(period); }

  /// Only for a scale above 0.
  Vector to_pixels(Vector coordinate) const { return (coordinate + Vector(shift)) * Vector(scale) + Vector(offset); }
  Mask is_inside(Vector p) const { return (p >= zero()) & (p <= Vector(last)); }

  /// For a position outside the image.
  Position mirrored(const Position& p) const {
    if (last == 0) return p;
    const Vector low(align_corners ? Real{0} : Real{-0.5});
    const Real span = align_corners ? last : size;
    const Vector phase = wrapped(p.value - low, 2 * span);
    const Mask is_upright = phase < Vector(span);
    return {xsimd::select(is_upright, phase, Vector(2 * span) - phase) + low,
            xsimd::select(is_upright, p.slope, -p.slope)};
  }
  Position reflected(const Position& p) const {
    const Position far = mirrored(p);
    const Mask is_kept = is_inside(p.value);
    return {xsimd::select(is_kept, p.value, far.value), xsimd::select(is_kept, p.slope, far.slope)};
  }

  /// From to_pixels' result. Lanes that are no number get position 0.
  [[gnu::always_inline]] Position position(Vector pixels, Mask is_number) const {
    constexpr auto bound = static_cast<Real>(detail::position_bound);
    const Vector value = clamped(xsimd::select(is_number, pixels, zero()), -bound, bound);
    Position p{value, xsimd::select(is_number & (value == pixels), Vector(scale), zero())};
    if (!pads_position) return p;
    if (padding == Padding::reflection) p = reflected(p);
    return {clamped(p.value, 0, last), xsimd::select((p.value > zero()) & (p.value < Vector(last)), p.slope, zero())};
  }

  /// The same for a position that counts from the pixel `origin`, as the result does.
  [[gnu::always_inline]] Position position_from(Vector origin, Vector flow, Mask is_number) const {
    constexpr auto bound = static_cast<Real>(detail::position_bound);
    const Vector low = -origin, high = Vector(last) - origin;
    const Vector value = clamped(xsimd::select(is_number, flow, low), -bound, bound);
    Position p{value, xsimd::select(is_number & (value == flow), Vector(Real{1}), zero())};
    if (!pads_position) return p;
    if (padding == Padding::reflection) {
      const Position far = mirrored({value + origin, p.slope});
      const Mask is_kept = (value >= low) & (value <= high);
      p = {xsimd::select(is_kept, value, far.value - origin), xsimd::select(is_kept, p.slope, far.slope)};
    }
    return {xsimd::min(xsimd::max(p.value, low), high),
            xsimd::select((p.value > low) & (p.value < high), p.slope, zero())};
  }

  /// The pixel that a tap at `centre` reads; outside the image only where it reads Sampler::outside.
  [[gnu::always_inline]] Vector padded_tap(Vector centre) const {
    if (padding == Padding::zeros || pads_position) return centre;
    if (padding == Padding::circular) centre = xsimd::select(is_inside(centre), centre, wrapped(centre, size));
    if (padding == Padding::reflection) centre = reflected({centre, zero()}).value;
    return round_down(clamped(centre, 0, last));
  }

  Real shift, scale, offset, size, last;
  Padding padding;
  bool align_corners, is_bspline, pads_position;
};

/// Keys' weights, or the B-spline's, for the four taps around a position that lies `t` past a pixel centre.
template <class Vector>
[[gnu::always_inline]] inline void cubic_weights(bool is_bspline, Vector t, Vector* weights) {
  const auto number = [](double value) { return Vector(static_cast<typename Vector::value_type>(value)); };
  constexpr double a = detail::keys_a;
  const Vector s = number(1) - t;
  if (is_bspline) {
    weights[0] = s * s * s * number(1.0 / 6);
    weights[1] = multiply_add(multiply_add(number(0.5), t, number(-1)), t * t, number(2.0 / 3));
    weights[2] = multiply_add(multiply_add(number(0.5), s, number(-1)), s * s, number(2.0 / 3));
    weights[3] = t * t * t * number(1.0 / 6);
    return;
  }
  const Vector outer = number(a) * t * s;
  weights[0] = outer * s;
  weights[1] = multiply_add(multiply_add(number(a + 2), t, number(-a - 3)), t * t, number(1));
  weights[2] = multiply_add(multiply_add(number(a + 2), s, number(-a - 3)), s * s, number(1));
  weights[3] = outer * t;
}

/// Their derivatives with respect to t.
template <class Vector>
[[gnu::always_inline]] inline void cubic_slopes(bool is_bspline, Vector t, Vector* slopes) {
  const auto number = [](double value) { return Vector(static_cast<typename Vector::value_type>(value)); };
  constexpr double a = detail::keys_a;
  const Vector s = number(1) - t;
  if (is_bspline) {
    slopes[0] = s * s * number(-0.5);
    slopes[1] = t * multiply_add(number(1.5), t, number(-2));
    slopes[2] = s * multiply_add(number(-1.5), s, number(2));
    slopes[3] = t * t * number(0.5);
    return;
  }
  slopes[0] = s * multiply_add(number(-3 * a), t, number(a));
  slopes[1] = t * multiply_add(number(3 * a + 6), t, number(-2 * a - 6));
  slopes[2] = s * multiply_add(number(-3 * a - 6), s, number(2 * a + 6));
  slopes[3] = t * multiply_add(number(3 * a), s, number(-a));
}

}  // namespace weft::cpu::WEFT_ISA::sampling
