#include "ops/sampling/antialias.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>
#include <weft/resize.hpp>
#include <weft/splat.hpp>

#include "ops/sampling/footprint.hpp"
#include "ops/sampling/pyramid.hpp"

namespace weft::detail {
namespace {

/// Of images [N, ...] along one axis, with widths that broadcast to them.
Tensor blurred_along(const Tensor& image, int axis, const Tensor& widths, Padding padding) {
  const Shape shape = image.shape(), lines = {numel(part(shape, 0, axis)), shape[axis], numel(part(shape, axis + 1))};
  const Tensor flat = reshape(image, lines);
  const Pyramid pyramid(
      flat, {.padding = padding == Padding::circular ? padding : Padding::border, .layout = Layout::channels_last});
  const bool is_even = widths.numel() == widths.size(0);
  const Shape spread = is_even ? joined(part(shape, 0, axis), filled(image.rank() - axis, 1)) : shape;
  const Tensor width =
      reshape(broadcast_to(minimum(widths, pyramid.widest()), spread), is_even ? Shape{lines[0], 1, 1} : lines);
  const Tensor blurred = pyramid.read(width, {reshape(arange(lines[1], image.dtype()), {1, lines[1], 1})}, lines);
  return reshape(where(width > 1, blurred, flat), shape);
}

/// For each pixel of an image of that size, the mean of the values [N, P] of the samples near it: [N, 1, *size].
/// Where there are none, it is `usual`.
Tensor local_means(const Tensor& values, const Tensor& usual, const Tensors& pixels, const Shape& size) {
  constexpr std::int64_t cells_along = 16;
  constexpr double weight_of_usual = 1e-2;
  Shape cells = size;
  Tensors normalized;
  for (int a = 0; a < rank_of(size); ++a) {
    cells = with_size(cells, a, std::min(size[a], cells_along));
    normalized.push_back(flatten((2 * pixels[a] + 1) / size[-1 - a] - 1, 1));
  }
  const Tensor sums =
      splat(stack({values, ones_like(values)}, 1), stack(normalized, -1), cells, {.padding = Padding::border});
  return resize((slice(sums, 1, 0, 1) + weight_of_usual * usual) / (slice(sums, 1, 1) + weight_of_usual), size);
}

/// Inputs (image, positions), with the image in the result's type. Gives each axis the blur that its samples lack, if
/// the pyramid supplies only the least of their widths.
class Preblur final : public Definition {
 public:
  explicit Preblur(std::shared_ptr<const SampleDefinition> sampler) : sampler_(std::move(sampler)) {}

  std::string name() const override { return "antialias"; }
  void add_options(Key& key) const override { sampler_->add_options(key); }

  Tensor decompose(const Tensors& inputs) const override {
    const SampleOptions& options = sampler_->options;
    Tensor image = inputs[0];
    const Shape size = spatial_shape(image.shape(), options.layout);
    const auto widest = static_cast<double>(std::ranges::max(size));
    const Tensors pixels = pixel_positions(*sampler_, inputs[1], size, image.dtype());
    const std::optional<Footprint> footprint = footprint_of(pixels, widest);
    if (!footprint) return image;
    const Tensor supplied = square(footprint->least_axis_width());
    const bool is_affine = sampler_->source == PositionSource::affine && inputs[1].size(1) == rank_of(size);
    const bool is_first = options.layout == Layout::channels_first;
    for (int a = 0; a < rank_of(size); ++a) {
      // Blurs add in their squares. The means are geometric, since steps grow without bound towards a horizon.
      const Tensor lacking = flatten(log1p(square(footprint->axis_widths[a]) - supplied), 1);
      Tensor usual = reshape(mean(lacking, 1), with_size(filled(image.rank(), 1), 0, -1));
      if (!is_affine) usual = local_means(lacking, usual, pixels, size);
      const Tensor widths = exp(0.5 * usual);
      image =
          blurred_along(image, image.rank() - (is_first ? 1 : 2) - a,
                        is_first ? widths : reshape(widths, appended(removed(widths.shape(), 1), 1)), options.padding);
    }
    return image;
  }

