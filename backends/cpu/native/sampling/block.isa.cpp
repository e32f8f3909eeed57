// The fast path: sampling in f32 with 32-bit offsets, a vector of samples at a time.
#include "backends/cpu/native/sampling/block.hpp"

#include "backends/cpu/native/sampling/block_scatter.hpp"
#include "backends/cpu/native/sampling/pixels.hpp"
#include "backends/cpu/native/sampling/run.hpp"
#include "backends/cpu/simd/block_loops.hpp"

namespace weft::cpu::WEFT_ISA {
namespace sampling {
namespace {

/// One channel of an f32 image whose rows are contiguous.
struct DensePlane {
  const float* pixels;

  DensePlane(const Sampler&, const void* image) : pixels(static_cast<const float*>(image)) {}
  template <int Rows, int Count>
  [[gnu::always_inline]] void load(std::int64_t row, std::int64_t row_stride, const std::uint32_t* offsets,
                                   Floats (&values)[Rows][Count]) const {
    const float* rows[Rows];
    for (int r = 0; r < Rows; ++r) rows[r] = opaque(pixels + row + r * row_stride);
    load_neighbours(rows, opaque(offsets), values);
  }
  const void* address(std::int64_t offset) const { return pixels + offset; }
};

/// One channel of an image in u8, or with its channels last.
struct SparsePlane {
  const void* pixels;
  std::int64_t step;
  bool is_float;

  SparsePlane(const Sampler& sampler, const void* image)
      : pixels(image), step(sampler.axes[0].stride), is_float(sampler.image == DType::f32) {}
  template <int Rows, int Count>
  [[gnu::noinline]] void load(std::int64_t row, std::int64_t row_stride, const std::uint32_t* offsets,
                              Floats (&values)[Rows][Count]) const {
    for (int i = 0; i < Rows * Count; ++i) {
      const std::int64_t start = row + i / Count * row_stride + i % Count * step;
      values[i / Count][i % Count] = is_float
                                         ? load_elements(static_cast<const float*>(pixels) + start, offsets)
                                         : load_elements(static_cast<const std::uint8_t*>(pixels) + start, offsets);
    }
  }
  const void* address(std::int64_t offset) const {
    return static_cast<const char*>(pixels) + (is_float ? offset * 4 : offset);
  }
};

/// A blend over some axes, and its derivative along each of the first `Slopes`.
template <int Slopes>
struct Blend {
  Floats value, slopes[Slopes + 1];
};

/// Memory that is prefetched in order, some lines with each vector of samples.
struct Stream {
  static constexpr std::int64_t line_floats = 16;
  const float* next = nullptr;
  std::int64_t lines = 0;

  [[gnu::always_inline]] void advance() {
    for (std::int64_t line = 0; line < lines; ++line, next += line_floats) prefetch(next);
  }
};

template <int Rank, int Taps, class Plane>
struct Blender {
  Plane plane;
  std::int64_t strides[3];
  Floats outside;

  Blender(const Sampler& sampler, const void* image)
      : plane(sampler, image),
        strides{sampler.axes[0].stride, sampler.axes[1].stride, sampler.axes[2].stride},
        outside(static_cast<float>(sampler.outside)) {}
  Blender(Plane plane, Floats outside) : plane(plane), strides{1, 1, 1}, outside(outside) {}

  [[gnu::always_inline]] static Floats weighted(const Floats* values, const Floats* weights) {
    Floats total = values[0] * weights[0];
#pragma GCC unroll 4
    for (int k = 1; k < Taps; ++k) total = multiply_add(values[k], weights[k], total);
    return total;
  }

  /// Blends along axis A what has been blended along the axes before it.
  template <int A, bool AtEdge, bool WithSlopes>
  [[gnu::always_inline]] Blend<A + 1> fold(const Blocks<Rank, Taps>& blocks, const Blend<A>* parts) const {
    Floats values[Taps], slopes[A + 1][Taps];
#pragma GCC unroll 4
    for (int k = 0; k < Taps; ++k) {
      values[k] = AtEdge ? xsimd::select(blocks.is_tap[A][k], parts[k].value, outside) : parts[k].value;
      for (int a = 0; WithSlopes && a < A; ++a) {
        const Floats slope = parts[k].slopes[a];
        slopes[a][k] = AtEdge ? xsimd::select(blocks.is_tap[A][k], slope, outside * Floats(0.0F)) : slope;
      }
    }
    Blend<A + 1> result;
    result.value = weighted(values, blocks.weights[A]);
    if constexpr (WithSlopes) {
      for (int a = 0; a < A; ++a) result.slopes[a] = weighted(slopes[a], blocks.weights[A]);
      result.slopes[A] = Taps == 2 ? values[1] - values[0] : weighted(values, blocks.cubic_slopes[A]);
    }
    return result;
  }

