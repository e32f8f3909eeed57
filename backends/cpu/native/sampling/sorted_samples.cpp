// A counting sort of each image's samples, in blocks of strips.
#include <array>
#include <utility>

#include "backends/cpu/native/sampling/bands.hpp"

namespace weft::cpu::sample {
namespace {

plan::NativeRequest request_for_grid(const Sampling& s) {
  const SampleOptions& options = static_cast<const detail::SampleDefinition&>(*s.request.definition).options;
  const std::int64_t samples = s.samples_per_image();
  return {std::make_shared<detail::SampleDefinition>(PositionSource::grid, options, samples),
          {s.request.inputs[0], {{s.images, samples, s.sampler.rank}, s.sampler.working}},
          {detail::laid_out(s.images, s.channels, samples, options.layout), s.result},
          s.request.wrt};
}

using Places = std::array<std::int64_t, RowBuckets::count>;

template <class Real>
const auto& coordinates_of(const Tile& tile) {
  if constexpr (std::is_same_v<Real, float>) {
    return tile.coordinates.f32;
  } else {
    return tile.coordinates.f64;
  }
}

template <class Real, class Value>
void sort_samples(const Sampling& s, void* positions, Value* cotangent, SortedSamples& sorted) {
  const RowBuckets buckets(s.sampler);
  const int rank = s.sampler.rank;
  const std::int64_t blocks = detail::divide_up(most_cores, s.images), samples = s.samples_per_image();
  std::vector<Places> next(s.images * blocks);
  const auto for_each_block = [&](const auto& visit) {
    parallel_for(s.images * blocks, [&](std::int64_t block) {
      Tile tile;
      for_each_tile(s, positions, block / blocks, piece_of(strips_per_image(s), blocks, block % blocks), tile,
                    [&](std::int64_t item) { visit(block / blocks, item, tile, next[block]); });
    });
  };

  for_each_block([&](std::int64_t, std::int64_t, const Tile& tile, Places& counts) {
    for (int i = 0; i < tile.count; ++i) ++counts[buckets.of(coordinates_of<Real>(tile)[rank - 1][i])];
  });
  for (std::int64_t image = 0; image < s.images; ++image) {
    std::int64_t start = 0;
    for (int bucket = 0; bucket < RowBuckets::count; ++bucket) {
      for (std::int64_t block = image * blocks; block < (image + 1) * blocks; ++block)
        start += std::exchange(next[block][bucket], start);
    }
  }
  for_each_block([&](std::int64_t image, std::int64_t item, const Tile& tile, Places& own) {
    std::array<std::int64_t, tile_samples> places;
    Real* const grid = sorted.grid.as<Real>() + image * samples * rank;
    for (int i = 0; i < tile.count; ++i) {
      places[i] = own[buckets.of(coordinates_of<Real>(tile)[rank - 1][i])]++;
      for (int a = 0; a < rank; ++a) grid[places[i] * rank + a] = coordinates_of<Real>(tile)[a][i];
    }
    const std::int64_t step = s.sampler.sample_stride;
    for (std::int64_t c = 0; c < s.channels; ++c) {
      const Value* from = cotangent + s.values_offset(item) + c * s.sampler.value_channel_stride + tile.first * step;
      Value* to =
          sorted.values.as<Value>() + image * s.channels * samples + c * sorted.sampling.sampler.value_channel_stride;
      for (int i = 0; i < tile.count; ++i) to[places[i] * step] = from[i * step];
    }
  });
}

}  // namespace

Cycles SortedSamples::cycles(const Sampling& unsorted) {
  constexpr Cycles per_position = 14, per_channel = 2;
  return cycles_of(unsorted.images * unsorted.samples_per_image(),
                   per_position + cycles_of(unsorted.channels, per_channel));
}

SortedSamples::SortedSamples(const Sampling& unsorted, void* positions, void* cotangent)
    : sampling(request_for_grid(unsorted)),
      grid(detail::bytes_of(sampling.request.inputs[1])),
      values(detail::bytes_of(sampling.request.result)) {
  detail::visit_floating(unsorted.sampler.working, [&]<class Real>(Real) {
    detail::visit_floating(unsorted.result, [&]<class Value>(Value) {
      sort_samples<Real>(unsorted, positions, static_cast<Value*>(cotangent), *this);
    });
  });
}

}  // namespace weft::cpu::sample
