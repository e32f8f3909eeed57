// splat and flow_splat: the samplers' adjoints.
#include <weft/splat.hpp>

#include "ops/primitives.hpp"
#include "ops/sampling/sample_at.hpp"
#include "ops/sampling/samplers.hpp"
#include "ops/sampling/spline.hpp"

namespace weft {

using namespace detail;

namespace {

Tensor call_splat(std::string_view op, SampleDefinition sampler, const Tensor& values, const Tensor& positions,
                  const Shape& size) {
  const SampleOptions options = sampler.options;
  if (options.mode == Mode::spline) {
    sampler.options.mode = Mode::bspline;
    return spread_coefficients(options, call_splat(op, sampler, values, positions, size));
  }
  const Shape& shape = type_of(op, values).shape;
  const std::int64_t sets = positions.size(0);
  if (shape.size() != sampler.size.size() + 2 || spatial_shape(shape, options.layout) != sampler.size ||
      (shape[0] != sets && shape[0] != 1 && sets != 1))
    fail(op, "expected values of shape {} with any number of channels, for positions {}, got shape {}",
         laid_out(sets, 1, sampler.size, options.layout), positions.shape(), shape);
  const TensorType image = {
      laid_out(shape[0] == 1 ? sets : shape[0], channel_count(shape, options.layout), size, options.layout),
      working_dtype(values.dtype(), positions.dtype())};
  return call(std::make_shared<SplatDefinition>(std::make_shared<SampleDefinition>(std::move(sampler)), size),
              {as_dtype(values, image.dtype), positions}, image, options.impl);
}

void check_splat_options(std::string_view op, const SampleOptions& options) {
  check_sample_options(op, options);
  check_option(op, options.layout);
  check_option(op, options.impl);
  if (options.antialias) fail(op, "expected antialias to be false, since only the samplers have it, got true");
}

}  // namespace

void SplatDefinition::add_options(Key& key) const {
  sampler->add_options(key);
  key.add(size);
}

Tensor SplatDefinition::decompose(const Tensors& inputs) const {
  return splat_at(inputs[0], size, coordinates_of(*sampler, inputs[1], rank_of(size)), sampler->options,
                  flow_starts(*sampler, inputs[0].dtype()));
}

TensorType SplatDefinition::samples_type(const TensorType& image) const {
  const Layout layout = sampler->options.layout;
  return {laid_out(image.shape[0], channel_count(image.shape, layout), sampler->size, layout), image.dtype};
}

Tensor splat(const Tensor& values, const Tensor& grid, const Shape& size, const SampleOptions& options) {
  constexpr auto op = "splat";
  const OpScope scope(op);
  check_splat_options(op, options);
  check_spatial_size(op, size, std::clamp(rank_of(size), 1, 3));
  return call_splat(op, {PositionSource::grid, options, checked_grid(op, grid, rank_of(size))}, values, grid, size);
}

Tensor flow_splat(const Tensor& image, const Tensor& flow, const SampleOptions& options) {
  constexpr auto op = "flow_splat";
  const OpScope scope(op);
  check_splat_options(op, options);
  const Shape size = checked_image(op, image, options.layout).size;
  SampleOptions in_pixels = options;
  in_pixels.coords = Coords::pixel;
  const Shape samples = checked_sample_flow(op, flow, rank_of(size), options.layout);
  return call_splat(op, {PositionSource::flow, in_pixels, samples}, image, flow, size);
}

}  // namespace weft
