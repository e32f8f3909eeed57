// Winograd's transforms. Along one axis, results = A^T (G taps * B^T pixels): the two are evaluated as polynomials at
// 0, p, -p, q, -q and infinity, multiplied there, and interpolated. The gradient for the taps runs A and G backwards.

#include "backends/cpu/native/conv/winograd_loops.hpp"
#include "backends/cpu/native/conv/ending_lanes.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;
using Vector = xsimd::batch<float>;
constexpr int lanes = Vector::size;

// Nearer to 1 than the usual 1 and 2, which keeps the coefficients, and so the rounding errors, small.
constexpr float p = 0.625F, q = 1.5F, pp = p * p, qq = q * q;
constexpr float scale_0 = 1 / (pp * qq), scale_p = 1 / (2 * pp * (pp - qq)), scale_q = 1 / (2 * qq * (qq - pp));

[[gnu::always_inline]] inline Vector plus_scaled(Vector base, float factor, Vector x) {
  return multiply_add(Vector(factor), x, base);
}

struct FromPixels {
  static constexpr int in = 6, out = 6;
  [[gnu::always_inline]] static void apply(const Vector* d, Vector* v) {
    const Vector even_p = plus_scaled(d[4], -qq, d[2]), odd_p = plus_scaled(d[3], -qq, d[1]);
    const Vector even_q = plus_scaled(d[4], -pp, d[2]), odd_q = plus_scaled(d[3], -pp, d[1]);
    v[0] = plus_scaled(plus_scaled(d[4], -pp - qq, d[2]), pp * qq, d[0]);
    v[1] = plus_scaled(even_p, p, odd_p);
    v[2] = plus_scaled(even_p, -p, odd_p);
    v[3] = plus_scaled(even_q, q, odd_q);
    v[4] = plus_scaled(even_q, -q, odd_q);
    v[5] = plus_scaled(plus_scaled(d[5], -pp - qq, d[3]), pp * qq, d[1]);
  }
};

struct FromTaps {
  static constexpr int in = 3, out = 6;
  [[gnu::always_inline]] static void apply(const Vector* g, Vector* u) {
    const Vector even_p = plus_scaled(g[0] * scale_p, pp * scale_p, g[2]);
    const Vector even_q = plus_scaled(g[0] * scale_q, qq * scale_q, g[2]);
    u[0] = g[0] * scale_0;
    u[1] = plus_scaled(even_p, p * scale_p, g[1]);
    u[2] = plus_scaled(even_p, -p * scale_p, g[1]);
    u[3] = plus_scaled(even_q, q * scale_q, g[1]);
    u[4] = plus_scaled(even_q, -q * scale_q, g[1]);
    u[5] = g[2];
  }
};

struct ToResults {
  static constexpr int in = 6, out = 4;
  [[gnu::always_inline]] static void apply(const Vector* m, Vector* y) {
    const Vector even_p = m[1] + m[2], odd_p = m[1] - m[2], even_q = m[3] + m[4], odd_q = m[3] - m[4];
    y[0] = m[0] + even_p + even_q;
    y[1] = plus_scaled(odd_p * p, q, odd_q);
    y[2] = plus_scaled(even_p * pp, qq, even_q);
    y[3] = plus_scaled(plus_scaled(m[5], p * pp, odd_p), q * qq, odd_q);
  }
};

struct FromCotangent {
  static constexpr int in = 4, out = 6;
  [[gnu::always_inline]] static void apply(const Vector* y, Vector* m) {
    const Vector even_p = plus_scaled(y[0], pp, y[2]), odd_p = plus_scaled(y[1], pp, y[3]);
    const Vector even_q = plus_scaled(y[0], qq, y[2]), odd_q = plus_scaled(y[1], qq, y[3]);
    m[0] = y[0];
    m[1] = plus_scaled(even_p, p, odd_p);
    m[2] = plus_scaled(even_p, -p, odd_p);
    m[3] = plus_scaled(even_q, q, odd_q);
    m[4] = plus_scaled(even_q, -q, odd_q);
    m[5] = y[3];
  }
};

struct ToTaps {
  static constexpr int in = 6, out = 3;
  [[gnu::always_inline]] static void apply(const Vector* u, Vector* g) {
    const Vector even_p = (u[1] + u[2]) * scale_p, even_q = (u[3] + u[4]) * scale_q;
    g[0] = plus_scaled(even_p + even_q, scale_0, u[0]);
    g[1] = plus_scaled((u[1] - u[2]) * (p * scale_p), q * scale_q, u[3] - u[4]);
    g[2] = plus_scaled(plus_scaled(u[5], pp, even_p), qq, even_q);
  }
};

