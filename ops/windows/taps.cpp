#include "ops/windows/taps.hpp"

#include <algorithm>
#include <cmath>
#include <exception>
#include <numbers>
#include <numeric>

#include "core/error.hpp"

namespace weft::detail {
namespace {

// The product of two sizes can pass 64 bits.
__extension__ using Wide = __int128;

using Row = std::vector<Tap>;

/// A position, split exactly, so that no rounding can move it into another cell.
struct Position {
  std::int64_t cell;
  double fraction;
};
Position split(Wide numerator, Wide denominator) {
  const Wide cell = numerator / denominator - (numerator % denominator < 0 ? 1 : 0);
  return {static_cast<std::int64_t>(cell),
          static_cast<double>(numerator - cell * denominator) / static_cast<double>(denominator)};
}

Position position_of(Align align, Wide i, Wide n, Wide m) {
  if (align == Align::half_pixel) return split((2 * i + 1) * n - m, 2 * m);
  if (align == Align::asymmetric) return split(i * n, m);
  return m == 1 ? Position{0, 0} : split(i * (n - 1), m - 1);
}

std::int64_t nearest_index(Align align, Wide i, Wide n, Wide m) {
  if (align == Align::half_pixel) return split((2 * i + 1) * n, 2 * m).cell;
  if (align == Align::asymmetric) return split(i * n, m).cell;
  return m == 1 ? 0 : split(2 * i * (n - 1) + m - 1, 2 * (m - 1)).cell;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

/// At distance x. `a` is the parameter of Keys' cubic.
double kernel_weight(Mode mode, double x, double a) {
  x = std::abs(x);
  if (mode == Mode::linear) return std::max(1 - x, 0.0);
  if (mode == Mode::lanczos) return x < 3 ? sinc(x) * sinc(x / 3) : 0;
  if (mode == Mode::bspline) return x < 1 ? (x / 2 - 1) * x * x + 2.0 / 3 : std::pow(std::max(2 - x, 0.0), 3) / 6;
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

std::int64_t kernel_radius(Mode mode) {
  return mode == Mode::lanczos ? 3 : mode == Mode::cubic || mode == Mode::bspline ? 2 : 1;
}

/// In units of 1 / m of a pixel, output i covers i n to (i + 1) n, and pixel j covers j m to (j + 1) m.
void add_area_taps(Wide i, Wide n, Wide m, Row& row) {
  for (std::int64_t j = split(i * n, m).cell; j * m < (i + 1) * n; ++j)
    row.push_back(
        {j, static_cast<double>(std::min((j + 1) * m, (i + 1) * n) - std::max(j * m, i * n)) / static_cast<double>(n)});
}

void add_antialiased_taps(Mode mode, Wide i, Wide n, Wide m, Row& row) {
  // In units of 1 / 2m of a pixel, with pixel j's centre at (2j + 1) m.
  const Wide centre = (2 * i + 1) * n;
  const Wide unit = 2 * std::max(n, m);
  const Wide support = kernel_radius(mode) * unit;
  const std::int64_t first = std::max<std::int64_t>(split(centre - support + m, 2 * m).cell, 0);
  const std::int64_t last = std::min(split(centre + support + m, 2 * m).cell, static_cast<std::int64_t>(n));
  double total = 0;
  for (std::int64_t j = first; j < last; ++j) {
    const double distance = static_cast<double>((2 * j + 1) * m - centre) / static_cast<double>(unit);
    row.push_back({j, kernel_weight(mode, distance, -0.5)});
    total += row.back().weight;
  }
  for (Tap& tap : row) tap.weight /= total;
}

void add_interpolated_taps(const Interpolation& rule, std::int64_t i, std::int64_t n, std::int64_t m, Row& row) {
  if (rule.mode == Mode::nearest) return row.push_back({nearest_index(rule.align, i, n, m), 1});
  if (rule.mode == Mode::area) return add_area_taps(i, n, m, row);
  if (rule.antialias) return add_antialiased_taps(rule.mode, i, n, m, row);
  const auto [cell, fraction] = position_of(rule.align, i, n, m);
  const std::int64_t radius = kernel_radius(rule.mode);
  for (std::int64_t k = 1 - radius; k <= radius; ++k) {
    row.push_back({std::clamp<std::int64_t>(cell + k, 0, n - 1),
                   kernel_weight(rule.mode, static_cast<double>(k) - fraction, -0.75)});
  }
}

void add_adaptive_taps(Wide i, Wide n, Wide m, Row& row) {
  const std::int64_t first = split(i * n, m).cell, last = split((i + 1) * n + m - 1, m).cell;
  for (std::int64_t j = first; j < last; ++j) row.push_back({j, 1 / static_cast<double>(last - first)});
}

std::int64_t wrapped(std::int64_t index, std::int64_t period) { return (index % period + period) % period; }
std::int64_t reflection_period(std::int64_t n) { return std::max<std::int64_t>(2 * (n - 1), 1); }

std::int64_t spline_radius(const SplineInverse& rule) { return rule.precision == DType::f32 ? 13 : 28; }

// On an endless axis the inverse is sqrt(3) (sqrt(3) - 2)^|k|. The image is continued as its coefficients are by the
// sampler.
void add_spline_taps(const SplineInverse& rule, std::int64_t i, std::int64_t n, Row& row) {
  for (std::int64_t k = -spline_radius(rule); k <= spline_radius(rule); ++k) {
    const double weight = std::numbers::sqrt3 * std::pow(std::numbers::sqrt3 - 2, std::abs(k));
    if (rule.padding == Padding::circular || rule.align_corners) {
      row.push_back({padded_index(rule.padding, i + k, n), weight});
    } else if (rule.padding == Padding::zeros) {
      // An odd continuation is 0 at -1 and at n.
      const std::int64_t phase = wrapped(i + k + 1, 2 * n + 2);
      if (phase % (n + 1) != 0) row.push_back(phase <= n ? Tap{phase - 1, weight} : Tap{2 * n + 1 - phase, -weight});
    } else {
      // One pixel past the edge, a border and a mirror about the edge are the same.
      const std::int64_t phase = wrapped(i + k, 2 * n);
      row.push_back({phase < n ? phase : 2 * n - 1 - phase, weight});
    }
  }
}

/// Appends a row, adding up the weights of taps that padding sent to the same input.
void append(Row& row, TapTable& table) {
  if (!std::ranges::is_sorted(row, {}, &Tap::index)) std::ranges::sort(row, {}, &Tap::index);
  for (std::size_t t = 0; t < row.size(); ++t) {
    if (t > 0 && row[t].index == row[t - 1].index) {
      table.weights.back() += row[t].weight;
    } else {
      table.indices.push_back(row[t].index);
      table.weights.push_back(row[t].weight);
    }
  }
  table.starts.push_back(std::ssize(table.indices));
}

TapTable reserved_table(std::int64_t inputs, std::int64_t outputs, Wide taps) {
  TapTable table;
  table.inputs = inputs;
  const auto count = static_cast<std::size_t>(std::min<Wide>(taps, Wide{1} << 58));
  try {
    table.starts.reserve(outputs + 1);
    table.indices.reserve(count);
    table.weights.reserve(count);
  } catch (const std::exception&) {
    throw_out_of_memory("filter taps", count * sizeof(Tap));
  }
  return table;
}

}  // namespace

std::int64_t padded_index(Padding padding, std::int64_t index, std::int64_t n) {
  if (index >= 0 && index < n) return index;
  switch (padding) {
    case Padding::zeros: return -1;
    case Padding::border: return index < 0 ? 0 : n - 1;
    case Padding::circular: return wrapped(index, n);
    case Padding::reflection: break;
  }
  const std::int64_t phase = wrapped(index, reflection_period(n));
  return phase < n ? phase : reflection_period(n) - phase;
}

std::vector<Tap> window_of(const SlidingMean& rule, std::int64_t n, std::int64_t m) {
  const std::int64_t bound = std::max(n, (m - 1) * rule.stride + 1);
  const std::int64_t first = std::max(-rule.before, -bound);
  const std::int64_t last = std::min(rule.window - 1 - rule.before, bound);
  Row window;
  for (std::int64_t offset = first; offset <= last; ++offset) window.push_back({offset, 0});

  const std::int64_t period = rule.padding == Padding::circular ? n : reflection_period(n);
  const bool is_periodic = rule.padding == Padding::circular || rule.padding == Padding::reflection;
  double total = 0;
  for (std::int64_t k = 0; k < rule.window; ++k) {
    std::int64_t offset = k - rule.before;
    const double deviations = rule.sigma > 0 ? static_cast<double>(offset) / rule.sigma : 0;
    const double weight = rule.sigma > 0 ? std::exp(-0.5 * deviations * deviations) : 1;
    if (offset < first || offset > last) {
      offset = is_periodic ? first + wrapped(offset - first, period) : std::clamp(offset, first, last);
    }
    window[offset - first].weight += weight;
    total += weight;
  }
  for (Tap& tap : window) tap.weight /= total;
  return window;
}

bool AxisFilter::is_identity() const {
  const auto* mean = std::get_if<SlidingMean>(&rule);
  const auto* interpolation = std::get_if<Interpolation>(&rule);
  if (std::holds_alternative<SplineInverse>(rule) || (interpolation != nullptr && interpolation->mode == Mode::bspline))
    return false;
  return inputs == outputs && (mean == nullptr || mean->window == 1);
}

std::int64_t AxisFilter::most_taps() const {
  if (const auto* mean = std::get_if<SlidingMean>(&rule)) return std::min(mean->window, inputs);
  if (std::holds_alternative<AdaptiveMean>(rule)) return std::min(inputs / outputs + 2, inputs);
  if (const auto* spline = std::get_if<SplineInverse>(&rule)) return std::min(2 * spline_radius(*spline) + 1, inputs);
  const auto& interpolation = std::get<Interpolation>(rule);
  if (interpolation.mode == Mode::nearest) return 1;
  const std::int64_t width = 2 * kernel_radius(interpolation.mode);
  return interpolation.antialias && inputs > outputs ? std::min(width * inputs / outputs + 1, inputs) : width;
}

std::int64_t TapTable::longest_row() const {
  std::int64_t longest = 0;
  for (std::int64_t i = 0; i < outputs(); ++i) longest = std::max(longest, starts[i + 1] - starts[i]);
  return longest;
}

TapTable taps_of(const AxisFilter& filter) {
  const std::int64_t n = filter.inputs;
  const std::int64_t m = filter.outputs;
  TapTable table = reserved_table(n, m, Wide{m} * filter.most_taps());
  const auto* mean = std::get_if<SlidingMean>(&filter.rule);
  const auto* spline = std::get_if<SplineInverse>(&filter.rule);
  const Row window = mean != nullptr ? window_of(*mean, n, m) : Row{};
  Row row;
  for (std::int64_t i = 0; i < m; ++i) {
    row.clear();
    if (filter.is_identity()) {
      row.push_back({i, 1});
    } else if (std::holds_alternative<AdaptiveMean>(filter.rule)) {
      add_adaptive_taps(i, n, m, row);
    } else if (spline != nullptr) {
      add_spline_taps(*spline, i, n, row);
    } else if (mean == nullptr) {
      add_interpolated_taps(std::get<Interpolation>(filter.rule), i, n, m, row);
    } else {
      for (const Tap& tap : window) {
        const std::int64_t index = padded_index(mean->padding, i * mean->stride + tap.index, n);
        if (index >= 0) row.push_back({index, tap.weight});
      }
    }
    append(row, table);
  }
  if (spline != nullptr && spline->is_transposed) return transposed(table);
  return table;
}

TapTable transposed(const TapTable& table) {
  TapTable result = reserved_table(table.outputs(), table.inputs + 1, std::ssize(table.indices));
  result.indices.resize(table.indices.size());
  result.weights.resize(table.weights.size());
  // Counted two places ahead, so that filling row j advances starts[j + 1] from its start to its end.
  result.starts.resize(table.inputs + 2);
  for (const std::int64_t index : table.indices) ++result.starts[index + 2];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  for (std::int64_t i = 0; i < table.outputs(); ++i) {
    for (std::int64_t t = table.starts[i]; t < table.starts[i + 1]; ++t) {
      const std::int64_t slot = result.starts[table.indices[t] + 1]++;
      result.indices[slot] = i;
      result.weights[slot] = table.weights[t];
    }
  }
  result.starts.pop_back();
  return result;
}

}  // namespace weft::detail