 private:
  std::shared_ptr<const SampleDefinition> sampler_;
};

/// In a plane, the taps serve all but very long footprints. Those mostly come with a change of the picture's shape.
bool needs_preblur(const Shape& from, const Shape& to) {
  if (from.size() != 2) return from.size() == 3;
  const auto factor = [&](int axis) { return static_cast<double>(from[axis]) / static_cast<double>(to[axis]); };
  return to.size() != 2 ||
         std::max(factor(0), factor(1)) > Antialias::taps_along_length * std::min(factor(0), factor(1));
}

}  // namespace

Tensor Antialias::decompose(const Tensors& inputs) const {
  const SampleOptions& options = sampler->options;
  const std::int64_t batch = inputs[0].size(0) == 1 ? inputs[1].size(0) : inputs[0].size(0);
  Tensor plain = call(sampler, {inputs[inputs.size() > 2 ? 2 : 0], inputs[1]},
                      {laid_out(batch, channel_count(inputs[0].shape(), options.layout), sampler->size, options.layout),
                       inputs[0].dtype()});
  if (plain.numel() == 0) return plain;
  const Pyramid pyramid(inputs[0], options);
  const Tensors pixels =
      pixel_positions(*sampler, inputs[1], spatial_shape(inputs[0].shape(), options.layout), plain.dtype());
  const std::optional<Footprint> footprint = footprint_of(pixels, pyramid.widest());
  if (!footprint) return plain;
  const std::int64_t samples = numel(sampler->size);
  const auto flat = [&](const Tensor& x) { return reshape(x, laid_out(x.size(0), 1, samples, options.layout)); };
  const Shape shape = laid_out(plain.size(0), channel_count(plain.shape(), options.layout), samples, options.layout);

  const Tensor width = flat(is_preblurred ? footprint->least_axis_width() : footprint->width);
  const int taps = footprint->spacing.empty() ? 1 : taps_along_length;
  Tensor total;
  for (int tap = 0; tap < taps; ++tap) {
    Tensors positions;
    const double offset = tap - (taps - 1) / 2.0;
    for (std::size_t a = 0; a < pixels.size(); ++a)
      positions.push_back(flat(offset == 0 ? pixels[a] : pixels[a] + offset * footprint->spacing[a]));
    const Tensor blend = pyramid.read(width, positions, shape);
    total = tap == 0 ? blend : total + blend;
  }
  const Tensor mix = minimum((flat(footprint->length) - least_length) * (1 / fading_length), 1),
               unfiltered = reshape(plain, shape);
  return reshape(where(mix > 0, unfiltered + mix * (total * (1.0 / taps) - unfiltered), unfiltered), plain.shape());
}

Tensor antialiased(const std::shared_ptr<const SampleDefinition>& sampler, const Tensor& image, const Tensor& positions,
                   const Tensor& coefficients, const TensorType& type) {
  const SampleOptions& options = sampler->options;
  const bool preblurs =
      numel(type.shape) > 0 && needs_preblur(spatial_shape(image.shape(), options.layout), sampler->size);
  Tensors inputs = {as_dtype(image, type.dtype), positions};
  if (preblurs || holds_value(coefficients)) inputs.push_back(holds_value(coefficients) ? coefficients : inputs[0]);
  if (preblurs) {
    const Tensor source = broadcast_to(inputs[0], with_size(image.shape(), 0, type.shape[0]));
    inputs[0] = call(std::make_shared<Preblur>(sampler), {source, positions}, type_of(source));
  }
  return call(std::make_shared<Antialias>(sampler, preblurs), std::move(inputs), type,
              options.impl == Impl::composed ? Impl::composed : Impl::automatic);
}

}  // namespace weft::detail
