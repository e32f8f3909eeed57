/// @file
/// Sliding windows, in 1, 2 or 3 spatial dimensions. In a window and its options, one entry serves every spatial axis.
#pragma once

#include <weft/sampling.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Options of extract_patches and fold.
struct PatchOptions {
  Shape stride = 1;                        ///< From one window to the next.
  Shape dilation = 1;                      ///< From one element of a window to the next: TensorFlow's "rates".
  Shape padding = 0;                       ///< Zeros on both sides. 0 is VALID.
  bool same = false;                       ///< TensorFlow's SAME. Excludes `padding`.
  Layout layout = Layout::channels_first;  ///< Of the image and the patches.
  Impl impl = Impl::automatic;             ///< Fused or composed.
};
/// [N, C, *in] -> [N, C*K, *out] in PyTorch's unfold order; [N, *in, C] -> [N, *out, K*C] in TensorFlow's.
Tensor extract_patches(const Tensor& image, const Shape& window, const PatchOptions& options = {});
/// The adjoint of extract_patches: sums patches back into an image of spatial `size`.
Tensor fold(const Tensor& patches, const Shape& size, const Shape& window, const PatchOptions& options = {});

}  // namespace weft
