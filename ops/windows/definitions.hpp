// The ops that slide a window over an image and are not separable.
#pragma once

#include <string>

#include "core/graph/definition.hpp"
#include "ops/windows/geometry.hpp"

namespace weft::detail {

/// [N, C, *size] -> [N, C * K, *count], or [N, *size, C] -> [N, *count, K * C], in any dtype. Padding reads 0.
struct ExtractPatches final : Definition {
  ExtractPatches(const Windows& windows, Layout layout) : windows(windows), layout(layout) {}

  std::string name() const override { return "extract_patches"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;
  bool is_linear() const override { return true; }
  bool is_per_sample() const override { return true; }

  Windows windows;
  Layout layout;
};

/// The adjoint of ExtractPatches, in i64, f32 or f64. So each is the other's gradient.
struct Fold final : Definition {
  Fold(const Windows& windows, Layout layout) : windows(windows), layout(layout) {}

  std::string name() const override { return "fold"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;
  bool is_linear() const override { return true; }
  bool is_per_sample() const override { return true; }

  Windows windows;
  Layout layout;
};

/// What a convolution and its adjoint share.
struct ConvolutionBase : Definition {
  ConvolutionBase(const Windows& windows, std::int64_t groups, bool allows_winograd)
      : windows(windows), groups(groups), allows_winograd(allows_winograd) {}

  void add_options(Key& key) const override;

  Windows windows;
  std::int64_t groups;
  bool allows_winograd;
};

/// Inputs (image [N, C, *size], weight [F, C / groups, *window]) -> [N, F, *count], all i64, all f32 or all f64.
struct Convolution final : ConvolutionBase {
  using ConvolutionBase::ConvolutionBase;
  std::string name() const override { return "conv"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;

  /// Only the planner puts the channels last, in f32. It may then add two inputs: terms [5, F], whose rows are a
  /// centre, a scale, a shift and two bounds, and a residual. The result is
  /// clamp((conv - centre) * scale + shift + residual, low, high).
  Layout layout = Layout::channels_first;
  bool keeps_weight = false;  ///< Whether the weight's layout is worth keeping for the next launch.
};

/// Inputs (image [N, F, *count], weight) -> [N, C, *size], in f32 or f64: the image's gradient of a Convolution.
struct TransposedConvolution final : ConvolutionBase {
  using ConvolutionBase::ConvolutionBase;
  std::string name() const override { return "conv_transpose"; }
  Tensor decompose(const Tensors& inputs) const override;
};

/// [N, C, *size] -> [N, C, *count] in any dtype: each window's first NaN, or else its first maximum. There is no
/// dilation, padding never wins, and every window holds a pixel.
struct MaxPool final : Definition {
  explicit MaxPool(const Windows& windows) : windows(windows) {}

  std::string name() const override { return "max_pool"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override {
    windows.add_to(key);
    key.add(layout);
  }
  bool is_per_sample() const override { return true; }

  Windows windows;
  Layout layout = Layout::channels_first;  ///< Only the planner puts the channels last, for the native kernel of f32.
};

/// The composed ExtractPatches, except that padding reads the nearest pixel if it is Padding::border.
Tensor gather_patches(const Tensor& image, const Windows& windows, Layout layout, Padding padding = Padding::zeros);

}  // namespace weft::detail
