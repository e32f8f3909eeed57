// Linear maps along one axis, as tables that the composed form and every native kernel share.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include <weft/resize.hpp>

namespace weft::detail {

struct Interpolation {
  Mode mode;
  Align align;
  bool antialias;
};

/// Output i is a weighted mean of `window` inputs from i * stride - before on.
struct SlidingMean {
  std::int64_t window, stride, before;
  Padding padding;
  double sigma = 0;  ///< Of Gaussian weights around the window's middle; 0 makes them equal.
};

/// Output i of m is the mean of the inputs that its share of the axis touches.
struct AdaptiveMean {};

/// Undoes the B-spline's (1, 4, 1) / 6 under a sampler's padding. Its weights fall off as 0.27^distance, and are cut
/// off where `precision` cannot tell.
struct SplineInverse {
  Padding padding;
  bool align_corners;
  DType precision;
  bool is_transposed = false;

  bool operator==(const SplineInverse&) const = default;
};

/// A map from `inputs` values to `outputs` values.
struct AxisFilter {
  std::int64_t inputs, outputs;
  std::variant<Interpolation, SlidingMean, AdaptiveMean, SplineInverse> rule;

  /// Such an axis needs no pass.
  bool is_identity() const;
  /// A bound on the taps of one output.
  std::int64_t most_taps() const;
};

struct Tap {
  std::int64_t index;
  double weight;
};
/// The weights, at consecutive offsets from i * stride, of a mean from n values to m. Offsets that read the same
/// input for every output are merged, so a window far wider than the image costs no more than one that covers it.
std::vector<Tap> window_of(const SlidingMean& rule, std::int64_t n, std::int64_t m);
/// Which of n inputs `index` reads, or -1 for a zero.
std::int64_t padded_index(Padding padding, std::int64_t index, std::int64_t n);

/// A sparse matrix in CSR form: output i is the sum of weights[t] * input[indices[t]] for t in
/// [starts[i], starts[i + 1]). Padding is folded in, so every index is in range; within a row they rise strictly.
/// A row may be empty.
struct TapTable {
  std::int64_t inputs = 0;
  std::vector<std::int64_t> starts = {0}, indices;
  std::vector<double> weights;

  std::int64_t outputs() const { return static_cast<std::int64_t>(starts.size()) - 1; }
  std::int64_t longest_row() const;
};

/// Throws an Error if the table does not fit in memory.
TapTable taps_of(const AxisFilter& filter);
/// The adjoint map, which is the gradient.
TapTable transposed(const TapTable& table);

}  // namespace weft::detail
