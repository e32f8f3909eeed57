#include "autodiff/checks/differences.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/error.hpp>

namespace weft::detail {
namespace {

constexpr double epsilon = std::numeric_limits<double>::epsilon();
constexpr double unbounded = std::numeric_limits<double>::infinity();
/// Wide rungs that agree on a slope this well have found one.
constexpr double staircase_resolution = 0.05;

double power_of_two_below(double value) { return std::exp2(std::floor(std::log2(value))); }

}  // namespace

double first_step_at(double value, const GradcheckOptions& options) {
  return power_of_two_below(std::max(options.step, 1024 * epsilon * std::abs(value)));
}

Probe::Probe(const Orders& orders, std::size_t input, std::int64_t element, const GradcheckOptions& options,
             Moves moves)
    : orders_(orders), input_(input), element_(element), tolerance_(options.tolerance) {
  const double size = std::abs(orders.inputs()[input].data<double>()[element]);
  first_step_ = first_step_at(size, options);
  steps_ = {first_step_ / 64, first_step_, 0x1p-14, 0x1p-8, 0x1p-4};
  if (moves == Moves::directions) {
    for (const double share : {0x1p-3, 0x1p-9, 0x1p-12, 0x1p-15}) steps_.push_back(first_step_ * share);
  }
  // A function of a very small or very large input may vary on that input's scale.
  if (std::isnormal(size * 0x1p-24) && (size < 0x1p-8 || size > 0x1p4)) {
    for (const double share : {0x1p-20, 0x1p-14, 0x1p-8}) steps_.push_back(power_of_two_below(size) * share);
  }
  std::erase_if(steps_, [&](double step) { return step < 4 * epsilon * size; });
  std::ranges::sort(steps_);
  steps_.erase(std::ranges::unique(steps_).begin(), steps_.end());
}

const Values& Probe::at(double offset, int k) {
  std::vector<Values>& values = values_[offset];
  if (!values.empty()) return values[k];
  Tensors inputs = orders_.inputs();
  Values moved = inputs[input_].to_vector<double>();
  moved[element_] += offset;
  inputs[input_] = track(from_data(moved, inputs[input_].shape()));
  try {
    values = orders_.values_at(inputs);
  } catch (const Error&) {
    // Only the step that the user chose has to stay where f is defined.
    if (std::abs(offset) <= first_step_) throw;
    for (int order = 0; order < orders_.order(); ++order) values.emplace_back(orders_.centre(order).size(), unbounded);
  }
  return values[k];
}

// Differences are taken before the weighted sum, so that values which did not move add no rounding error.
Probe::Rung Probe::plain_rung(double step, int k) {
  const Values &weights = orders_.weights(k), &centre = orders_.centre(k), &low = at(-step, k), &high = at(step, k);
  Rung rung = {step, 0, 0, 0, true};
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0 || (low[i] == centre[i] && high[i] == centre[i])) continue;
    rung.slope += weights[i] * (high[i] - low[i]) / (2 * step);
    rung.roughness += std::abs(weights[i] * ((high[i] - centre[i]) - (centre[i] - low[i]))) / step;
    rung.magnitude += std::abs(weights[i] * centre[i]);
    rung.is_flat = false;
  }
  return rung;
}

// With half steps too. Richardson's extrapolation takes out the error that curvature leaves, and the fourth difference
// shows whatever is not smooth.
Probe::Rung Probe::extrapolated_rung(double step, int k) {
  const Rung far = plain_rung(step, k), near = plain_rung(step / 2, k);
  Rung rung = {step, (4 * near.slope - far.slope) / 3, 0, far.magnitude, far.is_flat && near.is_flat};
  const Values &weights = orders_.weights(k), &centre = orders_.centre(k);
  const Values &low = at(-step, k), &high = at(step, k), &near_low = at(-step / 2, k), &near_high = at(step / 2, k);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    const auto bend = [&](double before, double after) { return (after - centre[i]) - (centre[i] - before); };
    rung.roughness += std::abs(weights[i] * (bend(low[i], high[i]) - 4 * bend(near_low[i], near_high[i]))) / (step / 2);
  }
  return rung;
}

// A rung is no surer than its roughness, its rounding, the noise that narrower rungs have seen, or its distance from
// the rung that agrees with it best. One rung alone can look smooth by chance.
Slope Probe::surest_of(const std::vector<Rung>& rungs, bool among_flat) {
  Slope surest = {0, unbounded, 0};
  double noise = 0;
  for (const Rung& rung : rungs) {
    if (rung.is_flat && !among_flat) continue;
    noise = std::max({noise, rung.roughness * rung.step, 2 * epsilon * rung.magnitude});
    double distance = unbounded;
    for (const Rung& other : rungs) {
      if (&other != &rung && (among_flat || !other.is_flat))
        distance = std::min(distance, std::abs(other.slope - rung.slope));
    }
    const double uncertainty = std::max(noise / rung.step, distance);
    if (uncertainty < surest.uncertainty) surest = {rung.slope, uncertainty, rung.magnitude, false, rung.step};
  }
  return surest;
}

