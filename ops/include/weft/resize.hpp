/// @file
/// Changing an image's size, in 1, 2 or 3 spatial dimensions.
#pragma once

#include <weft/sampling.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Where output index i of m falls in an input of size n.
enum class Align {
  half_pixel,  ///< (i + 0.5) n/m - 0.5: the images' outer edges meet.
  corners,     ///< i (n-1)/(m-1): the corner pixels' centres meet.
  asymmetric,  ///< i n/m: the first pixels meet.
};

/// Options of resize.
struct ResizeOptions {
  Mode mode = Mode::linear;                ///< The interpolation. Nearest keeps the dtype.
  Align align = Align::half_pixel;         ///< How the two images are laid over each other.
  bool antialias = false;                  ///< Widens the filter when shrinking. Needs half_pixel, and not nearest.
  Layout layout = Layout::channels_first;  ///< Of the image and the result.
  Impl impl = Impl::automatic;             ///< Fused or composed.
};
/// image [N, C, *in] -> [N, C, *size].
Tensor resize(const Tensor& image, const Shape& size, const ResizeOptions& options = {});
/// A linear resize of flow [N, D, *in], in pixels with x first, that rescales the vectors too.
Tensor resize_flow(const Tensor& flow, const Shape& size);

}  // namespace weft
