// The one definition behind resize, the average pools, the blurs and spline_coefficients.
#pragma once

#include <string>
#include <vector>

#include "core/graph/definition.hpp"
#include "ops/windows/geometry.hpp"
#include "ops/windows/taps.hpp"

namespace weft::detail {

/// In pixels. The weights are summed one by one when a plan is built, and this keeps that well under a second.
inline constexpr double widest_blur = 8e6;

/// Applies taps_of(axes[i]) along each spatial axis of its one input, in any order. The result has the input's
/// dtype, which is floating unless only_picks().
struct Separable final : Definition {
  enum class Op : std::uint8_t { resize, avg_pool, adaptive_avg_pool, box_filter, gaussian_blur, spline_coefficients };

  Separable(Op op, Layout layout, std::vector<AxisFilter> axes) : op(op), layout(layout), axes(std::move(axes)) {}

  std::string name() const override;
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;
  bool is_linear() const override { return true; }
  bool is_per_sample() const override { return true; }

  /// Nearest resizing: every output is a copy of one input.
  bool only_picks() const;

  Op op;
  Layout layout;
  std::vector<AxisFilter> axes;  ///< One for each spatial axis, slowest first.
};

/// The Call, on `image` cast to a floating dtype if it needs one.
Tensor filter_axes(Separable filter, const Tensor& image, Impl impl = Impl::automatic);

}  // namespace weft::detail
