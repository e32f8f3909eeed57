// The tap loops that serve every dtype, layout, size and padding. A run of samples lists its taps with vector
// arithmetic; pixels are then read one by one, or a vector of channels at a time where those are adjacent.
#include <cstring>

#include "backends/cpu/native/sampling/run.hpp"

namespace weft::cpu::WEFT_ISA {
namespace sampling {
namespace {

/// Keeps the loop around it scalar, where the compiler would choose slow gather instructions.
inline void stay_scalar() { asm volatile(""); }

template <class Real, class Pixel>
Real read_tap(const Pixel* plane, std::int64_t offset, Real outside) {
  stay_scalar();
  return offset < 0 ? outside : static_cast<Real>(plane[offset]);
}

template <class Real>
xsimd::batch<Real> read_channels(const Real* image, std::int64_t offset, Real outside) {
  return offset < 0 ? xsimd::batch<Real>(outside) : xsimd::batch<Real>::load_unaligned(image + offset);
}

/// How many channels lie side by side in whole vectors, on both sides and in one type.
template <class Real, class Pixel>
std::int64_t vector_channels(const Sampler& sampler, const Channels& channels) {
  if (!std::is_same_v<Real, Pixel> || channels.stride != 1 || sampler.value_channel_stride != 1) return 0;
  return channels.count - channels.count % static_cast<int>(xsimd::batch<Real>::size);
}

template <class Real, class Pixel>
void copy_nearest(const Sampler& sampler, Tile& tile, const Channels& channels) {
  Pixel outside, no_value;
  std::memcpy(&outside, sampler.outside_bytes, sizeof outside);
  std::memcpy(&no_value, sampler.no_value_bytes, sizeof no_value);
  const std::int64_t step = sampler.sample_stride;
  for_each_run<Real, Pixel>(sampler, tile, channels, [&](const Run<Real>& run, Pixel* values) {
    const auto* plane = static_cast<const Pixel*>(channels.image);
    const auto missing = [&](int i) { return run.zero_or_nan[i] == 0 ? outside : no_value; };
    if (step >= widest_vector) {
      for (int i = 0; i < run.count; ++i, values += step) {
        if (run.offset[0][i] >= 0) {
          std::memcpy(values, plane + run.offset[0][i], step * sizeof(Pixel));
        } else {
          for (std::int64_t c = 0; c < step; ++c) values[c] = missing(i);
        }
      }
      return;
    }
    for (std::int64_t c = 0; c < channels.count;
         ++c, plane += channels.stride, values += sampler.value_channel_stride) {
      for (int i = 0, count = run.count; i < count; ++i) {
        stay_scalar();
        values[i * step] = run.offset[0][i] >= 0 ? plane[run.offset[0][i]] : missing(i);
      }
    }
  });
}

template <class Real, class Pixel>
void blend(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Vector = xsimd::batch<Real>;
  const auto* image = static_cast<const Pixel*>(channels.image);
  const auto outside = static_cast<Real>(sampler.outside);
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels), step = sampler.sample_stride;
  for_each_run<Real, Real>(sampler, tile, channels, [&](const Run<Real>& run, Real* values) {
    if constexpr (std::is_same_v<Real, Pixel>) {
      for (int i = 0; in_vectors > 0 && i < run.count; ++i) {
        for (std::int64_t c = 0; c < in_vectors; c += Vector::size) {
          Vector total(run.zero_or_nan[i]);
          for (int k = 0; k < run.taps; ++k) {
            total = multiply_add(read_channels(image + c, run.offset[k][i], outside), Vector(run.weight[k][i]), total);
          }
          total.store_unaligned(values + i * step + c);
        }
      }
    }
    for (std::int64_t c = in_vectors; c < channels.count; ++c) {
      const Pixel* plane = image + c * channels.stride;
      Real* totals = values + c * sampler.value_channel_stride;
      for (int k = 0; k < run.taps; k += 2) {
        for (int i = 0; i < run.count; ++i) {
          const Real pair = read_tap(plane, run.offset[k][i], outside) * run.weight[k][i] +
                            read_tap(plane, run.offset[k + 1][i], outside) * run.weight[k + 1][i];
          totals[i * step] = pair + (k == 0 ? run.zero_or_nan[i] : totals[i * step]);
        }
      }
    }
  });
}

/// Adds to the tile's gradient, given each tap's sum over the channels of cotangent times pixel.
template <class Real>
[[gnu::noinline]] void add_slopes(const Run<Real>& run, int rank, const Real (*dots)[run_length], Tile& tile) {
  using Vector = xsimd::batch<Real>;
  const Vector zero(Real{0});
  for (int axis = 0; axis < rank; ++axis) {
    for (int i = 0; i < run.count; i += Vector::size) {
      Vector folded[max_taps];
      for (int k = 0; k < run.taps; ++k) folded[k] = Vector::load_aligned(dots[k] + i);
      for (int a = 0, count = run.taps; a < rank; ++a) {
        const auto& factors = a == axis ? run.axis_slope[a] : run.axis_weight[a];
        count >>= run.axis_taps / 2;
        for (int j = 0; j < count; ++j) {
          Vector total = zero;
          for (int k = 0; k < run.axis_taps; ++k) {
            total = multiply_add(folded[j * run.axis_taps + k], Vector::load_aligned(factors[k] + i), total);
          }
          folded[j] = total;
        }
      }
      const Vector slope = Vector::load_aligned(run.position_slope[axis] + i);
      Real* gradient = columns_of<Real>(tile.gradient)[axis] + run.first + i;
      (Vector::load_aligned(gradient) + xsimd::select(slope == zero, zero, slope * folded[0])).store_aligned(gradient);
    }
  }
}

template <class Real, int Count>
Real sum_of(const Real* values) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    Real halves[Count / 2];
    for (int i = 0; i < Count / 2; ++i) halves[i] = values[i] + values[i + Count / 2];
    return sum_of<Real, Count / 2>(halves);
  }
}

