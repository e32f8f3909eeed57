/// @file
/// Filters over images [N, C, *size] of 1, 2 or 3 spatial dimensions.
/// In a window and its options, one entry serves every spatial axis.
#pragma once

#include <weft/arrange.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Options of conv.
struct ConvOptions {
  Shape stride = 1;             ///< From one window to the next.
  Shape dilation = 1;           ///< From one element of a window to the next.
  Shape padding = 0;            ///< Zeros on both sides.
  bool same = false;            ///< TensorFlow's SAME. Excludes `padding`.
  std::int64_t groups = 1;      ///< Splits the channels into this many convolutions.
  Impl impl = Impl::automatic;  ///< Fused or composed.
  bool allow_winograd = true;   ///< Lets 3 x 3 layers of many f32 channels run faster, with larger rounding errors.
};
/// Cross-correlation with weight [out, in/groups, *window], as in PyTorch.
Tensor conv(const Tensor& image, const Tensor& weight, const ConvOptions& options = {});

/// Options of conv_transpose: those of the conv that leads from the result back to the image.
struct ConvTransposeOptions {
  Shape stride = 1;             ///< How far apart the result has neighbouring pixels of the image.
  Shape dilation = 1;           ///< From one element of a window to the next.
  Shape padding = 0;            ///< Cropped from both sides of the result.
  Shape output_padding = 0;     ///< Added to its far side; less than the stride or the dilation.
  std::int64_t groups = 1;      ///< Splits the channels into this many convolutions.
  Impl impl = Impl::automatic;  ///< Fused or composed.
  bool allow_winograd = true;   ///< As in ConvOptions.
};
/// The adjoint of conv, with weight [in, out/groups, *window]. Integers give f32. An axis of n pixels becomes
/// (n - 1) stride - 2 padding + dilation (window - 1) + output_padding + 1.
Tensor conv_transpose(const Tensor& image, const Tensor& weight, const ConvTransposeOptions& options = {});

/// Options of max_pool and avg_pool. They have no Impl, and run as Impl::automatic does.
struct PoolOptions {
  Shape stride = {};  ///< Empty: the window.
  Shape padding = 0;  ///< On both sides; at most half the window.
};
/// Each window's maximum. Propagates NaN; the gradient goes to the first maximum.
Tensor max_pool(const Tensor& image, const Shape& window, const PoolOptions& options = {});
/// Each window's mean, in which padding counts as zeros.
Tensor avg_pool(const Tensor& image, const Shape& window, const PoolOptions& options = {});
/// Pools to a size: of m outputs, number i is the mean from floor(i n / m) up to ceil((i + 1) n / m).
Tensor adaptive_avg_pool(const Tensor& image, const Shape& size);

/// The mean of the window around each pixel. The size stays.
Tensor box_filter(const Tensor& image, int window, Padding padding = Padding::zeros);
/// A Gaussian blur of `sigma` pixels. The size stays.
Tensor gaussian_blur(const Tensor& image, double sigma, Padding padding = Padding::reflection);

}  // namespace weft