/// Along both axes of a square, which is read through load(y, x) and written through store(y, x, value).
template <class Transform, class Load, class Store>
[[gnu::always_inline]] inline void transform(const Load& load, const Store& store) {
  Vector half[Transform::in][Transform::out], from[Transform::in], to[Transform::out];
#pragma GCC unroll 6
  for (int y = 0; y < Transform::in; ++y) {
#pragma GCC unroll 6
    for (int x = 0; x < Transform::in; ++x) from[x] = load(y, x);
    Transform::apply(from, half[y]);
  }
#pragma GCC unroll 6
  for (int x = 0; x < Transform::out; ++x) {
#pragma GCC unroll 6
    for (int y = 0; y < Transform::in; ++y) from[y] = half[y][x];
    Transform::apply(from, to);
#pragma GCC unroll 6
    for (int y = 0; y < Transform::out; ++y) store(y, x, to[y]);
  }
}

/// A run's pixels, with a plane in each lane. There is room to transpose a whole square at any column.
using Row = Vector[longest_tile_run * winograd_side + 2 + lanes + 1];

int64_t within(int64_t value, int64_t low, int64_t high) { return value < low ? low : value > high ? high : value; }

/// Asks for the same pixels of the tiles below. So many planes at once are more streams than the CPU follows.
[[gnu::always_inline]] inline void prefetch_below(const TileRun& run, const float* pixels) {
  for (int i = 0; i < lanes; ++i) prefetch_at(pixels, (i * run.plane_stride + winograd_side * run.width) * 4);
}

[[gnu::noinline]] void load_row(const TileRun& run, int64_t plane, int64_t y, int64_t count, Row row) {
  const bool is_inside = y >= 0 && y < run.height;
  const int64_t first = within(-run.x, 0, count), last = is_inside ? within(run.width - run.x, first, count) : first;
  for (int64_t x = 0; x < first; ++x) row[x] = Vector(0.0F);
  for (int64_t x = first; x < last; x += lanes) {
    const float* const from = run.pixels + plane * run.plane_stride + y * run.width + run.x + x;
    Vector square[lanes];
    load_square(from, run.plane_stride, run.planes - plane, last - x, square);
    prefetch_below(run, from);
    transpose_square(square);
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) row[x + i] = square[i];
  }
  for (int64_t x = last; x < count; ++x) row[x] = Vector(0.0F);
}

/// With the channels last: calls visit(plane, lanes) for each vector of a tile. `lanes[x]` are those of column x, and
/// none where that is outside.
template <int Side, class Visit>
[[gnu::always_inline]] inline void for_each_vector(const TileRun& run, int64_t left, const Visit& visit) {
  const auto visit_with = [&]<int... X>(int64_t first, int64_t last, int64_t count,
                                        std::integer_sequence<int, X...>) __attribute__((always_inline)) {
    const FirstLanes<float> parts[] = {FirstLanes<float>(left + X >= 0 && left + X < run.width ? count : 0)...};
    for (int64_t plane = first; plane < last; plane += lanes) visit(plane, parts);
  };
  for (int64_t plane = 0, last = 0; plane < run.planes; plane = last) {
    last = run.planes - plane < lanes ? run.planes : run.planes / lanes * lanes;
    visit_with(plane, last, last - plane, std::make_integer_sequence<int, Side>());
  }
}

/// It may lie outside the image, where no pointer may be computed.
[[gnu::always_inline]] inline float* element_at(const float* pixels, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<float*>(reinterpret_cast<std::intptr_t>(pixels) + offset * int64_t{sizeof(float)});
}

template <class Transform>
void from_tiles_of_pixels(const TileRun run) {
  const int64_t first = -run.y, last = run.height - run.y;
  for (int64_t tile = 0; tile < run.tiles; ++tile) {
    const int64_t left = run.x + tile * winograd_side;
    for_each_vector<Transform::in>(
        run, left, [&](int64_t plane, const FirstLanes<float>* parts) __attribute__((always_inline)) {
          const int64_t corner = (run.y * run.width + left) * run.pixel_stride + plane;
          float* const values = run.values + tile * run.tile_stride + plane;
          transform<Transform>(
              [&](int y, int x) __attribute__((always_inline)) {
                if (y < first || y >= last) return Vector(0.0F);
                return parts[x].load(element_at(run.pixels, corner + (y * run.width + x) * run.pixel_stride));
              },
              [&](int y, int x, Vector v) { v.store_unaligned(values + (6 * y + x) * run.point_stride); });
        });
  }
}

