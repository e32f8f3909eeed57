// gradcheck's verdict. A derivative whose finite difference is sharp is judged where it stands. The others are looked
// at again with their elements moved a little up, and then down: if they are sharp there, they were at a kink. If they
// are still blurred, f is noisy, and they are judged within that noise, or the check says that it cannot.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include <weft/creation.hpp>
#include <weft/gradcheck.hpp>

#include "autodiff/checks/differences.hpp"
#include "autodiff/checks/directions.hpp"
#include "autodiff/checks/probing.hpp"

namespace weft {
namespace {

using namespace detail;

/// How many times its uncertainty a finite difference may be off.
constexpr double margin = 4;
/// The largest uncertainty, beside a gradient, at which an error of 1% in that still shows.
constexpr double coarsest_resolution = 1e-3;
/// How far off a kink to go, in first steps.
constexpr double nearby_steps = 256;

/// The slope of the weighted sum of order `order` for one input element.
struct Derivative {
  std::size_t input;
  std::int64_t element;
  std::size_t position;  ///< Among all floating elements.
  int order;
};

struct Reading {
  double analytic;
  Slope numeric;
  double input_scale;  ///< The largest derivative of this order for any element of the input.

  double size() const { return std::max(std::isfinite(analytic) ? std::abs(analytic) : 0, std::abs(numeric.value)); }
  bool exists() const { return std::isfinite(numeric.uncertainty); }
  bool resolves(double share) const { return numeric.uncertainty <= share * std::max(size(), input_scale); }
  /// A gradient of 0, or nearly, has no scale of its own to be resolved against. It gets that of the slopes around it,
  /// or else that of f's values, unless a large constant in those could hide an ordinary slope.
  bool is_negligible() const {
    if (numeric.is_only_rounding) return true;
    if (size() + numeric.uncertainty <= 1e-4 * numeric.variation && numeric.uncertainty <= 1e-6 * numeric.variation)
      return true;
    if (numeric.uncertainty > std::min(1e-11 * numeric.magnitude, 1e-4)) return false;
    return std::abs(numeric.value) > margin * numeric.uncertainty ||
           std::abs(analytic) <= std::min(1e-14 * numeric.magnitude, largest_remnant);
  }
};

/// Takes readings at one set of inputs, an element at a time.
class Point {
 public:
  Point(const Function& f, const Tensors& inputs, const GradcheckOptions& options, Moves moves)
      : orders(f, inputs, options), options_(options), moves_(moves) {
    std::size_t position = 0;
    for (const Tensor& input : orders.inputs()) {
      const std::size_t count = is_floating(input.dtype()) ? input.numel() : 0;
      Values& scales = scales_.emplace_back(options.order);
      for (int k = 0; k < options.order; ++k) {
        for (const double slope : std::span(orders.analytic(k)).subspan(position, count))
          scales[k] = std::max(scales[k], std::isfinite(slope) ? std::abs(slope) : 0);
      }
      position += count;
    }
  }

  Reading read(const Derivative& at) {
    const double analytic = orders.analytic(at.order)[at.position], scale = scales_[at.input][at.order];
    if (!probe_ || probed_ != at.position) probe_.emplace(orders, at.input, at.element, options_, moves_);
    probed_ = at.position;
    Slope numeric = probe_->slope(at.order, analytic);
    // Terms as large as the input's largest derivative may have cancelled in this one.
    numeric.uncertainty = std::max(numeric.uncertainty, std::numeric_limits<double>::epsilon() * scale);
    return {analytic, numeric, scale};
  }

  const Orders orders;

 private:
  const GradcheckOptions& options_;
  Moves moves_;
  std::vector<Values> scales_;
  std::optional<Probe> probe_;
  std::size_t probed_ = 0;
};

/// A derivative that was not sharp at the inputs.
struct Doubt {
  Derivative derivative;
  std::optional<Reading> at_inputs;  ///< None if a lower derivative was in doubt.
  std::vector<Reading> nearby = {};
};

class Check {
 public:
  Check(const Function& f, const Tensors& inputs, const GradcheckOptions& options, Moves moves)
      : f_(f), options_(options), moves_(moves), given_(f, inputs, options, moves) {}

