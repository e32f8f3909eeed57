// cumsum, cumprod and their gradients. A task takes neighbouring lines, and keeps their totals in f64 or i64.
#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/sequences/unbounded.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "core/graph/dtype.hpp"
#include "ops/sequences/definitions.hpp"

namespace weft::cpu {
namespace {

constexpr std::int64_t most_lines = 256;
constexpr Cycles step_cycles = 4;

/// Element i of line j is at first + i * stride + j.
struct Lines {
  std::int64_t first, count, length, stride;
};

/// Calls visit(total, offset) along each line, from `start`. Returns whether every line's last total `passes`.
template <class Total, class Visit, class Test = bool (*)(const Total&)>
bool sweep(
    const Lines& lines, Total start, bool is_backwards, const Visit& visit,
    const Test& passes = [](const Total&) { return true; }) {
  const std::int64_t stride = is_backwards ? -lines.stride : lines.stride;
  std::int64_t at = is_backwards ? lines.first + (lines.length - 1) * lines.stride : lines.first;
  if (lines.count == 1) {
    for (std::int64_t i = 0; i < lines.length; ++i, at += stride) visit(start, at);
    return passes(start);
  }
  std::array<Total, most_lines> totals;
  std::fill_n(totals.begin(), lines.count, start);
  for (std::int64_t i = 0; i < lines.length; ++i, at += stride) {
    for (std::int64_t j = 0; j < lines.count; ++j) visit(totals[j], at + j);
  }
  return std::all_of(totals.begin(), totals.begin() + lines.count, passes);
}

template <class T>
void accumulate_lines(const Lines& lines, bool multiplies, bool is_backwards, const T* x, T* out) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  if (!multiplies) {
    sweep(lines, Total{0}, is_backwards,
          [=](Total& total, std::int64_t at) { out[at] = static_cast<T>(total += x[at]); });
    return;
  }
  // A product that overflows or vanishes stays so, which shows at the end of its line.
  const bool is_right = sweep(
      lines, Total{1}, false, [=](Total& total, std::int64_t at) { out[at] = static_cast<T>(total *= x[at]); },
      [](Total total) { return std::isnormal(total); });
  if constexpr (std::is_floating_point_v<T>) {
    if (is_right) return;
    sweep(lines, Unbounded{1}, false,
          [=](Unbounded& total, std::int64_t at) { out[at] = static_cast<T>(total = total * x[at]); });
  }
}

// The gradient for x[i] is the product before it, times s[i] = cotangent[i] + x[i + 1] s[i + 1]. As in the chain rule's
// own products, a zero masks what it multiplies. The products wait in `out`, so they must be within the range of a T.
template <class T>
bool pull_back_products(const Lines& lines, const T* x, const T* cotangent, T* out) {
  int abnormal = 0;
  sweep(lines, 1.0, false, [=, &abnormal](double& before, std::int64_t at) {
    const T kept = out[at] = static_cast<T>(before);
    abnormal |= static_cast<int>(!std::isnormal(kept));
    before *= x[at];
  });
  if (abnormal != 0) return false;
  sweep(lines, 0.0, true, [=](double& carried, std::int64_t at) {
    const double s = cotangent[at] + carried;
    out[at] = static_cast<T>(s * out[at]);
    carried = s == 0 ? 0 : s * x[at];
  });
  return true;
}

/// The same for any products.
template <class T>
void pull_back_unbounded(const Lines& lines, const T* x, const T* cotangent, T* out, int* exponents) {
  sweep(lines, Unbounded{1}, false, [=](Unbounded& before, std::int64_t at) {
    out[at] = static_cast<T>(before.scaled);
    exponents[at] = before.exponent;
    before = before * x[at];
  });
  sweep(lines, Unbounded{0}, true, [=](Unbounded& carried, std::int64_t at) {
    const Unbounded s = carried + cotangent[at];
    out[at] = s.scaled == 0 ? 0 : static_cast<T>(Unbounded{s.scaled * out[at], s.exponent + exponents[at]});
    carried = s.scaled == 0 ? Unbounded{0} : s * x[at];
  });
}

template <class T>
plan::Launch prepare_cumulative_of(const plan::NativeRequest& request) {
  const bool multiplies = static_cast<const detail::Cumulative&>(*request.definition).multiplies;
  return {[shape = request.result.shape, multiplies,
           is_gradient = !request.wrt.empty()](const plan::Bindings& bindings) {
    const std::int64_t length = shape[1], inner = shape[2], blocks = detail::divide_up(inner, most_lines);
    const T* last = bindings.inputs.back()->as<T>();
    T* out = bindings.outputs[0]->as<T>();
    plan::Buffer exponents(is_gradient && multiplies ? detail::numel(shape) * std::int64_t{sizeof(int)} : 0);
    parallel_for(shape[0] * blocks, cycles_of(length * std::min(inner, most_lines), step_cycles), [&](Interval items) {
      for (std::int64_t item = items.first; item < items.last; ++item) {
        const std::int64_t column = item % blocks * most_lines;
        const Lines lines = {item / blocks * length * inner + column, std::min(inner - column, most_lines), length,
                             inner};
        if constexpr (std::is_floating_point_v<T>) {
          if (is_gradient && multiplies) {
            const T* x = bindings.inputs[0]->as<T>();
            if (!pull_back_products(lines, x, last, out)) pull_back_unbounded(lines, x, last, out, exponents.as<int>());
            continue;
          }
        }
        accumulate_lines(lines, multiplies, is_gradient, last, out);
      }
    });
  }};
}

}  // namespace

plan::Launch prepare_cumulative(const plan::NativeRequest& request) {
  if (!detail::is_floating(request.result.dtype)) return prepare_cumulative_of<std::int64_t>(request);
  return detail::visit_floating(request.result.dtype, [&]<class T>(T) { return prepare_cumulative_of<T>(request); });
}

}  // namespace weft::cpu
