// The definitions behind the samplers, the splats and affine_grid, as native kernels see them.
// Axes are counted x first, so axis 0 is a tensor's last spatial axis.
#pragma once

#include <cstdint>
#include <string>

#include <weft/sampling.hpp>

#include "core/graph/definition.hpp"
#include "core/graph/types.hpp"
#include "ops/image_shape.hpp"

namespace weft::detail {

/// Where a sampler's positions come from.
enum class PositionSource : std::uint8_t { grid, affine, flow };

/// Pixel positions are clamped to this magnitude, with slope 0 beyond it.
inline constexpr double position_bound = 0x1p50;
/// The parameter of Keys' cubic kernel.
inline constexpr double keys_a = -0.75;

/// Inputs (image, positions): an image of any dtype, and a grid, theta or flow in f32 or f64.
/// sample_at.cpp fixes the order of every rounded step from a coordinate to its taps; kernels must keep it.
struct SampleDefinition final : Definition {
  SampleDefinition(PositionSource source, const SampleOptions& options, const Shape& size)
      : source(source), options(options), size(size) {}

  std::string name() const override;
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;
  bool is_per_sample() const override { return true; }

  PositionSource source;
  SampleOptions options;  ///< For a flow, `coords` is pixel.
  Shape size;             ///< The result's spatial shape. A grid's may have another rank than the image's.
};

/// Inputs (values, positions): the adjoint of `sampler`, which is its gradient for the image. The values have the
/// result's dtype.
struct SplatDefinition final : Definition {
  SplatDefinition(std::shared_ptr<const SampleDefinition> sampler, const Shape& size)
      : sampler(std::move(sampler)), size(size) {}

  std::string name() const override { return sampler->source == PositionSource::flow ? "flow_splat" : "splat"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override;
  bool may_fuse_gradients() const override { return false; }
  bool is_per_sample() const override { return true; }

  /// Of the sampler's result, given that of the splat.
  TensorType samples_type(const TensorType& image) const;

  std::shared_ptr<const SampleDefinition> sampler;
  Shape size;  ///< The result's spatial shape.
};

/// Input (theta), in f32 or f64. With as many rows as columns it is a homography.
struct AffineGridDefinition final : Definition {
  AffineGridDefinition(const AffineGridOptions& options, const Shape& size) : options(options), size(size) {}

  std::string name() const override { return "affine_grid"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override { key.add(options.align_corners, options.coords, size); }
  bool is_per_sample() const override { return true; }

  AffineGridOptions options;
  Shape size;
};

/// The dtype of pixel positions and weights. Theta's rows are computed in theta's dtype, then converted to this.
constexpr DType working_dtype(DType image, DType positions) { return promote(image, positions); }

constexpr int taps_along_an_axis(Mode mode) { return mode == Mode::nearest ? 1 : mode == Mode::linear ? 2 : 4; }

/// Checks the options that every sampler and its adjoint take, but for the layout.
void check_sample_options(std::string_view op, const SampleOptions& options);
/// Each gives the spatial shape of the samples, for an image of `rank` spatial axes.
Shape checked_grid(std::string_view op, const Tensor& grid, int rank);
Shape checked_sample_flow(std::string_view op, const Tensor& flow, int rank, Layout layout);
void check_theta(const char* op, const Tensor& theta, const Shape& size);
/// 0, 1, 2, ... along axis `a` of `size`, x first, shaped to broadcast against [N, *size].
Tensor indices_along(const Shape& size, int a, DType dtype);

/// One [N, *size] tensor for each row of theta.
Tensors affine_rows(const Tensor& theta, const Shape& size, bool align_corners, Coords coords);
/// One [N, *size] tensor for each axis.
Tensors coordinates_of(const SampleDefinition& sampler, const Tensor& positions, int rank);
/// The pixels from which a flow's coordinates count. Empty for the other sources.
Tensors flow_starts(const SampleDefinition& sampler, DType dtype);

/// A normalized coordinate g is at pixel (g + 1) * scale + offset.
struct PixelMapping {
  double scale, offset;
};
constexpr PixelMapping pixel_mapping(std::int64_t size, bool align_corners) {
  if (align_corners) return {static_cast<double>(size - 1) / 2, 0};
  return {static_cast<double>(size) / 2, -0.5};
}

}  // namespace weft::detail
