#include "ops/sampling/footprint.hpp"

#include <weft/creation.hpp>

#include "ops/primitives.hpp"
#include "ops/sampling/antialias.hpp"

namespace weft::detail {
namespace {

constexpr double least_square = 1e-6;

struct Spacing {
  Tensors vector;
  Tensor square;

  void add(const Tensor& part) {
    vector.push_back(part);
    square = holds_value(square) ? square + part * part : part * part;
  }
};

Spacing either(const Tensor& is_first, const Spacing& first, const Spacing& second) {
  Spacing spacing = {{}, where(is_first, first.square, second.square)};
  for (std::size_t a = 0; a < first.vector.size(); ++a)
    spacing.vector.push_back(where(is_first, first.vector[a], second.vector[a]));
  return spacing;
}

// Mostly the shorter of the two, so that a jump in a flow blurs neither side of it. A plain choice would leave the
// gradient of every affine grid to rounding.
Spacing spacing_along(const Tensors& pixels, int axis) {
  const std::int64_t size = pixels[0].size(axis);
  const Tensor places = arange(size, DType::i32);
  const auto spacing_from = [&](const Tensor& first) {
    const Tensor index =
        broadcast_to(reshape(first, with_size(filled(pixels[0].rank(), 1), axis, size)), pixels[0].shape());
    Spacing spacing;
    for (const Tensor& p : pixels) spacing.add(take(p, axis, index + 1) - take(p, axis, index));
    const Tensor is_step = spacing.square < Antialias::no_step;
    for (Tensor& part : spacing.vector) part = where(is_step, part, 0);
    spacing.square = where(is_step, spacing.square + least_square, Antialias::no_step);
    return spacing;
  };
  const Spacing back = spacing_from(maximum(places - 1, 0)), ahead = spacing_from(minimum(places, size - 2));
  const Tensor share = back.square / (back.square + ahead.square);
  const Tensor share_ahead = square(share) / (square(share) + square(1 - share));
  Spacing spacing;
  for (std::size_t a = 0; a < pixels.size(); ++a)
    spacing.add(back.vector[a] + share_ahead * (ahead.vector[a] - back.vector[a]));
  return spacing;
}

}  // namespace

Tensor Footprint::least_axis_width() const {
  Tensor least;
  for (const Tensor& own : axis_widths) least = holds_value(least) ? minimum(least, own) : own;
  return least;
}

Tensors pixel_positions(const SampleDefinition& sampler, const Tensor& positions, const Shape& size, DType dtype) {
  Tensors pixels = coordinates_of(sampler, positions, rank_of(size));
  for (int a = 0; a < rank_of(size); ++a) {
    pixels[a] = as_dtype(pixels[a], dtype);
    const auto [scale, offset] = pixel_mapping(size[-1 - a], sampler.options.align_corners);
    if (sampler.options.coords == Coords::normalized) pixels[a] = (pixels[a] + 1) * scale + offset;
    if (sampler.source == PositionSource::flow) pixels[a] += indices_along(sampler.size, a, dtype);
  }
  return pixels;
}

std::optional<Footprint> footprint_of(const Tensors& pixels, double widest) {
  std::optional<Spacing> longest;
  Tensor next_square;
  std::vector<Spacing> reaches(pixels.size());
  for (int axis = 1; axis < pixels[0].rank(); ++axis) {
    if (pixels[0].size(axis) < 2) continue;
    const Spacing spacing = spacing_along(pixels, axis);
    for (std::size_t a = 0; a < pixels.size(); ++a) reaches[a].add(spacing.vector[a]);
    if (longest) {
      const Tensor shorter = minimum(longest->square, spacing.square);
      next_square = holds_value(next_square) ? maximum(next_square, shorter) : shorter;
    }
    longest = longest ? either(spacing.square > longest->square, spacing, *longest) : spacing;
  }
  if (!longest) return {};
  Footprint footprint = {sqrt(maximum(longest->square, 1)), {}, {}, {}};
  if (pixels.size() == 1) return Footprint{footprint.length, minimum(footprint.length, widest), {}, {}};
  const Tensor least_width = footprint.length * (1.0 / Antialias::taps_along_length);
  footprint.width =
      clamp(holds_value(next_square) ? maximum(sqrt(maximum(next_square, 1)), least_width) : least_width, 1, widest);
  // A round footprint has no long axis, so the taps close up before it is round.
  const Tensor share = relu(1 - Antialias::least_length * footprint.width / footprint.length) *
                       (1.0 / (Antialias::taps_along_length - 1));
  for (const Tensor& part : longest->vector) footprint.spacing.push_back(where(share > 0, part * share, 0));
  for (const Spacing& reach : reaches)
    footprint.axis_widths.push_back(minimum(sqrt(maximum(reach.square, 1)), footprint.width));
  return footprint;
}

}  // namespace weft::detail
