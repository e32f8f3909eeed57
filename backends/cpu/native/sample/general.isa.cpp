// The tap loops that serve every dtype, layout, size and padding. Positions and weights are found a vector at a
// time; then each sample lists its taps and visits them for every channel.
#include <cstring>

#include "backends/cpu/native/sample/axis.hpp"

namespace weft::cpu::WEFT_ISA {
namespace sampling {
namespace {

constexpr int run_length = 32;
/// Any sum of three offsets that holds one of these is negative.
constexpr std::int64_t outside_offset = -(std::int64_t{1} << 60);

/// The taps of a run of samples, axis by axis.
template <class Real>
struct Run {
  int taps;
  alignas(64) std::int64_t offset[3][4][run_length];
  alignas(64) Real weight[3][4][run_length], weight_slope[3][4][run_length];
  alignas(64) Real position_slope[3][run_length], is_number[run_length];
};

template <class Real>
void write_offsets(const Real* centres, int count, const Axis& axis, Padding padding,
                   std::int64_t* __restrict offsets) {
  // Past 2^24 pixels the last index may round up in f32, and a position padded to that still means the last pixel.
  const std::int64_t last = axis.size - 1;
  const auto limit = padding == Padding::zeros ? last : static_cast<std::int64_t>(static_cast<Real>(last));
  for (int i = 0; i < count; ++i) {
    const auto index = static_cast<std::int64_t>(centres[i]);
    offsets[i] = index >= 0 && index <= limit ? smaller(index, last) * axis.stride : outside_offset;
  }
}

template <class Real>
[[gnu::noinline]] void find_taps(const Sampler& sampler, const Tile& tile, int first, int count, Run<Real>& run) {
  using Vector = xsimd::batch<Real>;
  constexpr int width = Vector::size;
  const Vector zero(Real{0}), one(Real{1});
  const auto* coordinates = columns_of<Real>(tile.coordinates);
  const int taps = run.taps = sampler.mode == Mode::nearest ? 1 : sampler.mode == Mode::linear ? 2 : 4;
  for (int i = 0; i < count; i += width) {
    Vector is_number = one;
    for (int a = 0; a < sampler.rank; ++a) {
      const Vector coordinate = Vector::load_aligned(coordinates[a] + first + i);
      is_number = xsimd::select(xsimd::isnan(coordinate), zero, is_number);
    }
    is_number.store_aligned(run.is_number + i);
  }
  for (int a = 0; a < sampler.rank; ++a) {
    const AxisRules<Real> axis(sampler, a);
    alignas(64) Real centres[4][run_length];
    for (int i = 0; i < count; i += width) {
      const Vector pixels = axis.scale == 0 ? zero : axis.to_pixels(Vector::load_aligned(coordinates[a] + first + i));
      const auto [p, slope] = axis.position(pixels, Vector::load_aligned(run.is_number + i) == one);
      slope.store_aligned(run.position_slope[a] + i);
      const Vector cell = taps == 1 ? xsimd::nearbyint(p) : xsimd::floor(p), t = p - cell;
      Vector weights[4] = {one - t, t, zero, zero}, slopes[4] = {-one, one, zero, zero};
      if (taps == 1) weights[0] = one;
      if (taps == 4) cubic_weights(t, weights), cubic_slopes(t, slopes);
      for (int k = 0; k < taps; ++k) {
        axis.padded_tap(cell + Vector(static_cast<Real>(k - taps / 4))).store_aligned(centres[k] + i);
        weights[k].store_aligned(run.weight[a][k] + i);
        slopes[k].store_aligned(run.weight_slope[a][k] + i);
      }
    }
    for (int k = 0; k < taps; ++k) write_offsets(centres[k], count, sampler.axes[a], sampler.padding, run.offset[a][k]);
  }
}

/// Calls visit(run, index in the run, index in the tile) for each sample.
template <class Real, class Visit>
void for_each_sample(const Sampler& sampler, const Tile& tile, const Visit& visit) {
  Run<Real> run;
  for (int first = tile.skipped; first < tile.count; first += run_length) {
    const int count = smaller(run_length, tile.count - first);
    find_taps(sampler, tile, first, count, run);
    for (int i = 0; i < count; ++i) visit(run, i, first + i);
  }
}

/// One sample's taps, multiplied out, x fastest. Those outside the image have negative offsets.
template <class Real>
struct Taps {
  Taps(const Run<Real>& run, int rank, int i) : count(run.taps) {
    for (int k = 0; k < count; ++k) offset[k] = run.offset[0][k][i], weight[k] = run.weight[0][k][i];
    for (int a = 1; a < rank; count *= run.taps, ++a) {
      for (int k = run.taps - 1; k >= 0; --k) {
        // The count is even; pairs keep the compiler from vectorising so short a loop.
        for (int j = 0; j < count; j += 2) {
          for (int tap = j; tap < j + 2; ++tap) {
            offset[k * count + tap] = offset[tap] + run.offset[a][k][i];
            weight[k * count + tap] = weight[tap] * run.weight[a][k][i];
          }
        }
      }
    }
  }
  int count;
  std::int64_t offset[64];
  Real weight[64];
};

template <class Real>
std::int64_t nearest_offset(const Run<Real>& run, int rank, int i) {
  return run.offset[0][0][i] + (rank > 1 ? run.offset[1][0][i] : 0) + (rank > 2 ? run.offset[2][0][i] : 0);
}

template <class Real, int Bytes>
void copy_nearest(const Sampler& sampler, Tile& tile, const Channels& channels) {
  const int rank = sampler.rank;
  const std::int64_t count = channels.count, sample_stride = sampler.sample_stride * Bytes;
  const std::int64_t from_stride = channels.stride * Bytes, to_stride = sampler.value_channel_stride * Bytes;
  const auto* image = static_cast<const unsigned char*>(channels.image);
  auto* values = static_cast<unsigned char*>(channels.values);
  for_each_sample<Real>(sampler, tile, [&](const Run<Real>& run, int i, int sample) {
    const std::int64_t offset = nearest_offset(run, rank, i);
    const bool is_number = run.is_number[i] != 0, is_read = is_number && offset >= 0;
    const unsigned char* from = is_read     ? image + offset * Bytes
                                : is_number ? sampler.outside_bytes
                                            : sampler.no_value_bytes;
    for (std::int64_t c = 0; c < count; ++c) {
      std::memcpy(values + sample * sample_stride + c * to_stride, from + c * (is_read ? from_stride : 0), Bytes);
    }
  });
}

/// How many channels lie side by side in whole vectors, on both sides and in one type.
template <class Real, class Pixel>
std::int64_t vector_channels(const Sampler& sampler, const Channels& channels) {
  if (!std::is_same_v<Real, Pixel> || channels.stride != 1 || sampler.value_channel_stride != 1) return 0;
  return channels.count - channels.count % static_cast<int>(xsimd::batch<Real>::size);
}

template <class Real, class Pixel>
void blend(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Vector = xsimd::batch<Real>;
  const auto* image = static_cast<const Pixel*>(channels.image);
  const auto outside = static_cast<Real>(sampler.outside);
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels);
  for_each_sample<Real>(sampler, tile, [&](const Run<Real>& run, int i, int sample) {
    Real* values = static_cast<Real*>(channels.values) + sample * sampler.sample_stride;
    const Taps<Real> taps(run, sampler.rank, i);
    const Real start = run.is_number[i] != 0 ? 0 : static_cast<Real>(__builtin_nan(""));
    if constexpr (std::is_same_v<Real, Pixel>) {
      for (std::int64_t c = 0; c < in_vectors; c += Vector::size) {
        Vector total(start);
        for (int k = 0; k < taps.count; ++k) {
          const Vector pixel =
              taps.offset[k] < 0 ? Vector(outside) : Vector::load_unaligned(image + taps.offset[k] + c);
          total = multiply_add(pixel, Vector(taps.weight[k]), total);
        }
        total.store_unaligned(values + c);
      }
    }
    for (std::int64_t c = in_vectors; c < channels.count; ++c) {
      const Pixel* plane = image + c * channels.stride;
      Real total = start;
      for (int k = 0; k < taps.count; ++k) {
        total += (taps.offset[k] < 0 ? outside : static_cast<Real>(plane[taps.offset[k]])) * taps.weight[k];
      }
      values[c * sampler.value_channel_stride] = total;
    }
  });
}

/// The sum over the channels of cotangent times pixel.
template <class Real, class Pixel>
Real dot_channels(const Sampler& sampler, const Channels& channels, const Real* cotangent, std::int64_t offset) {
  using Vector = xsimd::batch<Real>;
  Real total = 0;
  if (offset < 0) {
    for (std::int64_t c = 0; c < channels.count; ++c) total += cotangent[c * sampler.value_channel_stride];
    return total * static_cast<Real>(sampler.outside);
  }
  const Pixel* pixel = static_cast<const Pixel*>(channels.image) + offset;
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels);
  if constexpr (std::is_same_v<Real, Pixel>) {
    if (in_vectors > 0) {
      Vector sums(total);
      for (std::int64_t c = 0; c < in_vectors; c += Vector::size) {
        sums = multiply_add(Vector::load_unaligned(pixel + c), Vector::load_unaligned(cotangent + c), sums);
      }
      alignas(64) Real lanes[Vector::size];
      sums.store_aligned(lanes);
      for (const Real lane : lanes) total += lane;
    }
  }
  for (std::int64_t c = in_vectors; c < channels.count; ++c) {
    total += cotangent[c * sampler.value_channel_stride] * static_cast<Real>(pixel[c * channels.stride]);
  }
  return total;
}

/// The derivative along `axis` of the blend of `values`, which holds a number for each tap.
template <class Real>
[[gnu::noinline]] Real blend_slope(const Run<Real>& run, int rank, int i, int axis, const Real* values, int count) {
  Real folded[16];
  for (int a = 0; a < rank; ++a, values = folded) {
    const auto& factors = a == axis ? run.weight_slope[a] : run.weight[a];
    count /= run.taps;
    for (int j = 0; j < count; ++j, values += run.taps) {
      Real total = values[0] * factors[0][i] + values[1] * factors[1][i];
      if (run.taps == 4) total += values[2] * factors[2][i] + values[3] * factors[3][i];
      folded[j] = total;
    }
  }
  return values[0];
}

template <class Real, class Pixel>
void add_position_gradient(const Sampler& sampler, Tile& tile, const Channels& channels) {
  for_each_sample<Real>(sampler, tile, [&](const Run<Real>& run, int i, int sample) {
    const Real* cotangent = static_cast<const Real*>(channels.values) + sample * sampler.sample_stride;
    const Taps<Real> taps(run, sampler.rank, i);
    Real dots[64];
    for (int k = 0; k < taps.count; ++k)
      dots[k] = dot_channels<Real, Pixel>(sampler, channels, cotangent, taps.offset[k]);
    for (int a = 0; a < sampler.rank; ++a) {
      const Real slope = run.position_slope[a][i];
      if (slope == 0) continue;
      columns_of<Real>(tile.gradient)[a][sample] += slope * blend_slope(run, sampler.rank, i, a, dots, taps.count);
    }
  });
}

template <class Real, class Pixel>
void add_image_gradient(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Vector = xsimd::batch<Real>;
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels);
  const auto add = [&](std::int64_t offset, Real weight, const Real* cotangent) {
    if (offset < 0) return;
    Pixel* pixel = static_cast<Pixel*>(channels.image) + (offset - channels.first_offset);
    if constexpr (std::is_same_v<Real, Pixel>) {
      for (std::int64_t c = 0; c < in_vectors; c += Vector::size) {
        multiply_add(Vector::load_unaligned(cotangent + c), Vector(weight), Vector::load_unaligned(pixel + c))
            .store_unaligned(pixel + c);
      }
    }
    for (std::int64_t c = in_vectors; c < channels.count; ++c) {
      pixel[c * channels.stride] += static_cast<Pixel>(cotangent[c * sampler.value_channel_stride] * weight);
    }
  };
  for_each_sample<Real>(sampler, tile, [&](const Run<Real>& run, int i, int sample) {
    if (run.is_number[i] == 0) return;
    const Real* cotangent = static_cast<const Real*>(channels.values) + sample * sampler.sample_stride;
    const Taps<Real> taps(run, sampler.rank, i);
    for (int k = 0; k < taps.count; ++k) add(taps.offset[k], taps.weight[k], cotangent);
  });
}

