// A splat is a sampler's gradient for its image, so it has that one's native kernels and derivatives.
#include <weft/creation.hpp>
#include <weft/splat.hpp>

#include "autodiff/tape/rules.hpp"
#include "ops/primitives.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft {

using namespace detail;

namespace {

using Sampler = Tensor (*)(const Tensor& image, const Tensor& positions, const SampleOptions& options);

Tensor adjoint_of(Sampler sampler, std::string_view op, const Tensor& values, const Tensor& positions, const Shape& out,
                  const Shape& size, const SampleOptions& options) {
  const Shape& shape = type_of(op, values).shape;
  const std::int64_t sets = positions.size(0);
  if (shape.size() != out.size() + 2 || spatial_shape(shape, options.layout) != out ||
      (shape[0] != sets && shape[0] != 1 && sets != 1))
    fail(op, "expected a value in each channel for each position of {}, got shape {}", positions.shape(), shape);
  const DType dtype = working_dtype(values.dtype(), positions.dtype());
  const Shape image =
      laid_out(shape[0] == 1 ? sets : shape[0], channel_count(shape, options.layout), size, options.layout);
  check_shape(op, image);
  const Tensor samples = sampler(zeros(image, dtype), positions, options);
  return pull_back(samples, 0, broadcast_to(as_dtype(values, dtype), samples.shape()), {});
}

void check_splat_options(std::string_view op, const SampleOptions& options) {
  check_sample_options(op, options);
  check_option(op, options.layout);
  check_option(op, options.impl);
  if (options.antialias) fail(op, "expected no antialias, which only the samplers have, got it");
}

}  // namespace

Tensor splat(const Tensor& values, const Tensor& grid, const Shape& size, const SampleOptions& options) {
  constexpr auto op = "splat";
  const OpScope scope(op);
  check_splat_options(op, options);
  check_spatial_size(op, size, std::clamp(rank_of(size), 1, 3));
  return adjoint_of(grid_sample, op, values, grid, checked_grid(op, grid, rank_of(size)), size, options);
}

Tensor flow_splat(const Tensor& image, const Tensor& flow, const SampleOptions& options) {
  constexpr auto op = "flow_splat";
  const OpScope scope(op);
  check_splat_options(op, options);
  const Shape size = checked_image(op, image, options.layout).size;
  return adjoint_of(flow_sample, op, image, flow, checked_sample_flow(op, flow, rank_of(size), options.layout), size,
                    options);
}

}  // namespace weft
