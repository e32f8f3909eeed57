// One derivative by finite differences, with an estimate of its own error.
//
// A narrow step drowns in rounding, and a wide one in curvature or a kink. So where the first step does not simply
// confirm the gradient, a ladder of steps is tried, and the slope is that of the rung with the least uncertainty.
#pragma once

#include <map>

#include "autodiff/checks/orders.hpp"

namespace weft::detail {

/// What rounding can leave of terms that cancel, if they are up to ten million.
inline constexpr double largest_remnant = 1e-8;

struct Slope {
  double value = 0;
  double uncertainty = 0;         ///< Infinite where f is not finite on both sides.
  double magnitude = 0;           ///< Of the values that moved.
  bool is_only_rounding = false;  ///< Those values are what is left of terms that cancel, so they have no scale.
  double step = 0;                ///< Of the ladder's rung that gave it.
  double variation = 0;           ///< How far the values move over the widest rung, as a slope.
};

/// What the inputs of the function under test are.
enum class Moves : std::uint8_t {
  elements,
  directions,  ///< Each moves a million elements, say, so only a very narrow step crosses none of their kinks.
};

/// Moves one input element. Each position is evaluated once, for all orders.
class Probe {
 public:
  Probe(const Orders& orders, std::size_t input, std::int64_t element, const GradcheckOptions& options, Moves moves);

  /// Of order k. `expected` only ends the search early: a smooth rung that agrees with it does not do so by chance.
  Slope slope(int k, double expected);

 private:
  struct Rung {
    double step, slope;
    double roughness;  ///< As a slope: what is left once a smooth curve is taken away.
    double magnitude;
    bool is_flat;  ///< No value moved at all.
  };

  const Values& at(double offset, int k);
  Rung plain_rung(double step, int k);
  Rung extrapolated_rung(double step, int k);
  static Slope surest_of(const std::vector<Rung>& rungs, bool among_flat);
  Slope surest_with_flat(std::vector<Rung> rungs, int k) const;
  Slope with_hidden_part(Slope seen, int k, double expected);
  double variation(double step, int k);

  const Orders& orders_;
  std::size_t input_;
  std::int64_t element_;
  double tolerance_, first_step_;
  std::vector<double> steps_;  ///< Rising powers of two, so that adding them is exact.
  std::map<double, std::vector<Values>> values_;
};

/// The first step for an element of this value.
double first_step_at(double value, const GradcheckOptions& options);

}  // namespace weft::detail
