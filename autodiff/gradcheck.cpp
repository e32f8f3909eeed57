// Level 0 is f's output, and level k + 1 the gradients of a fixed weighted sum of level k. Moving one input element
// gives finite differences of every level at once, and each is compared with that element's entry in the next level.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <ostream>
#include <sstream>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/gradcheck.hpp>
#include <weft/reduction.hpp>

#include "autodiff/probing.hpp"

namespace weft {
namespace {

using namespace detail;
using Values = std::vector<double>;

constexpr auto op = "gradcheck";
constexpr int max_order = 4;
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double epsilon = std::numeric_limits<double>::epsilon();
// Not 1, or a backward that ignores its cotangent would pass for a function of one output.
constexpr double cotangent_scale = 2;

Values values_of(const Tensors& tensors) {
  eval(tensors);
  Values values;
  for (const Tensor& tensor : tensors) {
    const Values part = tensor.to_vector<double>();
    values.insert(values.end(), part.begin(), part.end());
  }
  return values;
}

/// f and its derivatives, at the given inputs and next to them.
class Levels {
 public:
  Levels(const Function& f, const Tensors& inputs, const GradcheckOptions& options) : f_(f), order_(options.order) {
    for (const Tensor& input : inputs) {
      const bool is_checked = is_floating(type_of(op, input).dtype);
      inputs_.push_back(is_checked ? track(cast(input, DType::f64)) : input);
    }
    if (checked_of(inputs_).empty()) fail(op, "expected at least one floating input, got none");
    eval(inputs_);

    Tensors level = {run_function(op, f_, inputs_)};
    output_shape_ = level[0].shape();
    check_precision(level[0], options);
    const Values output = values_of(level);
    const Tensor scale = track(full({}, cotangent_scale, DType::f64));
    for (int k = 0; k < order_; ++k) {
      add_weights(level, k == 0 ? output : analytic_.back());
      const Tensor total = weighted_sum(level, k);
      if (k == 1) cotangent_slopes_ = values_of({grad(total, {scale})[0] * cotangent_scale, total});
      level = gradients_of(total, inputs_, k == 0 ? scale : Tensor());
      analytic_.push_back(values_of(level));
    }
    centre_ = values_at(inputs_);
    check_output(output, options);
  }

  const Tensors& inputs() const { return inputs_; }
  const Values& weights(int k) const { return weights_[k]; }
  const Values& centre(int k) const { return centre_[k]; }
  /// The gradient of level k's weighted sum, over all checked elements in a row.
  const Values& analytic(int k) const { return analytic_[k]; }
  /// From order 2 on. Level 1 is linear in the cotangent, so these two ways to its slope along it must agree.
  const Values& cotangent_slopes() const { return cotangent_slopes_; }

  /// Every level below the order.
  std::vector<Values> values_at(const Tensors& inputs) const {
    std::vector<Tensors> levels = {{run_function(op, f_, inputs)}};
    if (levels[0][0].shape() != output_shape_) {
      fail(op, "expected the same output shape at every call, got ", output_shape_, " and ", levels[0][0].shape());
    }
    Tensors all = levels[0];
    for (int k = 0; k + 1 < order_; ++k) {
      levels.push_back(gradients_of(weighted_sum(levels[k], k), inputs, Tensor()));
      all.insert(all.end(), levels.back().begin(), levels.back().end());
    }
    eval(all);
    std::vector<Values> values(levels.size());
    std::ranges::transform(levels, values.begin(), values_of);
    return values;
  }

 private:
  static Tensors checked_of(Tensors inputs) {
    std::erase_if(inputs, [](const Tensor& input) { return !is_floating(input.dtype()); });
    return inputs;
  }

  static Tensors gradients_of(const Tensor& total, const Tensors& inputs, const Tensor& scale) {
    if (!holds_value(scale)) return grad(total, checked_of(inputs));
    Tensors gradients = grad(total * scale, checked_of(inputs));
    for (Tensor& gradient : gradients) gradient /= cotangent_scale;
    return gradients;
  }

  // Differences of rounded values are rough everywhere, and would all be taken for kinks.
  static void check_precision(const Tensor& output, const GradcheckOptions& options) {
    if (output.dtype() == DType::f32 && output.is_tracked() &&
        std::numeric_limits<float>::epsilon() > options.step * options.tolerance) {
      fail(op, "expected f to keep its f64 inputs in f64, or a step and a tolerance wide enough for f32, got f32");
    }
  }

