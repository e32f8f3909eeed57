/// @file
/// Sampling at arbitrary positions, in 1, 2 or 3 spatial dimensions.
#pragma once

#include <weft/arrange.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// How values between pixel centres are found.
enum class Mode { nearest, linear, cubic };
/// Positions run from -1 to 1 across the image, or count pixels from the first one's centre.
enum class Coords { normalized, pixel };
/// [N, C, *size] or [N, *size, C].
enum class Layout { channels_first, channels_last };

/// Options of the three samplers.
struct SampleOptions {
  Mode mode = Mode::linear;                ///< The interpolation.
  Padding padding = Padding::zeros;        ///< What lies outside the image.
  double fill = 0;                         ///< What Padding::zeros reads outside the image.
  bool align_corners = false;              ///< -1 and 1 are the corner pixels' centres, not their outer edges.
  Coords coords = Coords::normalized;      ///< The unit of positions.
  Layout layout = Layout::channels_first;  ///< Of the image and the result.
  Impl impl = Impl::automatic;             ///< Fused or composed.
};
/// image [N, C, *in], grid [N, *out, D] with x first -> [N, C, *out]. Either N may be 1.
/// `out` has any rank from 1 to 3, so a grid [N, P, D] samples a list of points.
Tensor grid_sample(const Tensor& image, const Tensor& grid, const SampleOptions& options = {});
/// Samples at each pixel's own position plus flow [N, D, *out], in pixels, x first. Stores no grid.
/// With Layout::channels_last the flow is [N, *out, D]. `coords` plays no part.
Tensor flow_sample(const Tensor& image, const Tensor& flow, const SampleOptions& options = {});
/// grid_sample(image, affine_grid(theta, size)) without storing the grid or its gradient.
Tensor affine_sample(const Tensor& image, const Tensor& theta, const Shape& size, const SampleOptions& options = {});

/// Options of affine_grid.
struct AffineGridOptions {
  bool align_corners = false;          ///< -1 and 1 are the corner pixels' centres, not their outer edges.
  Coords coords = Coords::normalized;  ///< The unit of positions.
  Impl impl = Impl::automatic;         ///< Fused or composed.
};
/// theta [N, D, D+1], or a homography [N, D+1, D+1]; size has D entries -> [N, *size, D].
Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

}  // namespace weft