  GradcheckReport run() {
    std::vector<Doubt> doubts = judge_at_inputs();
    read_nearby(doubts);
    // Moved together, elements at opposite edges of f's domain leave it either way.
    for (Doubt& doubt : doubts) {
      if (doubt.nearby.empty()) read_nearby({&doubt, 1});
    }
    for (Doubt& doubt : doubts) {
      drop_unlucky(doubt.nearby);
      settle(doubt);
    }
    judge_cotangent();
    if (report_.checked + report_.checked_nearby == 0 && report_.obstacle.empty()) {
      report_.obstacle = report_.kinks == 0 ? "the floating inputs have no elements; pass some"
                                            : "f has no finite slope at or near these inputs; choose others";
    }
    report_.ok = report_.obstacle.empty() && report_.worst_error <= options_.tolerance;
    return report_;
  }

 private:
  bool is_sharp(const Reading& reading) const { return reading.resolves(options_.tolerance); }

  std::vector<Doubt> judge_at_inputs() {
    std::vector<Doubt> doubts;
    std::size_t position = 0;
    for (std::size_t input = 0; input < given_.orders.inputs().size(); ++input) {
      const Tensor& x = given_.orders.inputs()[input];
      for (std::int64_t element = 0; is_floating(x.dtype()) && element < x.numel(); ++element, ++position) {
        if (!std::isfinite(x.data<double>()[element])) {
          report_.kinks += options_.order;
          continue;
        }
        bool is_in_doubt = false;
        for (Derivative at = {input, element, position, 0}; at.order < options_.order; ++at.order) {
          const std::optional<Reading> reading = is_in_doubt ? std::nullopt : std::optional(given_.read(at));
          is_in_doubt = !reading || !is_sharp(*reading);
          if (is_in_doubt) {
            doubts.push_back({at, reading});
          } else {
            judge(*reading, at);
            ++report_.checked;
          }
        }
      }
    }
    return doubts;
  }

  // Each element goes its own distance, so that ties are broken.
  Tensors moved(std::span<const Doubt> doubts, double direction) const {
    Tensors inputs = given_.orders.inputs();
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      if (!is_floating(inputs[input].dtype())) continue;
      const std::span<const double> from = given_.orders.inputs()[input].data<double>();
      Values to(from.begin(), from.end());
      for (const Doubt& doubt : doubts) {
        const Derivative& at = doubt.derivative;
        if (at.input != input) continue;
        const double distance =
            std::min(nearby_steps * first_step_at(from[at.element], options_),
                     std::max(8 * options_.step, 0x1p-8 * std::max(1.0, std::abs(from[at.element]))));
        to[at.element] = from[at.element] + direction * distance * (0.5 + random_uniform<double>(1, at.position));
      }
      inputs[input] = from_data(to, inputs[input].shape());
    }
    return inputs;
  }

  void read_nearby(std::span<Doubt> doubts) const {
    if (doubts.empty()) return;
    for (const double direction : {1, -1}) {
      try {
        Point point(f_, moved(doubts, direction), options_, moves_);
        for (Doubt& doubt : doubts) {
          if (const Reading reading = point.read(doubt.derivative); reading.exists()) doubt.nearby.push_back(reading);
        }
      } catch (const Error&) {
        continue;  // f is not defined on this side.
      }
    }
  }

  // Noise is alike on both sides. A reading that is far worse than its sharp twin has met another kink.
  void drop_unlucky(std::vector<Reading>& nearby) const {
    if (nearby.size() < 2) return;
    if (nearby[0].numeric.uncertainty > nearby[1].numeric.uncertainty) std::swap(nearby[0], nearby[1]);
    if (is_sharp(nearby[0]) && nearby[1].numeric.uncertainty > 1e4 * nearby[0].numeric.uncertainty &&
        !is_sharp(nearby[1]))
      nearby.pop_back();
  }