/// The cotangent has the image's type, like the result.
template <class Real, class Pixel>
void add_nearest_gradient(const Sampler& sampler, Tile& tile, const Channels& channels) {
  for_each_sample<Real>(sampler, tile, [&](const Run<Real>& run, int i, int sample) {
    const std::int64_t offset = nearest_offset(run, sampler.rank, i);
    if (run.is_number[i] == 0 || offset < 0) return;
    const Pixel* cotangent = static_cast<const Pixel*>(channels.values) + sample * sampler.sample_stride;
    Pixel* pixel = static_cast<Pixel*>(channels.image) + (offset - channels.first_offset);
    for (std::int64_t c = 0; c < channels.count; ++c) {
      pixel[c * channels.stride] += cotangent[c * sampler.value_channel_stride];
    }
  });
}

template <class Real, class Pixel>
TapLoops loops_for(Mode mode) {
  const bool is_nearest = mode == Mode::nearest;
  TapLoops loops{is_nearest ? copy_nearest<Real, sizeof(Pixel)> : blend<Real, Pixel>,
                 is_nearest ? nullptr : add_position_gradient<Real, Pixel>, nullptr};
  if constexpr (std::is_floating_point_v<Pixel>) {
    loops.add_image_gradient = is_nearest ? add_nearest_gradient<Real, Pixel> : add_image_gradient<Real, Pixel>;
  }
  return loops;
}

template <class Real>
TapLoops choose_pixel(const Sampler& sampler) {
  switch (sampler.image) {
    case DType::boolean:
    case DType::u8: return loops_for<Real, std::uint8_t>(sampler.mode);
    case DType::i32: return loops_for<Real, std::int32_t>(sampler.mode);
    case DType::i64: return loops_for<Real, std::int64_t>(sampler.mode);
    case DType::f32: return loops_for<Real, float>(sampler.mode);
    default: return loops_for<Real, Real>(sampler.mode);
  }
}

TapLoops choose(const Sampler& sampler) {
  return sampler.working == DType::f32 ? choose_pixel<float>(sampler) : choose_pixel<double>(sampler);
}

}  // namespace
}  // namespace sampling

const sample::TapTable general_taps = {sampling::choose};

}  // namespace weft::cpu::WEFT_ISA