template <class Real, class Pixel>
void add_position_gradient(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Vector = xsimd::batch<Real>;
  const auto* image = static_cast<const Pixel*>(channels.image);
  const auto outside = static_cast<Real>(sampler.outside);
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels), step = sampler.sample_stride;
  for_each_run<Real, Real>(sampler, tile, channels, [&](const Run<Real>& run, const Real* cotangent) {
    alignas(64) Real dots[max_taps][run_length];
    std::memset(dots, 0, run.taps * sizeof dots[0]);
    if constexpr (std::is_same_v<Real, Pixel>) {
      for (int i = 0; in_vectors > 0 && i < run.count; ++i) {
        for (int k = 0; k < run.taps; ++k) {
          Vector sums(Real{0});
          for (std::int64_t c = 0; c < in_vectors; c += Vector::size) {
            const Vector pixels = read_channels(image + c, run.offset[k][i], outside);
            const Vector weights = Vector::load_unaligned(cotangent + i * step + c);
            sums = multiply_add(xsimd::select(weights == Vector(Real{0}), weights, pixels), weights, sums);
          }
          alignas(64) Real lanes[Vector::size];
          sums.store_aligned(lanes);
          dots[k][i] = sum_of<Real, Vector::size>(lanes);
        }
      }
    }
    for (std::int64_t c = in_vectors; c < channels.count; ++c) {
      const Pixel* plane = image + c * channels.stride;
      const Real* values = cotangent + c * sampler.value_channel_stride;
      for (int k = 0; k < run.taps; k += 2) {
        for (int i = 0; i < run.count; ++i) {
          // A sample that was masked out sends nothing, even beside a pixel that is NaN.
          if (values[i * step] == 0) continue;
          for (int tap = k; tap < k + 2; ++tap)
            dots[tap][i] += read_tap(plane, run.offset[tap][i], outside) * values[i * step];
        }
      }
    }
    add_slopes(run, sampler.rank, dots, tile);
  });
}

