// What L-BFGS remembers, and the direction that follows from it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <deque>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

namespace weft::detail::lbfgs {

/// Of the angle between a move and the gradient's change. A pair with less would spoil the estimate.
inline constexpr double least_cosine = 1e-10;

using Vector = std::vector<double>;

inline double dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

inline Vector plus_scaled(Vector a, double factor, const Vector& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += factor * b[i];
  return a;
}

inline Vector scaled(Vector a, double factor) {
  for (double& entry : a) entry *= factor;
  return a;
}

inline double largest_magnitude(const Vector& a) {
  return std::accumulate(a.begin(), a.end(), 0.0, [](double most, double x) { return std::max(most, std::abs(x)); });
}

/// A move, and how the gradient changed with it.
struct Secant {
  Vector move, change;
  double curvature = dot(move, change);
};

struct History {
  std::int64_t iterations = 0;
  Vector last_move, last_gradient;
  std::deque<std::shared_ptr<const Secant>> secants = {};  ///< Oldest first.
  /// The sizes at the first iteration, but at most 1. The tolerances are shares of these.
  double loss_scale = 1, gradient_scale = 1;

  /// The estimate of the inverse Hessian times minus the gradient, by the two-loop recursion.
  Vector direction(const Vector& gradient) const {
    Vector result = scaled(gradient, -1), weights(secants.size());
    for (std::size_t i = secants.size(); i-- > 0;) {
      weights[i] = dot(secants[i]->move, result) / secants[i]->curvature;
      result = plus_scaled(std::move(result), -weights[i], secants[i]->change);
    }
    if (secants.empty()) return result;
    result = scaled(std::move(result), secants.back()->curvature / dot(secants.back()->change, secants.back()->change));
    for (std::size_t i = 0; i < secants.size(); ++i) {
      const double excess = dot(secants[i]->change, result) / secants[i]->curvature;
      result = plus_scaled(std::move(result), weights[i] - excess, secants[i]->move);
    }
    return result;
  }

  void add(Secant secant, std::int64_t most) {
    const double lengths = std::sqrt(dot(secant.move, secant.move)) * std::sqrt(dot(secant.change, secant.change));
    if (lengths > 0 && secant.curvature > least_cosine * lengths)
      secants.push_back(std::make_shared<const Secant>(std::move(secant)));
    if (std::ssize(secants) > most) secants.pop_front();
  }
};

}  // namespace weft::detail::lbfgs