  void check_output(const Values& output, const GradcheckOptions& options) const {
    if (!output.empty() && std::ranges::none_of(output, [](double value) { return std::isfinite(value); })) {
      fail(op, "expected f to have a finite value, got ", output[0]);
    }
    for (std::size_t i = 0; i < output.size(); ++i) {
      if (std::abs(output[i] - centre_[0][i]) > options.tolerance * std::max(1.0, std::abs(output[i]))) {
        fail(op, "expected f to give the same values at every call (draw random numbers outside it), got ", output[i],
             " and then ", centre_[0][i]);
      }
    }
  }

  // A value that is not finite has no derivative, and gets no weight.
  void add_weights(const Tensors& level, const Values& values) {
    Values weights = values.size() == 1 ? Values{1} : fixed_weights(std::ssize(values), weights_.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) weights[i] = 0;
    }
    Tensors& tensors = weight_tensors_.emplace_back();
    std::span<const double> rest = weights;
    for (const Tensor& tensor : level) {
      tensors.push_back(from_data(rest.first(tensor.numel()), tensor.shape()));
      rest = rest.subspan(tensor.numel());
    }
    weights_.push_back(std::move(weights));
  }

  Tensor weighted_sum(const Tensors& level, int k) const {
    Tensor total;
    for (std::size_t i = 0; i < level.size(); ++i) {
      const Tensor& weights = weight_tensors_[k][i];
      const Tensor part = sum(where(equal(weights, 0), 0, level[i] * weights));
      total = i == 0 ? part : total + part;
    }
    return total;
  }

  const Function& f_;
  int order_;
  Tensors inputs_;
  Shape output_shape_;
  std::vector<Tensors> weight_tensors_;
  std::vector<Values> weights_, centre_, analytic_;
  Values cotangent_slopes_;
};

/// One input element, and the levels at a step and at half a step to either side, each computed when first needed.
class Probe {
 public:
  Probe(const Levels& levels, std::size_t input, std::int64_t element, double step)
      : levels_(levels), input_(input), element_(element) {
    const double magnitude = std::abs(levels.inputs()[input].data<double>()[element]);
    step_ = std::exp2(std::floor(std::log2(std::max(step, 8 * epsilon * magnitude))));
  }

  double step() const { return step_; }

  const Values& at(int half_steps, int k) {
    std::vector<Values>& values = values_[half_steps + 2];
    if (values.empty()) {
      Tensors inputs = levels_.inputs();
      Values moved = inputs[input_].to_vector<double>();
      moved[element_] += half_steps * step_ / 2;
      inputs[input_] = track(from_data(moved, inputs[input_].shape()));
      values = levels_.values_at(inputs);
    }
    return values[k];
  }

