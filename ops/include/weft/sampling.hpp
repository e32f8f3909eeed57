/// @file
/// Sampling at arbitrary positions, in 1, 2 or 3 spatial dimensions.
#pragma once

#include <weft/arrange.hpp>
#include <weft/tensor.hpp>

namespace weft {

namespace detail {
struct SplineAccess;
}

/// How values between pixel centres are found.
enum class Mode {
  nearest,  ///< The nearest pixel.
  linear,   ///< A blend of two pixels along each axis.
  cubic,    ///< Keys' cubic, of four.
  bspline,  ///< The cubic B-spline, of four. It smooths: the pixels are its control points.
  lanczos,  ///< For resize only: Pillow's LANCZOS.
  area,     ///< For resize only: the mean of the pixels covered.
  spline,   ///< The cubic spline through the pixels, like SciPy's of order 3.
};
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
  bool antialias = false;                  ///< Where the warp shrinks, averages over each sample's footprint.
};
/// image [N, C, *in], grid [N, *out, D] with x first -> [N, C, *out]. Either N may be 1.
/// `out` has any rank from 1 to 3, so a grid [N, P, D] samples a list of points.
Tensor grid_sample(const Tensor& image, const Tensor& grid, const SampleOptions& options = {});
/// Samples at each pixel's own position plus flow [N, D, *out], in pixels, x first. Stores no grid.
/// With Layout::channels_last the flow is [N, *out, D]. `coords` plays no part.
Tensor flow_sample(const Tensor& image, const Tensor& flow, const SampleOptions& options = {});
/// grid_sample(image, affine_grid(theta, size)) without storing the grid or its gradient.
Tensor affine_sample(const Tensor& image, const Tensor& theta, const Shape& size, const SampleOptions& options = {});

/// Which points of a grid lie inside an image of this spatial size: boolean [N, 1, *out], laid out as the options say.
/// The image ends at -1 and 1: at its outer edges, or with align_corners at its outer pixels' centres.
Tensor inside_mask(const Tensor& grid, const Shape& size, const SampleOptions& options = {});
/// The same for the samples of flow_sample.
Tensor flow_inside_mask(const Tensor& flow, const Shape& size, const SampleOptions& options = {});
/// The same for affine_sample(image, theta, size), on an image of `image_size`. What lies beyond a homography's
/// horizon, where its last row gives a negative number, is outside.
Tensor affine_inside_mask(const Tensor& theta, const Shape& size, const Shape& image_size,
                          const SampleOptions& options = {});

/// Options of spline_coefficients: those of the sampler that is to read them.
struct SplineOptions {
  Padding padding = Padding::reflection;   ///< With the next, SciPy's "mirror". Zeros stands for a fill of 0.
  bool align_corners = true;               ///< Whether reflection is about the outer pixels' centres.
  Layout layout = Layout::channels_first;  ///< Of the image and the result.
  Impl impl = Impl::automatic;             ///< Fused or composed.
};
/// An image with the coefficients that Mode::spline would compute at each call. The samplers take it in the image's
/// place, with Mode::spline or Mode::bspline. Under other options than its own, they compute their own coefficients.
class Spline {
 public:
  /// The control points of the B-spline that passes through the pixels.
  const Tensor& coefficients() const { return coefficients_; }

 private:
  friend struct detail::SplineAccess;
  Tensor image_, coefficients_;
  SplineOptions options_;
};
/// Prepares an image that is to be sampled many times with Mode::spline.
Spline spline_coefficients(const Tensor& image, const SplineOptions& options = {});
/// grid_sample of a prepared image.
Tensor grid_sample(const Spline& spline, const Tensor& grid, const SampleOptions& options = {.mode = Mode::spline});
/// flow_sample of a prepared image.
Tensor flow_sample(const Spline& spline, const Tensor& flow, const SampleOptions& options = {.mode = Mode::spline});
/// affine_sample of a prepared image.
Tensor affine_sample(const Spline& spline, const Tensor& theta, const Shape& size,
                     const SampleOptions& options = {.mode = Mode::spline});

/// Options of affine_grid.
struct AffineGridOptions {
  bool align_corners = false;          ///< -1 and 1 are the corner pixels' centres, not their outer edges.
  Coords coords = Coords::normalized;  ///< The unit of positions.
  Impl impl = Impl::automatic;         ///< Fused or composed.
};
/// theta [N, D, D+1], or a homography [N, D+1, D+1]; size has D entries -> [N, *size, D].
Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

}  // namespace weft
