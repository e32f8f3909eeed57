// The fast path's view of taps: each sample reads one block of Taps^Rank pixels, found by a single offset.
// At an edge the block is pushed inside the image and its weights are rearranged, so the loads stay the same.
#pragma once

#include "backends/cpu/native/sampling/axis.hpp"
#include "backends/cpu/native/sampling/lanes.hpp"

namespace weft::cpu::WEFT_ISA::sampling {

enum class Place : std::uint8_t {
  interior,
  edge,
  split,  ///< Some sample's taps wrap around and fit no block: left to the general loop.
};

/// The blocks of a vector of samples.
template <int Rank, int Taps>
struct Blocks {
  alignas(sizeof(Floats)) std::uint32_t offsets[lanes];
  Floats weights[Rank][Taps];
  Floats cubic_slopes[Rank][Taps == 4 ? 4 : 1];
  // The rest is set at edges only.
  Floats position_slopes[Rank];
  FloatMask is_tap[Rank][Taps];  ///< The other pixels stand in for taps outside the image.
  FloatMask is_number;
  Place place;
};

/// One of two taps outside takes the other pixel of the block. Returns the block's first pixel.
template <int Rank>
[[gnu::always_inline]] inline Floats fit_edge(const AxisRules<float>& axis, int a, Floats cell, Floats t,
                                              Blocks<Rank, 2>& blocks) {
  const Floats first = axis.clamped(cell, 0, axis.last - 1), moved = cell - first, s = Floats(1.0F) - t;
  const FloatMask is_in_place = cell == first;
  blocks.weights[a][0] = xsimd::select(is_in_place, s, t);
  blocks.weights[a][1] = xsimd::select(is_in_place, t, s);
  blocks.position_slopes[a] = xsimd::select(is_in_place, blocks.position_slopes[a], -blocks.position_slopes[a]);
  blocks.is_tap[a][0] = is_in_place | (moved == Floats(-1.0F));
  blocks.is_tap[a][1] = is_in_place | (moved == Floats(1.0F));
  return first;
}

/// Taps that read one pixel add their weights, and a tap outside takes the pixel a multiple of four away.
template <int Rank>
[[gnu::noinline]] Floats fit_edge(const AxisRules<float>& axis, int a, Floats cell, Floats t, Blocks<Rank, 4>& blocks) {
  const Floats zero(0.0F);
  Floats weights[4], slopes[4], pixels[4], slots[4], first(axis.last - 3);
  cubic_weights(axis.is_bspline, t, weights);
  cubic_slopes(axis.is_bspline, t, slopes);
  for (int k = 0; k < 4; ++k) {
    pixels[k] = axis.padded_tap(cell + Floats(static_cast<float>(k - 1)));
    first = xsimd::min(first, xsimd::max(pixels[k], zero));
  }
  for (int k = 0; k < 4; ++k) {
    pixels[k] -= first;
    slots[k] = axis.wrapped(pixels[k], 4);
    if (axis.padding != Padding::zeros && xsimd::any(pixels[k] != slots[k])) blocks.place = Place::split;
  }
  for (int j = 0; j < 4; ++j) {
    const Floats slot(static_cast<float>(j));
    Floats weight = zero, slope = zero;
    for (int k = 0; k < 4; ++k) {
      weight = xsimd::select(slots[k] == slot, weight + weights[k], weight);
      slope = xsimd::select(slots[k] == slot, slope + slopes[k], slope);
    }
    blocks.weights[a][j] = weight;
    blocks.cubic_slopes[a][j] = slope;
    blocks.is_tap[a][j] = (pixels[0] == slot) | (pixels[1] == slot) | (pixels[2] == slot) | (pixels[3] == slot);
  }
  return first;
}

template <int Rank, int Taps, bool IsFlow>
[[gnu::noinline]] bool find_blocks_of(const Sampler& sampler, const Tile& tile, bool needs_slopes,
                                      Blocks<Rank, Taps>* all) {
  using Integers = xsimd::batch<std::int32_t>;
  constexpr int reach = Taps / 2 - 1;
  AxisRules<float> axes[Rank];
  Integers strides[Rank], corner(0);
  for (int a = 0; a < Rank; ++a) {
    axes[a] = AxisRules<float>(sampler, a);
    strides[a] = Integers(static_cast<std::int32_t>(sampler.axes[a].stride));
    corner -= strides[a] * Integers(reach);
  }
  bool has_split = false;
  for (std::int64_t i = 0, end = tile.count; i < end; i += lanes) {
    Blocks<Rank, Taps>& blocks = *all++;
    Floats pixels[Rank];
    const auto coordinate = [&](int a) { return Floats::load_aligned(tile.coordinates.f32[a] + i); };
    const auto origin = [&](int a) { return Floats::load_aligned(tile.base.f32[a] + i); };
    FloatMask is_interior(true);
#pragma GCC unroll 3
    for (int a = 0; a < Rank; ++a) {
      prefetch(static_cast<const float*>(tile.upcoming[a]) + i);
      pixels[a] = IsFlow ? origin(a) + coordinate(a) : axes[a].to_pixels(coordinate(a));
      is_interior = is_interior & (pixels[a] > Floats(float{reach})) & (pixels[a] < Floats(axes[a].last - reach));
    }
    Integers offsets(0);
    if (xsimd::all(is_interior)) {
      blocks.place = Place::interior;
      offsets = corner;
#pragma GCC unroll 3
      for (int a = 0; a < Rank; ++a) {
        const Integers cell = xsimd::to_int(IsFlow ? origin(a) + round_down(coordinate(a)) : pixels[a]);
        const Floats t = IsFlow ? coordinate(a) - round_down(coordinate(a)) : pixels[a] - xsimd::to_float(cell);
        offsets += cell * strides[a];
        if constexpr (Taps == 2) {
          blocks.weights[a][0] = Floats(1.0F) - t;
          blocks.weights[a][1] = t;
        } else {
          cubic_weights(axes[0].is_bspline, t, blocks.weights[a]);
          if (needs_slopes) cubic_slopes(axes[0].is_bspline, t, blocks.cubic_slopes[a]);
        }
      }
    } else if (sampler.padding == Padding::circular) {
      blocks.place = Place::split;
      has_split = true;
    } else {
      blocks.place = Place::edge;
      FloatMask is_number(true);
      for (int a = 0; a < Rank; ++a) is_number = is_number & ~xsimd::isnan(pixels[a]);
      blocks.is_number = is_number;
#pragma GCC unroll 3
      for (int a = 0; a < Rank; ++a) {
        const auto [p, slope] = IsFlow ? axes[a].position_from(origin(a), coordinate(a), is_number)
                                       : axes[a].position(pixels[a], is_number);
        const Floats whole = round_down(p), cell = IsFlow ? whole + origin(a) : whole;
        blocks.position_slopes[a] = slope;
        offsets += xsimd::to_int(fit_edge(axes[a], a, cell, p - whole, blocks)) * strides[a];
      }
      if (Taps == 4 && blocks.place == Place::split) has_split = true;
    }
    std::memcpy(blocks.offsets, &offsets, sizeof offsets);
  }
  return has_split;
}

/// Fills one entry of `all` for each vector of the tile. Returns whether any is split.
template <int Rank, int Taps>
bool find_blocks(const Sampler& sampler, const Tile& tile, bool needs_slopes, Blocks<Rank, Taps>* all) {
  return sampler.is_flow ? find_blocks_of<Rank, Taps, true>(sampler, tile, needs_slopes, all)
                         : find_blocks_of<Rank, Taps, false>(sampler, tile, needs_slopes, all);
}

/// Runs the general loop on each run of split vectors.
template <int Rank, int Taps>
[[gnu::noinline]] void serve_split(TapLoop TapLoops::* loop, const Sampler& sampler, Tile& tile,
                                   const Channels& channels, const Blocks<Rank, Taps>* all) {
  const TapLoop general = general_taps.choose(sampler).*loop;
  const int count = tile.count;
  for (int begin = 0, end = 0; begin < count; begin = end + lanes) {
    for (end = begin; end < count && all[end / lanes].place == Place::split;) end += lanes;
    if (end == begin) continue;
    tile.skipped = begin, tile.count = smaller(end, count);
    general(sampler, tile, channels);
  }
  tile.skipped = 0, tile.count = count;
}

}  // namespace weft::cpu::WEFT_ISA::sampling