 private:
  const Levels& levels_;
  std::size_t input_;
  std::int64_t element_;
  double step_;
  std::array<std::vector<Values>, 5> values_;
};

struct Finding {
  double analytic, numeric, error;
};

Finding finding_of(double analytic, double numeric, double least_scale) {
  const double error = std::abs(analytic - numeric) / std::max({least_scale, std::abs(analytic), std::abs(numeric)});
  return {analytic, numeric, std::isnan(error) ? infinity : error};
}

/// Compares one derivative of level k. Gives nothing at a kink.
std::optional<Finding> examine(const Levels& levels, Probe& probe, int k, double analytic, double tolerance) {
  const Values &weights = levels.weights(k), &centre = levels.centre(k);
  if (!std::isfinite(analytic) && std::ranges::count(weights, 0.0) > 0) return std::nullopt;
  const Values &low = probe.at(-2, k), &high = probe.at(2, k);
  const double step = probe.step();

  // Differences are taken before the sum, so that values which did not move add no rounding error.
  double slope = 0, bend = 0, rounding = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0 || (low[i] == centre[i] && high[i] == centre[i])) continue;
    slope += weights[i] * (high[i] - low[i]) / (2 * step);
    bend += std::abs(weights[i] * ((high[i] - centre[i]) - (centre[i] - low[i]))) / step;
    rounding += std::abs(weights[i] * centre[i]) * 16 * epsilon / step;
  }
  if (!std::isfinite(bend)) return std::nullopt;
  const double least_scale = std::max(1.0, rounding / tolerance);
  const double allowance = tolerance * std::max(least_scale, std::abs(slope));
  const Finding coarse = finding_of(analytic, slope, least_scale);
  if (coarse.error <= tolerance && bend <= allowance) return coarse;

  // Wrong, sharply curved or kinked. The slopes of four half steps tell which: where f is smooth, their two second
  // differences are equal, and small beside the slopes themselves.
  const Values &near_low = probe.at(-1, k), &near_high = probe.at(1, k);
  double near_slope = 0, roughness = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    const std::array rises = {near_low[i] - low[i], centre[i] - near_low[i], near_high[i] - centre[i],
                              high[i] - near_high[i]};
    const double left = rises[0] - 2 * rises[1] + rises[2], right = rises[1] - 2 * rises[2] + rises[3];
    const bool jumps = std::abs(left) > 0.1 * std::max({std::abs(rises[0]), std::abs(rises[3]), step});
    roughness += std::abs(weights[i]) * (std::abs(left - right) + (jumps ? std::abs(left) : 0)) / (step / 2);
    near_slope += weights[i] * (near_high[i] - near_low[i]) / step;
  }
  if (!(roughness <= allowance)) return std::nullopt;
  // Richardson's extrapolation takes out the error that curvature leaves.
  return finding_of(analytic, (4 * near_slope - slope) / 3, least_scale);
}

void check_options(const GradcheckOptions& options) {
  if (options.order < 1 || options.order > max_order) {
    fail(op, "expected an order from 1 to ", max_order, ", got ", options.order);
  }
  if (!std::isnormal(options.step) || options.step < 0) fail(op, "expected a finite step above 0, got ", options.step);
  if (!std::isnormal(options.tolerance) || options.tolerance < 0) {
    fail(op, "expected a finite tolerance above 0, got ", options.tolerance);
  }
}

}  // namespace

GradcheckReport gradcheck(const Function& f, const Tensors& inputs, const GradcheckOptions& options) {
  check_options(options);
  const Levels levels(f, inputs, options);
  GradcheckReport report = {};
  const auto keep_if_worst = [&](const Finding& finding, std::int64_t input, std::int64_t element) {
    if (report.checked > 0 && finding.error <= report.worst_error) return;
    report.worst_error = finding.error;
    report.input = input;
    report.element = element;
    report.analytic = finding.analytic;
    report.numeric = finding.numeric;
  };

  std::size_t position = 0;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const Tensor& x = levels.inputs()[input];
    if (!is_floating(x.dtype())) continue;
    for (std::int64_t element = 0; element < x.numel(); ++element, ++position) {
      int k = 0;
      if (std::isfinite(x.data<double>()[element])) {
        Probe probe(levels, input, element, options.step);
        for (; k < options.order; ++k) {
          const auto finding = examine(levels, probe, k, levels.analytic(k)[position], options.tolerance);
          if (!finding) break;
          keep_if_worst(*finding, static_cast<std::int64_t>(input), element);
          ++report.checked;
        }
      }
      // Where one derivative is missing, so is every higher one.
      report.kinks += options.order - k;
    }
  }

  if (const Values& slopes = levels.cotangent_slopes(); !slopes.empty() && std::isfinite(slopes[0])) {
    const Finding finding = finding_of(slopes[0], slopes[1], 1);
    if (finding.error > options.tolerance) keep_if_worst(finding, -1, 0);
  }
  report.ok = report.worst_error <= options.tolerance;
  return report;
}

std::ostream& operator<<(std::ostream& out, const GradcheckReport& report) {
  std::ostringstream text;
  text << "gradcheck " << (report.ok ? "ok" : "FAILED") << ": " << report.checked << " checked, " << report.kinks
       << " at kinks";
  if (report.checked > 0 || !report.ok) {
    text.precision(3);
    text << "; worst error " << report.worst_error;
    if (report.input < 0) {
      text << " along the cotangent";
    } else {
      text << " at input " << report.input << ", element " << report.element;
    }
    text.precision(10);
    text << ": analytic " << report.analytic << ", numeric " << report.numeric;
  }
  return out << text.str();
}

}  // namespace weft