/// `Value` is the cotangent's type, which for nearest is the image's.
template <class Real, class Pixel, class Value>
void add_image_gradient(const Sampler& sampler, Tile& tile, const Channels& channels) {
  using Vector = xsimd::batch<Real>;
  auto* image = static_cast<Pixel*>(channels.image);
  const std::int64_t in_vectors = vector_channels<Real, Pixel>(sampler, channels), step = sampler.sample_stride;
  const std::int64_t first_offset = channels.first_offset;
  for_each_run<Real, Value>(sampler, tile, channels, [&](const Run<Real>& run, const Value* cotangent) {
    if constexpr (std::is_same_v<Real, Pixel>) {
      for (int i = 0; in_vectors > 0 && i < run.count; ++i) {
        for (int k = 0; k < run.taps; ++k) {
          for (std::int64_t c = 0; run.offset[k][i] >= 0 && c < in_vectors; c += Vector::size) {
            Real* pixels = image + (run.offset[k][i] - first_offset + c);
            const Vector values = Vector::load_unaligned(cotangent + i * step + c);
            multiply_add(values, Vector(run.weight[k][i]), Vector::load_unaligned(pixels)).store_unaligned(pixels);
          }
        }
      }
    }
    for (std::int64_t c = in_vectors; c < channels.count; ++c) {
      Pixel* plane = image + c * channels.stride;
      const Value* values = cotangent + c * sampler.value_channel_stride;
      for (int k = 0; k < run.taps; ++k) {
        for (int i = 0; i < run.count; ++i) {
          const std::int64_t offset = run.offset[k][i];
          if (offset >= 0) plane[offset - first_offset] += static_cast<Pixel>(values[i * step] * run.weight[k][i]);
        }
      }
    }
  });
}

template <class Real>
int list_taps(const Sampler& sampler, const Tile& tile, int sample, std::int64_t* offsets) {
  using Vector = xsimd::batch<Real>;
  const int lane = sample % static_cast<int>(Vector::size), taps = detail::taps_along_an_axis(sampler.mode);
  int count = 1;
  offsets[0] = 0;
  for (int a = 0; a < sampler.rank; ++a) {
    const AxisRules<Real> axis(sampler, a);
    const Vector coordinate = Vector::load_aligned(columns_of<Real>(tile.coordinates)[a] + sample - lane);
    if (__builtin_isnan(coordinate.get(lane))) return 0;
    const Vector cell = locate(sampler, axis, tile, a, sample - lane, ~xsimd::isnan(coordinate)).cell;
    std::int64_t before[max_taps];
    std::memcpy(before, offsets, count * sizeof before[0]);
    int listed = 0;
    for (int k = 0; k < taps; ++k) {
      const auto index =
          static_cast<std::int64_t>(axis.padded_tap(cell + Vector(static_cast<Real>(taps == 4 ? k - 1 : k))).get(lane));
      if (index < 0 || index >= sampler.axes[a].size) continue;
      for (int i = 0; i < count; ++i) offsets[listed++] = before[i] + index * sampler.axes[a].stride;
    }
    count = listed;
  }
  return count;
}

template <class Real, class Pixel>
TapLoops loops_for(Mode mode) {
  const bool is_nearest = mode == Mode::nearest;
  TapLoops loops{is_nearest ? copy_nearest<Real, Pixel> : blend<Real, Pixel>,
                 is_nearest ? nullptr : add_position_gradient<Real, Pixel>, nullptr, list_taps<Real>};
  if constexpr (std::is_floating_point_v<Pixel>) {
    loops.add_image_gradient =
        is_nearest ? add_image_gradient<Real, Pixel, Pixel> : add_image_gradient<Real, Pixel, Real>;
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
    case DType::f64: break;
  }
  return loops_for<Real, Real>(sampler.mode);
}

TapLoops choose(const Sampler& sampler) {
  return sampler.working == DType::f32 ? choose_pixel<float>(sampler) : choose_pixel<double>(sampler);
}

}  // namespace
}  // namespace sampling

const sample::TapTable general_taps = {sampling::choose};

}  // namespace weft::cpu::WEFT_ISA