  void settle(const Doubt& doubt) {
    const Derivative& at = doubt.derivative;
    const Reading given = doubt.at_inputs ? *doubt.at_inputs : given_.read(at);
    if (doubt.nearby.empty()) {
      ++report_.kinks;
      kinked_ = at.position;
      return;
    }
    const auto by_uncertainty = [](const Reading& reading) { return reading.numeric.uncertainty; };
    const double noise = by_uncertainty(std::ranges::max(doubt.nearby, {}, by_uncertainty));
    const double size = std::ranges::max(doubt.nearby, {}, &Reading::size).size();
    // Where one derivative is missing, so is every higher one.
    const bool is_kink =
        kinked_ == at.position ||
        by_uncertainty(given) > std::max({options_.tolerance * size, 64 * noise, 1e-12 * given.numeric.magnitude});
    std::vector<Reading> readings = doubt.nearby;
    if (!is_kink) readings.push_back(given);
    bool is_judged = false;
    for (Reading reading : readings) {
      // Noise is as large here as there, and one reading can be low by chance.
      if (!is_kink) reading.numeric.uncertainty = std::max(reading.numeric.uncertainty, noise);
      const bool is_resolved =
          reading.resolves(std::max(options_.tolerance, coarsest_resolution)) || reading.is_negligible();
      if (is_resolved) judge(reading, at);
      is_judged |= is_resolved;
    }
    if (is_kink) kinked_ = at.position;
    report_.kinks += is_kink ? 1 : 0;
    (is_kink ? report_.checked_nearby : report_.checked) += is_judged ? 1 : 0;
    if (is_judged || !report_.obstacle.empty()) return;
    report_.obstacle = fmt::format(
        "f is too rough or too noisy to judge input {}, {} {}: its slope is {:.3g}, give or take {:.3g}; keep f "
        "in f64 throughout, and take large constants out of it",
        at.input, moves_ == Moves::elements ? "element" : "direction", at.element, doubt.nearby[0].numeric.value,
        noise);
  }

  void judge(const Reading& reading, const Derivative& at) {
    has_slope_ |= at.order == 0 && std::abs(reading.numeric.value) > margin * reading.numeric.uncertainty;
    has_remnants_ |= reading.numeric.is_only_rounding;
    // Where f's own terms cancel, those of one derivative may do so exactly and those of the next not quite.
    if (at.order > 0 && has_remnants_ && reading.numeric.value == 0 && reading.size() <= largest_remnant) return;
    note(reading.analytic, reading.numeric.value,
         reading.size() + margin * reading.numeric.uncertainty / options_.tolerance,
         static_cast<std::int64_t>(at.input), at.element);
  }

  void judge_cotangent() {
    const auto [analytic, linear, scale] = given_.orders.cotangent_slopes();
    const double size = std::max(scale, std::abs(analytic));
    if (has_slope_ && std::isfinite(analytic) && std::abs(analytic - linear) > options_.tolerance * size)
      note(analytic, linear, size, -1, 0);
  }

  void note(double analytic, double numeric, double scale, std::int64_t input, std::int64_t element) {
    double error = analytic == numeric ? 0 : std::abs(analytic - numeric) / scale;
    if (std::isnan(error)) error = std::numeric_limits<double>::infinity();
    if (std::exchange(has_noted_, true) && error <= report_.worst_error) return;
    report_.worst_error = error;
    report_.input = input;
    report_.element = element;
    report_.analytic = analytic;
    report_.numeric = numeric;
  }

  const Function& f_;
  const GradcheckOptions& options_;
  Moves moves_;
  Point given_;
  GradcheckReport report_ = {};
  bool has_noted_ = false;
  bool has_slope_ = false;             ///< Whether any first derivative is more than rounding.
  bool has_remnants_ = false;          ///< Whether any slope is_only_rounding.
  std::optional<std::size_t> kinked_;  ///< The position of the last element found at a kink.
};

}  // namespace

GradcheckReport detail::check_each_element(const Function& f, const Tensors& inputs, const GradcheckOptions& options,
                                           Moves moves) {
  return Check(f, inputs, options, moves).run();
}

}  // namespace weft