  template <int Rows, bool AtEdge, bool WithSlopes>
  [[gnu::always_inline]] void blend_rows(const Blocks<Rank, Taps>& blocks, std::int64_t start, Blend<1>* rows) const {
    Floats pixels[Rows][Taps];
    plane.load(start, strides[1], blocks.offsets, pixels);
#pragma GCC unroll 2
    for (int r = 0; r < Rows; ++r) {
      Blend<0> parts[Taps];
      for (int k = 0; k < Taps; ++k) parts[k].value = pixels[r][k];
      rows[r] = fold<0, AtEdge, WithSlopes>(blocks, parts);
    }
  }

  /// Blends the first `Axes` axes of the blocks, starting `start` elements into the image.
  template <int Axes, bool AtEdge, bool WithSlopes>
  [[gnu::always_inline]] Blend<Axes> blend(const Blocks<Rank, Taps>& blocks, std::int64_t start) const {
    if constexpr (Axes == 1) {
      Blend<1> row;
      blend_rows<1, AtEdge, WithSlopes>(blocks, start, &row);
      return row;
    } else {
      Blend<Axes - 1> parts[Taps];
      if constexpr (Axes == 2) {
#pragma GCC unroll 2
        for (int k = 0; k < Taps; k += 2) blend_rows<2, AtEdge, WithSlopes>(blocks, start + k * strides[1], parts + k);
      } else {
#pragma GCC unroll 2
        for (int k = 0; k < Taps; ++k) parts[k] = blend<2, AtEdge, WithSlopes>(blocks, start + k * strides[2]);
      }
      return fold<Axes - 1, AtEdge, WithSlopes>(blocks, parts);
    }
  }

  /// A smooth warp moves down the image, so what the next rows of samples will read lies below these blocks.
  [[gnu::always_inline]] void look_ahead(const Blocks<Rank, Taps>& blocks, const float* values) const {
    prefetch(plane.address((Taps + 1) * strides[1] + (Taps - 1) * strides[2] + blocks.offsets[0]));
    prefetch(values + tile_samples);
  }

  /// A function of its own, for one channel, leaves the loop enough registers for offsets.
  [[gnu::noinline]] static void write_values(const Sampler& sampler, const void* image,
                                             const Blocks<Rank, Taps>* blocks, int count, float* values,
                                             Stream stream) {
    const Blender blender(sampler, image);
    for (const float* end = values + count; values < end; values += lanes, blocks = opaque(blocks + 1)) {
      blender.look_ahead(*blocks, values);
      stream.advance();
      if (blocks->place == Place::interior) [[likely]] {
        blender.blend<Rank, false, false>(*blocks, 0).value.store_unaligned(values);
      } else if (blocks->place == Place::edge) {
        const Floats value = blender.blend<Rank, true, false>(*blocks, 0).value;
        xsimd::select(blocks->is_number, value, Floats(__builtin_nanf(""))).store_unaligned(values);
      }
    }
  }

