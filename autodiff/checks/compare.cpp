#include <algorithm>
#include <chrono>
#include <iomanip>
#include <ostream>
#include <sstream>

#include <weft/autodiff.hpp>
#include <weft/compare.hpp>
#include <weft/elementwise.hpp>
#include <weft/profile.hpp>

#include "autodiff/checks/probing.hpp"
#include "autodiff/checks/verdict.hpp"
#include "core/graph/evaluation.hpp"

namespace weft {
namespace {

using namespace detail;

constexpr auto compare_op = "compare";

double median(std::vector<double> samples) {
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

/// One of the two functions, on its backend.
class Contender {
 public:
  Contender(const Function& f, const Tensors& inputs, std::optional<Backend> backend, bool backward)
      : f_(f), backend_(backend.value_or(current_backend())), backward_(backward) {
    for (const Tensor& input : inputs) {
      // A function may differentiate its inputs itself, so they are tracked with or without `backward`.
      inputs_.push_back(is_floating(input.dtype()) ? track(input) : input);
      if (inputs_.back().is_tracked()) leaves_.push_back(inputs_.back());
    }
    const BackendScope scope(backend_);
    const Tensor output = run_function(compare_op, f_, inputs_);
    shape_ = output.shape();
    if (backward_) cotangent_ = fixed_cotangent(output, 0);
  }

  const Shape& shape() const { return shape_; }

  /// Builds the plans and fills the caches, then counts.
  Outcome run_counted() {
    run(false);
    run(backward_);
    reset_peak_bytes();
    const Stats before = stats();
    const Tensors results = run(backward_);
    const Stats after = stats();
    kernels_ = after.kernels - before.kernels;
    peak_bytes_ = after.peak_bytes - before.live_bytes;
    Outcome outcome = {{results[0]}, Tensors(backward_ ? inputs_.size() : 0)};
    auto next = results.begin() + 1;
    for (std::size_t i = 0; i < outcome.gradients.size(); ++i) {
      if (inputs_[i].is_tracked()) outcome.gradients[i] = *next++;
    }
    return outcome;
  }

  void run_timed() {
    forward_ms_.push_back(milliseconds(false));
    if (backward_) backward_ms_.push_back(milliseconds(true));
  }

  Comparison::Side side() const { return {median(forward_ms_), median(backward_ms_), kernels_, peak_bytes_}; }

 private:
  Tensors run(bool with_gradients) const {
    const BackendScope scope(backend_);
    const Tensor output = run_function(compare_op, f_, inputs_);
    Tensors results = with_gradients ? vjp(cast(output, cotangent_.dtype()), leaves_, cotangent_) : Tensors{};
    results.insert(results.begin(), output);
    eval(results);
    return results;
  }

  double milliseconds(bool with_gradients) const {
    const auto start = std::chrono::steady_clock::now();
    run(with_gradients);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  const Function& f_;
  Backend backend_;
  bool backward_;
  Tensors inputs_, leaves_;
  Shape shape_;
  Tensor cotangent_;
  std::vector<double> forward_ms_, backward_ms_;
  std::int64_t kernels_ = 0, peak_bytes_ = 0;
};

}  // namespace

Comparison compare(const Function& first, const Function& second, const Tensors& inputs,
                   const CompareOptions& options) {
  if (options.repeats < 1) fail(compare_op, "expected at least 1 repeat, got {}", options.repeats);
  for (const Tensor& input : inputs) node_of(compare_op, input);
  check_tolerance(compare_op, options.tolerance);
  const FindNanScope nan_is_compared_too(false);
  const NoGradScope taping(!options.backward && is_tape_off);
  eval(inputs);
  Contender a(first, inputs, options.first_backend, options.backward);
  Contender b(second, inputs, options.second_backend, options.backward);
  if (a.shape() != b.shape()) fail(compare_op, "expected outputs of one shape, got {} and {}", a.shape(), b.shape());

  Comparison comparison = {};
  {
    const Outcome outcome_a = a.run_counted(), outcome_b = b.run_counted();
    std::optional<Outcome> exact;
    for (const Function* f : {&first, &second}) {
      if (exact || !options.against_f64) break;
      exact = exact_outcome_of([&](const Tensors& wide) { return Tensors{run_function(compare_op, *f, wide)}; }, inputs,
                               options.backward);
    }
    comparison.results = judged(outcome_a, outcome_b, exact, options.tolerance);
  }
  // Taking turns spreads a slow spell of the machine over both.
  for (int i = 0; i < options.repeats; ++i) {
    a.run_timed();
    b.run_timed();
  }
  comparison.first = a.side();
  comparison.second = b.side();
  return comparison;
}

Comparison::operator bool() const { return first_mismatch(results) == nullptr; }

std::ostream& operator<<(std::ostream& out, const Comparison& comparison) {
  std::ostringstream table;
  const auto row = [&](const std::string& label, const auto&... cells) {
    table << std::left << std::setw(26) << label << std::right;
    ((table << std::setw(13) << cells), ...) << '\n';
  };
  const Comparison::Side &a = comparison.first, &b = comparison.second;
  table << std::fixed << std::setprecision(3);
  row("", "first", "second");
  row("forward (ms)", a.forward_ms, b.forward_ms);
  if (comparison.results.size() > 1) row("with backward (ms)", a.backward_ms, b.backward_ms);
  row("kernels", a.kernels, b.kernels);
  row("peak bytes", a.peak_bytes, b.peak_bytes);
  table << std::defaultfloat;
  for (const Comparison::Result& result : comparison.results)
    row("difference in " + result.name, result.closeness.largest_error);
  for (const Comparison::Result& result : comparison.results) {
    if (result.first_error && result.second_error)
      row(result.name + " against f64", *result.first_error, *result.second_error);
  }
  if (comparison) table << "they agree\n";
  for (const Comparison::Result& result : comparison.results) {
    if (!result.closeness) table << "they DISAGREE: " << mismatch_text(result, "first", "second") << '\n';
  }
  return out << table.str();
}

}  // namespace weft