template <bool HasEnding>
bool to_pixels(const TileRun run) {
  Vector alarms[winograd_side] = {0.0F, 0.0F, 0.0F, 0.0F};
  const int64_t rows = run.height - run.y;
  for (int64_t tile = 0; tile < run.tiles; ++tile) {
    const int64_t left = run.x + tile * winograd_side, columns = run.width - left;
    for (int64_t plane = 0; plane < run.planes; plane += lanes) {
      const FirstLanes<float> part(run.planes - plane);
      const int64_t corner = (run.y * run.width + left) * run.pixel_stride + plane;
      const float* const values = run.values + tile * run.tile_stride + plane;
      const auto store = [&](const auto& end) __attribute__((always_inline)) {
        transform<ToResults>(
            [&](int y, int x) { return Vector::load_unaligned(values + (6 * y + x) * run.point_stride); },
            [&](int y, int x, Vector v) __attribute__((always_inline)) {
              alarms[y] = multiply_add(v, Vector(0.0F), alarms[y]);
              const int64_t at = corner + (y * run.width + x) * run.pixel_stride;
              if (y < rows && x < columns) part.store(run.pixels + at, end(v, at));
            });
      };
      if constexpr (HasEnding) {
        store(EndingLanes(run.ending, plane, part));
      } else {
        store([](Vector v, int64_t) { return v; });
      }
    }
  }
  return !xsimd::any(xsimd::isnan(alarms[0] + alarms[1] + alarms[2] + alarms[3]));
}

template <class Transform>
void from_tiles(const TileRun& run) {
  if (run.pixel_stride > 1) return from_tiles_of_pixels<Transform>(run);
  const int64_t point_stride = run.point_stride;
  for (int64_t plane = 0; plane < run.planes; plane += lanes) {
    Row rows[Transform::in];
    for (int y = 0; y < Transform::in; ++y) {
      load_row(run, plane, run.y + y, (run.tiles - 1) * winograd_side + Transform::in, rows[y]);
    }
    for (int64_t tile = 0; tile < run.tiles; ++tile) {
      float* const values = run.values + tile * run.tile_stride + plane;
      transform<Transform>([&](int y, int x) { return rows[y][tile * winograd_side + x]; },
                           [&](int y, int x, Vector v) { v.store_unaligned(values + (6 * y + x) * point_stride); });
    }
  }
}

/// Writes up to a vector's worth of `count` vectors, transposed, to `rows` rows. Returns 0, or NaN if one is not
/// finite.
[[gnu::always_inline]] inline Vector store_transposed(const Vector* from, int64_t count, float* to, int64_t stride,
                                                      int64_t rows) {
  const Vector zero(0.0F);
  Vector square[lanes], alarm = zero;
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) square[i] = i < count ? from[i] : zero;
  transpose_square(square);
  const FirstLanes<float> part(count);
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) {
    if (i >= rows) break;
    part.store(to + i * stride, square[i]);
    alarm = multiply_add(square[i], zero, alarm);
  }
  return alarm;
}

bool to_results(const TileRun& given) {
  if (given.pixel_stride > 1) return given.ending.terms != nullptr ? to_pixels<true>(given) : to_pixels<false>(given);
  const TileRun run = given;
  const int64_t count = within(run.width - run.x, 0, run.tiles * winograd_side);
  Vector alarm(0.0F);
  for (int64_t plane = 0; plane < run.planes; plane += lanes) {
    Row rows[winograd_side];
    for (int64_t tile = 0; tile < run.tiles; ++tile) {
      const float* const values = run.values + tile * run.tile_stride + plane;
      transform<ToResults>(
          [&](int y, int x) { return Vector::load_unaligned(values + (6 * y + x) * run.point_stride); },
          [&](int y, int x, Vector v) { rows[y][tile * winograd_side + x] = v; });
    }
    for (int64_t y = 0; y < winograd_side && run.y + y < run.height; ++y) {
      float* const to = run.pixels + plane * run.plane_stride + (run.y + y) * run.width + run.x;
      for (int64_t x = 0; x < count; x += lanes) {
        prefetch_below(run, to + x);
        alarm += store_transposed(rows[y] + x, count - x, to + x, run.plane_stride, run.planes - plane);
      }
    }
  }
  return !xsimd::any(xsimd::isnan(alarm));
}

constexpr int taps = 9;

template <bool IsMirrored, bool HasVectors = false>
void from_filters_as(const FilterBlock block) {
  for (int64_t channel = 0; channel < block.channels; ++channel) {
    for (int64_t filter = 0; filter < block.filters; filter += lanes) {
      Vector g[taps + lanes];
#pragma GCC unroll 9
      for (int tap = 0; HasVectors && tap < taps; ++tap) {
        const float* const vector =
            block.taps + filter * block.filter_stride + (channel * block.channel_stride + tap) * lanes;
        g[tap] = Vector::load_unaligned(vector);
        prefetch_ahead(vector);
      }
#pragma GCC unroll 4
      for (int tap = 0; !HasVectors && tap < taps; tap += lanes) {
        load_square(block.taps + filter * block.filter_stride + channel * block.channel_stride + tap,
                    block.filter_stride, block.filters - filter, taps - tap, g + tap);
        transpose_square(g + tap);
      }
      float* const values = block.values + channel * block.row_stride + filter;
      transform<FromTaps>(
          [&](int y, int x) { return g[IsMirrored ? taps - 1 - 3 * y - x : 3 * y + x]; },
          [&](int y, int x, Vector v) { v.store_unaligned(values + (6 * y + x) * block.point_stride); });
    }
  }
}