  [[gnu::noinline]] static void add_slopes(const Sampler& sampler, const void* image, const Blocks<Rank, Taps>* blocks,
                                           int count, const float* cotangent, float* gradient) {
    const Blender blender(sampler, image);
    const Floats zero(0.0F);
    Floats scales[Rank];
    for (int a = 0; a < Rank; ++a) scales[a] = Floats(static_cast<float>(sampler.axes[a].scale));
    for (const float* end = cotangent + count; cotangent < end;
         cotangent += lanes, gradient += lanes, blocks = opaque(blocks + 1)) {
      const auto add = [&](int a, Floats slope, Floats factor) {
        float* sum = gradient + a * column_length;
        multiply_add(slope, factor, Floats::load_aligned(sum)).store_aligned(sum);
      };
      blender.look_ahead(*blocks, cotangent);
      const Floats weight = Floats::load_unaligned(cotangent);
      // A sample that was masked out sends nothing, even beside a pixel that is NaN.
      const FloatMask is_masked = weight == zero;
      if (blocks->place == Place::interior) [[likely]] {
        const Blend<Rank> blend = blender.blend<Rank, false, true>(*blocks, 0);
        for (int a = 0; a < Rank; ++a) add(a, xsimd::select(is_masked, zero, blend.slopes[a] * weight), scales[a]);
      } else if (blocks->place == Place::edge) {
        const Blend<Rank> blend = blender.blend<Rank, true, true>(*blocks, 0);
        for (int a = 0; a < Rank; ++a) {
          const Floats factor = blocks->position_slopes[a];
          add(a, xsimd::select(is_masked | (factor == zero), zero, blend.slopes[a] * weight), factor);
        }
      }
    }
  }
};

const void* plane_of(const Sampler& sampler, const Channels& channels, std::int64_t c) {
  return static_cast<const char*>(channels.image) + c * channels.stride * (sampler.image == DType::f32 ? 4 : 1);
}

[[gnu::noinline]] void copy_floats(const float* from, std::int64_t from_step, float* to, std::int64_t to_step,
                                   int count) {
  if (from_step == 1 && to_step == 1) return static_cast<void>(std::memcpy(to, from, count * sizeof(float)));
  for (int i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
}

/// Whole vectors of contiguous values are used in place; anything else goes through a copy.
bool is_in_vectors(const Sampler& sampler, const Tile& tile) {
  return sampler.sample_stride == 1 && tile.count % lanes == 0;
}

/// Samples that are strewn over a small plane, as in deformable attention, miss the cache on nearly all its lines, one
/// by one. It is faster to fetch the next group's planes in order meanwhile. Gives the lines for each vector, or 0.
template <int Rank, int Taps>
std::int64_t lines_to_stream(const Sampler& sampler, const Tile& tile, std::int64_t pixels,
                             const Blocks<Rank, Taps>* all) {
  constexpr std::int64_t most_pixels = 32 << 10, least_jump_share = 8;
  if (sampler.image != DType::f32 || sampler.sample_stride > 1 || pixels > most_pixels) return 0;
  const std::int64_t vectors = tile.count / lanes;
  std::int64_t jumps = 0;
  for (int v = 1; v < vectors; ++v) jumps += __builtin_llabs(std::int64_t{all[v].offsets[0]} - all[v - 1].offsets[0]);
  if (jumps * least_jump_share <= vectors * pixels) return 0;
  const std::int64_t lines = pixels * lanes / (Stream::line_floats * sampler.value_channel_stride) + 1;
  return lines <= lanes ? lines : 0;
}

template <int Rank, int Taps, class Plane>
void blend_blocks(const Sampler& sampler, Tile& tile, const Channels& channels) {
  Blocks<Rank, Taps> all[tile_samples / lanes];
  const bool has_split = find_blocks(sampler, tile, false, all), in_place = is_in_vectors(sampler, tile);
  const std::int64_t lines = lines_to_stream(sampler, tile, channels.stride, all);
  alignas(64) float copy[tile_samples];
  for (std::int64_t c = 0; c < channels.count; ++c) {
    const auto* upcoming = static_cast<const float*>(plane_of(sampler, channels, c + channels.count));
    const Stream stream = {upcoming + tile.first / lanes * lines * Stream::line_floats, lines};
    float* values = static_cast<float*>(channels.values) + c * sampler.value_channel_stride;
    Blender<Rank, Taps, Plane>::write_values(sampler, plane_of(sampler, channels, c), all, tile.count,
                                             in_place ? values : copy, stream);
    if (!in_place) copy_floats(copy, 1, values, sampler.sample_stride, tile.count);
  }
  if (has_split) serve_split(&TapLoops::forward, sampler, tile, channels, all);
}

template <int Rank, int Taps, class Plane>
void add_block_slopes(const Sampler& sampler, Tile& tile, const Channels& channels) {
  Blocks<Rank, Taps> all[tile_samples / lanes];
  const bool has_split = find_blocks(sampler, tile, true, all), in_place = is_in_vectors(sampler, tile);
  alignas(64) float copy[tile_samples + lanes];
  Floats(0.0F).store_unaligned(copy + tile.count);
  for (std::int64_t c = 0; c < channels.count; ++c) {
    const float* cotangent = static_cast<const float*>(channels.values) + c * sampler.value_channel_stride;
    if (!in_place) copy_floats(cotangent, sampler.sample_stride, copy, 1, tile.count);
    Blender<Rank, Taps, Plane>::add_slopes(sampler, plane_of(sampler, channels, c), all, tile.count,
                                           in_place ? cotangent : copy, tile.gradient.f32[0]);
  }
  if (has_split) serve_split(&TapLoops::add_position_gradient, sampler, tile, channels, all);
}

/// For a picture's plane of bytes, or all its channels if those are last. Returns whether it has left a vector to the
/// general loop, because its words would pass the picture's end.
template <class Element, int Channels, int Taps>
[[gnu::noinline]] bool write_pixels(const Sampler& sampler, const Element* image, Blocks<2, Taps>* blocks, int count,
                                    float* values) {
  using Taken = Words<Element, Channels, Taps>;
  using Offsets = xsimd::batch<std::int32_t>;
  const std::int64_t row_stride = sampler.axes[1].stride;
  const Offsets last(
      static_cast<std::int32_t>((sampler.axes[1].size - Taps + 1) * row_stride - Taken::count * Taken::per_word));
  const Floats outside(static_cast<float>(sampler.outside));
  bool has_split = false;
  for (const float* end = values + count * Channels; values < end;
       values += lanes * Channels, blocks = opaque(blocks + 1)) {
    const bool passes_end =
        blocks->place != Place::split &&
        xsimd::any(Offsets::load_aligned(reinterpret_cast<const std::int32_t*>(blocks->offsets)) > last);
    if (passes_end) blocks->place = Place::split, has_split = true;
    if (blocks->place == Place::split) continue;
    prefetch(image + (Taps + 1) * row_stride + blocks->offsets[0]);
    const Taken words(image, row_stride, blocks->offsets);
    const auto blend =
        [&]<bool AtEdge, int... Channel>(std::integer_sequence<int, Channel...>) __attribute__((always_inline)) {
          Floats blends[] = {Blender<2, Taps, LoadedPlane<Taken>>({&words, Channel}, outside)
                                 .template blend<2, AtEdge, false>(*blocks, 0)
                                 .value...};
          if (AtEdge)
            (..., (blends[Channel] = xsimd::select(blocks->is_number, blends[Channel], Floats(__builtin_nanf("")))));
          store_interleaved<Channels>(blends, values);
        };
    if (blocks->place == Place::interior) [[likely]] {
      blend.template operator()<false>(std::make_integer_sequence<int, Channels>());
    } else {
      blend.template operator()<true>(std::make_integer_sequence<int, Channels>());
    }
  }
  return has_split;
}

template <class Element, int Channels, int Taps>
void blend_pixels(const Sampler& sampler, Tile& tile, const sample::Channels& channels) {
  Blocks<2, Taps> all[tile_samples / lanes];
  bool has_split = find_blocks(sampler, tile, false, all);
  const bool in_place = tile.count % lanes == 0;
  alignas(64) float copy[tile_samples * Channels];
  for (std::int64_t c = 0; c < channels.count; c += Channels) {
    float* values = static_cast<float*>(channels.values) + c * sampler.value_channel_stride;
    has_split |= write_pixels<Element, Channels>(sampler, static_cast<const Element*>(plane_of(sampler, channels, c)),
                                                 all, tile.count, in_place ? values : copy);
    if (!in_place) copy_floats(copy, 1, values, 1, tile.count * Channels);
  }
  if (has_split) serve_split(&TapLoops::forward, sampler, tile, channels, all);
}

template <int Taps>
TapLoop pixel_loop_for(const Sampler& sampler) {
  constexpr TapLoop of_bytes[] = {blend_pixels<std::uint8_t, 1, Taps>, blend_pixels<std::uint8_t, 2, Taps>,
                                  blend_pixels<std::uint8_t, 3, Taps>, blend_pixels<std::uint8_t, 4, Taps>};
  constexpr TapLoop of_floats[] = {nullptr, blend_pixels<float, 2, Taps>, blend_pixels<float, 3, Taps>,
                                   blend_pixels<float, 4, Taps>};
  return (sampler.image == DType::f32 ? of_floats : of_bytes)[sampler.axes[0].stride - 1];
}

/// Copies each sample's pixel, with all its channels if those are last.
template <int Rank>
void pick_nearest(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Integers = xsimd::batch<std::int32_t>;
  const std::int64_t size = detail::size_of(sampler.image), pixel_bytes = size * sampler.sample_stride;
  alignas(64) std::int32_t offsets[tile_samples];
  AxisRules<float> axes[Rank];
  for (int a = 0; a < Rank; ++a) axes[a] = AxisRules<float>(sampler, a);
  for (int i = 0; i < tile.count; i += lanes) {
    Floats cells[Rank];
    FloatMask is_inside(true), is_number(true);
    for (int a = 0; a < Rank; ++a) {
      prefetch(static_cast<const float*>(tile.upcoming[a]) + i);
      cells[a] = xsimd::nearbyint(axes[a].to_pixels(Floats::load_aligned(tile.coordinates.f32[a] + i)));
      is_inside = is_inside & axes[a].is_inside(cells[a]);
    }
    const bool is_plain = !sampler.is_flow && xsimd::all(is_inside);
    for (int a = 0; a < Rank && !is_plain; ++a)
      is_number = is_number & ~xsimd::isnan(Floats::load_aligned(tile.coordinates.f32[a] + i));
    if (!is_plain) is_inside = is_number;
    Integers offset(0);
    for (int a = 0; a < Rank; ++a) {
      if (!is_plain) {
        cells[a] = axes[a].padded_tap(locate(sampler, axes[a], tile, a, i, is_number).cell);
        is_inside = is_inside & axes[a].is_inside(cells[a]);
        cells[a] = axes[a].clamped(cells[a], 0, axes[a].last);
      }
      offset += xsimd::to_int(cells[a]) * Integers(static_cast<std::int32_t>(sampler.axes[a].stride * size));
    }
    if (!is_plain) {
      const Integers missing =
          xsimd::to_int(xsimd::select(is_inside, Floats(0.0F), xsimd::select(is_number, Floats(-1.0F), Floats(-2.0F))));
      offset = xsimd::select(missing < Integers(0), missing, offset);
    }
    offset.store_aligned(offsets + i);
  }
  unsigned char missing[2][most_picked_bytes];
  for (std::int64_t i = 0; i < pixel_bytes; ++i)
    missing[0][i] = sampler.no_value_bytes[i & (size - 1)], missing[1][i] = sampler.outside_bytes[i & (size - 1)];
  for (std::int64_t c = 0; c < channels.count; c += sampler.sample_stride) {
    block_loops.pick_pixels(pixel_bytes, static_cast<const std::byte*>(channels.image) + c * channels.stride * size,
                            offsets, tile.count, missing[0],
                            static_cast<std::byte*>(channels.values) + c * sampler.value_channel_stride * size);
  }
}

template <int Rank, int Taps>
TapLoops loops_for(const Sampler& sampler) {
  if (sampler.image == DType::f32 && sampler.axes[0].stride == 1) {
    return {blend_blocks<Rank, Taps, DensePlane>, add_block_slopes<Rank, Taps, DensePlane>, scatter_blocks<Rank, Taps>};
  }
  // With a vector of adjacent channels to fill, the general loop is the faster.
  if (sampler.image == DType::f32 && sampler.axes[0].stride >= widest_vector) return {};
  return {is_picture(sampler) ? pixel_loop_for<Taps>(sampler) : blend_blocks<Rank, Taps, SparsePlane>,
          add_block_slopes<Rank, Taps, SparsePlane>, scatter_blocks<Rank, Taps>};
}

TapLoops choose(const Sampler& sampler) {
  const bool is_nearest = sampler.mode == Mode::nearest;
  const std::int64_t size = detail::size_of(sampler.image);
  if (sampler.working != DType::f32) return {};
  if (is_nearest ? !is_picked_pixel(size * sampler.sample_stride) : sampler.image != DType::f32 && size > 1) return {};
  const int taps = detail::taps_along_an_axis(sampler.mode);
  for (int a = 0; a < sampler.rank; ++a) {
    // Indices must be exact in f32, and offsets fit in i32.
    const Axis& axis = sampler.axes[a];
    if (axis.size < taps || axis.size > (1 << 23) || axis.size * axis.stride * (is_nearest ? size : 1) > INT32_MAX)
      return {};
  }
  if (is_nearest)
    return with_rank(sampler.rank, []<int Rank> { return TapLoops{pick_nearest<Rank>, nullptr, nullptr}; });
  return with_rank(sampler.rank,
                   [&]<int Rank> { return taps == 2 ? loops_for<Rank, 2>(sampler) : loops_for<Rank, 4>(sampler); });
}

}  // namespace
}  // namespace sampling

const sample::TapTable block_taps = {sampling::choose};

}  // namespace weft::cpu::WEFT_ISA
