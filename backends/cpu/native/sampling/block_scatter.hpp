// The fast path's image gradient: a block's rows are updated by 64-bit or 128-bit loads and stores.
#pragma once

#include "backends/cpu/native/sampling/block.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

inline bool is_finite(const Sampler& sampler, const Channels& channels, int samples) {
  constexpr std::uint32_t exponent = 0x7F800000;
  const std::int64_t planes = channels.count / sampler.sample_stride, count = samples * sampler.sample_stride;
  std::uint32_t largest = 0;
  for (std::int64_t c = 0; c < planes; ++c) {
    const float* values = static_cast<const float*>(channels.values) + c * sampler.value_channel_stride;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint32_t bits = __builtin_bit_cast(std::uint32_t, values[i]) & exponent;
      largest = bits > largest ? bits : largest;
    }
  }
  return largest != exponent;
}

/// A tile's weights, multiplied out, x fastest, four to a quad. Sample i's are at [i % 4][quad][i / 4].
template <int Rank, int Taps>
struct TileWeights {
  static constexpr int count = Taps * (Rank > 1 ? Taps : 1) * (Rank > 2 ? Taps : 1), quads = (count + 3) / 4;
  alignas(64) Quad weights[4][quads][tile_samples / 4];
  alignas(64) std::uint32_t offsets[tile_samples];

  [[gnu::always_inline]] void set(int i, Blocks<Rank, Taps>& blocks, std::uint32_t first_offset) {
    const Floats zero(0.0F);
    if (blocks.place != Place::interior) {
      for (int a = 0; a < Rank; ++a) {
        for (int k = 0; k < Taps; ++k) {
          Floats& weight = blocks.weights[a][k];
          weight =
              blocks.place == Place::split ? zero : xsimd::select(blocks.is_tap[a][k] & blocks.is_number, weight, zero);
        }
      }
    }
    // A sample that adds nothing may point before the rows that are kept.
    using Integers = xsimd::batch<std::int32_t>;
    Integers from_first;
    std::memcpy(static_cast<void*>(&from_first), blocks.offsets, sizeof from_first);
    from_first = xsimd::max(from_first - Integers(static_cast<std::int32_t>(first_offset)), Integers(0));
    if (blocks.place == Place::split) from_first = Integers(0);
    std::memcpy(offsets + i, &from_first, sizeof from_first);
    for (int q = 0; q < quads; ++q) {
      Floats products[4];
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) {
        const int tap = 4 * q + j;
        products[j] = blocks.weights[0][tap % Taps];
        if constexpr (Rank > 1) products[j] *= blocks.weights[1][tap / Taps % Taps];
        if constexpr (Rank > 2) products[j] *= blocks.weights[2][tap / Taps / Taps];
      }
      transpose_quads(products);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) std::memcpy(&weights[j][q][i / 4], &products[j], sizeof(Floats));
    }
  }

  [[gnu::noinline]] void add(const Sampler& sampler, const float* cotangent, int samples, float* plane) const {
    const std::int64_t slice_stride = sampler.axes[2].stride;
    float* rows[Taps];
    for (int k = 0; k < Taps; ++k) rows[k] = opaque(plane + k * sampler.axes[1].stride);
    // Every fourth sample in turn: a load that partly overlaps a recent store, as a neighbour's would, stalls.
    for (int phase = 0; phase < 4; ++phase) {
      for (int i = phase * lanes; i < samples; i += 4 * lanes) prefetch(cotangent + tile_samples + i);
      const Quad* sample_weights = weights[phase][0];
#pragma GCC unroll 2
      for (std::int64_t i = phase; i < samples; i += 4, ++sample_weights) {
        const std::int64_t offset = offsets[i];
        const float value = cotangent[i];
#pragma GCC unroll 16
        for (int q = 0; q < quads; ++q) {
          const Quad weight = sample_weights[q * (tile_samples / 4)];
          if constexpr (Taps == 4) {
            float* row = rows[q % 4] + offset + q / 4 * slice_stride;
            const Quad sum = add_scaled(load_quad(row), weight, value);
            std::memcpy(row, &sum, sizeof sum);
          } else {
            float *low = rows[0] + offset + q * slice_stride, *high = rows[1] + offset + q * slice_stride;
            store_two_pairs(add_scaled(load_two_pairs(low, high), weight, value), low, high);
          }
        }
      }
    }
  }

  /// With the channels last: adds a Value, which is one channel or a Quad of them, at every tap.
  template <class Value>
  [[gnu::noinline]] void add_across(const Sampler& sampler, const float* cotangent, int samples, float* image) const {
    const std::int64_t step = sampler.sample_stride, row = sampler.axes[1].stride, slice = sampler.axes[2].stride;
    for (int i = 0; i < samples; ++i) {
      Value value, sum;
      std::memcpy(&value, cotangent + i * step, sizeof value);
      float* corner = image + offsets[i];
#pragma GCC unroll 8
      for (int tap = 0; tap < count; ++tap) {
        float* pixel = corner + tap % Taps * step + tap / Taps % Taps * row + tap / Taps / Taps * slice;
        std::memcpy(&sum, pixel, sizeof sum);
        sum += value * weights[i & 3][tap / 4][i >> 2][tap % 4];
        std::memcpy(pixel, &sum, sizeof sum);
      }
    }
  }
};

template <int Rank, int Taps>
void scatter_blocks(const Sampler& sampler, Tile& tile, const Channels& channels) {
  const int end = tile.count;
  // Pixels that are no taps get a weight of 0 here, which drops only what is finite.
  if (!is_finite(sampler, channels, end))
    return general_taps.choose(sampler).add_image_gradient(sampler, tile, channels);

  Blocks<Rank, Taps> all[tile_samples / lanes];
  TileWeights<Rank, Taps> tile_weights;
  const bool has_split = find_blocks(sampler, tile, false, all);
  for (int v = 0; v * lanes < end; ++v)
    tile_weights.set(v * lanes, all[v], static_cast<std::uint32_t>(channels.first_offset));
  if (has_split) serve_split(&TapLoops::add_image_gradient, sampler, tile, channels, all);

  for (std::int64_t c = 0; c < channels.count; ++c) {
    const float* cotangent = static_cast<const float*>(channels.values) + c * sampler.value_channel_stride;
    float* image = static_cast<float*>(channels.image) + c * channels.stride;
    if (sampler.sample_stride == 1) {
      tile_weights.add(sampler, cotangent, end, image);
    } else if (channels.count - c >= 4) {
      tile_weights.template add_across<Quad>(sampler, cotangent, end, image);
      c += 3;
    } else {
      tile_weights.template add_across<float>(sampler, cotangent, end, image);
    }
  }
}

}  // namespace weft::cpu::WEFT_ISA::sampling