void from_filters(const FilterBlock& block) {
  if (block.has_vectors) return from_filters_as<false, true>(block);
  return block.is_mirrored ? from_filters_as<true>(block) : from_filters_as<false>(block);
}

bool to_filter_gradient(const FilterBlock& given) {
  const FilterBlock block = given;
  Vector alarm(0.0F);
  for (int64_t filter = 0; filter < block.filters; filter += lanes) {
    for (int64_t channel = 0; channel < block.channels; ++channel) {
      const float* const values = block.values + channel * block.row_stride + filter;
      Vector g[taps + lanes];
      transform<ToTaps>([&](int y, int x) { return Vector::load_unaligned(values + (6 * y + x) * block.point_stride); },
                        [&](int y, int x, Vector v) { g[3 * y + x] = v; });
      float* const to = block.taps + filter * block.filter_stride + channel * block.channel_stride;
#pragma GCC unroll 4
      for (int tap = 0; tap < taps; tap += lanes) {
        alarm += store_transposed(g + tap, taps - tap, to + tap, block.filter_stride, block.filters - filter);
      }
    }
  }
  return !xsimd::any(xsimd::isnan(alarm));
}

void to_energies(const float* pixels, int64_t planes, int64_t plane_stride, int64_t count, double* energies) {
  constexpr int64_t planes_at_once = 4;
  Vector tops[longest_energy_run / lanes], sums[longest_energy_run / lanes];
  for (int64_t i = 0; i * lanes < count; ++i) tops[i] = sums[i] = Vector(0.0F);
  for (int64_t first = 0; first < planes; first += planes_at_once) {
    for (int64_t i = 0; i * lanes < count; ++i) {
      const FirstLanes<float> part(count - i * lanes);
      Vector top = tops[i], sum = sums[i];
#pragma GCC unroll 4
      for (int64_t plane = first; plane < first + planes_at_once; ++plane) {
        if (plane >= planes) break;
        const Vector magnitude = xsimd::abs(part.load(pixels + plane * plane_stride + i * lanes));
        top = xsimd::max(top, magnitude);
        sum += magnitude;
      }
      tops[i] = top;
      sums[i] = sum;
    }
  }
  const float *const top = reinterpret_cast<float*>(tops), *const sum = reinterpret_cast<float*>(sums);
  for (int64_t i = 0; i < count; ++i) energies[i] = static_cast<double>(top[i]) * sum[i];
}

/// Lane i gets the fold of vector i's lanes.
template <int Half = lanes / 2>
[[gnu::always_inline]] inline Vector fold_each(Vector* vectors, const auto& combine) {
#pragma GCC unroll 8
  for (int i = 0; i < Half; ++i) {
    exchange_blocks<Half>(vectors[i], vectors[i + Half]);
    vectors[i] = combine(vectors[i], vectors[i + Half]);
  }
  if constexpr (Half > 1) return fold_each<Half / 2>(vectors, combine);
  return vectors[0];
}

void pixels_to_energies(const float* pixels, int64_t channels, int64_t count, double* energies) {
  const int64_t whole = (channels - 1) / lanes * lanes;
  const FirstLanes<float> last(channels - whole);
  for (int64_t first = 0; first < count; first += lanes) {
    Vector tops[lanes], sums[lanes];
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) {
      const float* const pixel = pixels + (first + i < count ? first + i : first) * channels;
      prefetch_ahead(pixel);
      tops[i] = sums[i] = xsimd::abs(last.load(pixel + whole));
      for (int64_t channel = 0; channel < whole; channel += lanes) {
        const Vector magnitude = xsimd::abs(Vector::load_unaligned(pixel + channel));
        tops[i] = xsimd::max(tops[i], magnitude);
        sums[i] += magnitude;
      }
    }
    float top[lanes], sum[lanes];
    fold_each(tops, [](Vector a, Vector b) { return xsimd::max(a, b); }).store_unaligned(top);
    fold_each(sums, [](Vector a, Vector b) { return a + b; }).store_unaligned(sum);
    for (int64_t i = 0; i < within(count - first, 0, lanes); ++i)
      energies[first + i] = static_cast<double>(top[i]) * sum[i];
  }
}

}  // namespace

const WinogradLoops winograd_loops = {from_tiles<FromPixels>, from_filters, from_tiles<FromCotangent>, to_results,
                                      to_filter_gradient,     to_energies,  pixels_to_energies};

}  // namespace weft::cpu::WEFT_ISA