Slope Probe::surest_with_flat(std::vector<Rung> rungs, int k) const {
  const auto movement_of = [](const Rung& rung) { return std::max(std::abs(rung.slope), rung.roughness) * rung.step; };
  double magnitude = 0, movement = 0;
  int growing_rungs = 0;
  for (const Rung& rung : rungs) {
    magnitude = std::max(magnitude, rung.magnitude);
    growing_rungs += &rung != rungs.data() && movement_of(rung) > 8 * movement ? 1 : 0;
    movement = std::max(movement, movement_of(rung));
  }
  // Rounding is as large on any rung. What a kink moves grows with the step, however small the function is.
  if (movement > 0 && movement <= largest_remnant && magnitude <= 4 * movement && growing_rungs < 2)
    return {0, movement / rungs.back().step, magnitude, true};
  // A flat rung hides whatever is less than the rounding of the values that could have moved.
  if (std::ranges::all_of(rungs, &Rung::is_flat)) {
    for (std::size_t i = 0; i < orders_.weights(k).size(); ++i) {
      if (orders_.weights(k)[i] != 0) magnitude = std::max(magnitude, std::abs(orders_.centre(k)[i]));
    }
  }
  for (Rung& rung : rungs) rung.magnitude = rung.is_flat ? magnitude : rung.magnitude;
  return surest_of(rungs, true);
}

// The 1 in a saturated softmax moves as much as its neighbour of 1e-20, and rounding hides that. So the gradient is
// taken at its word for values that stood still, as far as their rounding could hide what it says. Terms of their
// size may also have cancelled in it.
Slope Probe::with_hidden_part(Slope seen, int k, double expected) {
  Values weights = orders_.weights(k);
  const Values &centre = orders_.centre(k), &low = at(-seen.step, k), &high = at(seen.step, k);
  double rounding = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (low[i] != centre[i] || high[i] != centre[i]) weights[i] = 0;
    if (weights[i] != 0) rounding += epsilon * std::abs(weights[i] * centre[i]);
  }
  if (!(std::abs(expected - seen.value) < rounding / seen.step)) return seen;
  const double claimed = orders_.analytic_with(weights, k, input_, element_);
  if (std::abs(claimed) <= rounding / seen.step) seen.value += claimed;
  // With room for a scale inside f. The slopes for a huge input are small in proportion.
  const double size = std::abs(orders_.inputs()[input_].data<double>()[element_]);
  seen.uncertainty = std::max(seen.uncertainty, 8 * rounding / std::max(1.0, size / 1024));
  seen.magnitude += rounding / epsilon;
  return seen;
}

double Probe::variation(double step, int k) {
  const Values &weights = orders_.weights(k), &centre = orders_.centre(k), &low = at(-step, k), &high = at(step, k);
  double total = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] != 0)
      total += std::abs(weights[i]) * std::max(std::abs(low[i] - centre[i]), std::abs(high[i] - centre[i]));
  }
  return total / step;
}

Slope Probe::slope(int k, double expected) {
  const auto confirms = [&](const Rung& rung) {
    const double allowed = tolerance_ * std::abs(rung.slope);
    return allowed > 0 && std::isfinite(allowed) && std::abs(expected - rung.slope) <= allowed &&
           rung.roughness <= allowed;
  };
  const Rung first = plain_rung(first_step_, k);
  if (confirms(first)) return {first.slope, 0, first.magnitude};
  if (first.is_flat && expected == 0 && plain_rung(steps_.back(), k).is_flat) {
    // Such an element may reach only values that are not finite, and those show nothing.
    return {0, orders_.has_holes(k) ? unbounded : 0, 0};
  }
  if (const Rung better = extrapolated_rung(first_step_, k); confirms(better))
    return {better.slope, 0, better.magnitude};

  std::vector<Rung> rungs;
  for (const double step : steps_) {
    const Rung rung = extrapolated_rung(step, k);
    if (confirms(rung)) return {rung.slope, 0, rung.magnitude};
    if (std::isfinite(rung.slope) && std::isfinite(rung.roughness)) rungs.push_back(rung);
  }
  // Rounding makes a staircase of a slope. Its flat treads count only if the wider rungs find no such slope.
  const Slope moving = surest_of(rungs, false);
  Slope found = moving.uncertainty > staircase_resolution * std::abs(moving.value)
                    ? surest_with_flat(rungs, k)
                    : with_hidden_part(moving, k, expected);
  if (!rungs.empty()) found.variation = variation(rungs.back().step, k);
  return found;
}

}  // namespace weft::detail
