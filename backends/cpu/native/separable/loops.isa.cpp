// Weighted sums of rows.

#include "backends/cpu/native/separable/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;

/// Linear enlarging has two taps a row, too few to hide the cost of looking them up: this does so once a row.
template <class T>
void blend_two_rows(const T* first, const T* second, const T* weights, int64_t width, T* to) {
  using Vector = xsimd::batch<T>;
  const Vector first_weight(weights[0]);
  const Vector second_weight(weights[1]);
  const auto blend = [&](int64_t column) {
    const Vector term = first_weight * Vector::load_unaligned(first + column);
    multiply_add(second_weight, Vector::load_unaligned(second + column), term).store_unaligned(to + column);
  };
  const int64_t last_column = width - int64_t{Vector::size};
  for (int64_t column = 0; column < last_column; column += Vector::size) blend(column);
  blend(last_column);
}

/// Sums `Vectors` vectors at a time, so that they share each tap's index and weight.
template <class T, int Vectors>
[[gnu::always_inline]] inline void sum_vectors(const TapRun<T> run) {
  using Vector = xsimd::batch<T>;
  constexpr int64_t lanes = Vector::size;
  const int64_t last_column = run.width - Vectors * lanes;
  for (int64_t plane = 0; plane < run.planes; ++plane) {
    const T* from = run.from + plane * run.from_stride;
    T* to = run.to + plane * run.to_stride;
    for (int64_t i = 0; i < run.outputs; ++i, to += run.pitch) {
      const int64_t first = run.starts[i];
      const int64_t last = run.starts[i + 1];
      if (last - first == 2) {
        blend_two_rows(from + (run.indices[first] - run.first_input) * run.pitch,
                       from + (run.indices[first + 1] - run.first_input) * run.pitch, run.weights + first, run.width,
                       to);
        continue;
      }
      for (int64_t next = 0; next < run.width; next += Vectors * lanes) {
        const int64_t column = next < last_column ? next : last_column;
        // Minus zero is the sum of nothing that leaves every sign alone.
        Vector sums[Vectors];
        for (Vector& sum : sums) sum = Vector(first < last ? T{-0.0} : T{0});
        for (int64_t t = first; t < last; ++t) {
          const T* row = from + ((run.indices[t] - run.first_input) * run.pitch + column);
          const Vector weight(run.weights[t]);
          for (int v = 0; v < Vectors; ++v) {
            sums[v] = multiply_add(weight, Vector::load_unaligned(row + v * lanes), sums[v]);
          }
        }
        for (int v = 0; v < Vectors; ++v) sums[v].store_unaligned(to + column + v * lanes);
      }
    }
  }
}

/// In double, since a lone row may be the mean of millions of values.
template <class T>
void sum_scalars(const TapRun<T> run) {
  for (int64_t plane = 0; plane < run.planes; ++plane) {
    const T* from = run.from + plane * run.from_stride;
    T* to = run.to + plane * run.to_stride;
    for (int64_t i = 0; i < run.outputs; ++i) {
      for (int64_t column = 0; column < run.width; ++column) {
        double sum = run.starts[i] < run.starts[i + 1] ? -0.0 : 0.0;
        for (int64_t t = run.starts[i]; t < run.starts[i + 1]; ++t) {
          sum += static_cast<double>(run.weights[t]) * from[(run.indices[t] - run.first_input) * run.pitch + column];
        }
        to[i * run.pitch + column] = static_cast<T>(sum);
      }
    }
  }
}

template <class T>
void sum_taps(const TapRun<T>& run) {
  constexpr int64_t lanes = xsimd::batch<T>::size;
  if (run.width == transposed_rows && run.pitch == transposed_rows) {
    // The width of every transposed tile: as a constant, it removes the column loop and a multiplication a tap.
    TapRun<T> tile = run;
    tile.width = tile.pitch = transposed_rows;
    return sum_vectors<T, transposed_rows / lanes>(tile);
  }
  if (run.width < lanes) return sum_scalars(run);
  if (run.width < 2 * lanes) return sum_vectors<T, 1>(run);
  if (run.width < 4 * lanes || (run.width > 4 * lanes && run.width <= 6 * lanes)) return sum_vectors<T, 2>(run);
  sum_vectors<T, 4>(run);
}

#if defined(__AVX2__)
using Floats = xsimd::batch<float>;
constexpr int lanes = Floats::size;

[[gnu::always_inline]] inline Floats load_as_floats(const float* from) { return Floats::load_unaligned(from); }
[[gnu::always_inline]] inline Floats load_as_floats(const std::uint8_t* from) {
#if defined(__AVX512F__)
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
#else
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
#endif
}

/// Up to four taps at a time, which are few enough streams for the CPU to follow. The row is at least a vector wide.
template <class Element, int Taps>
void add_rows(const RowSum& sum, int64_t first) {
  const Element* rows[Taps];
  Floats weights[Taps];
  for (int t = 0; t < Taps; ++t) {
    rows[t] = static_cast<const Element*>(sum.from) + sum.rows[first + t] * sum.row_stride;
    weights[t] = Floats(sum.weights[first + t]);
  }
  float* const to = sum.to;
  const auto total_at = [&](int64_t column) __attribute__((always_inline)) {
    Floats total = first > 0 ? Floats::load_unaligned(to + column) : Floats(-0.0F);
    for (int t = 0; t < Taps; ++t) total = multiply_add(weights[t], load_as_floats(rows[t] + column), total);
    return total;
  };
  const int64_t last = sum.width - lanes;
  const Floats end = total_at(last);
#pragma GCC unroll 2
  for (int64_t column = 0; column < last; column += lanes) total_at(column).store_unaligned(to + column);
  end.store_unaligned(to + last);
}

template <class Element>
void sum_whole_rows(const RowSum& sum) {
  constexpr void (*by_taps[])(const RowSum&, int64_t) = {add_rows<Element, 1>, add_rows<Element, 2>,
                                                         add_rows<Element, 3>, add_rows<Element, 4>};
  for (int64_t first = 0; first < sum.taps; first += 4)
    by_taps[sum.taps - first < 4 ? sum.taps - first - 1 : 3](sum, first);
}

[[gnu::always_inline]] inline Floats with_term(Floats sum, const float* window, const std::int32_t* picks,
                                               Floats weights) {
#if defined(__AVX512F__)
  const __m512i indices = _mm512_loadu_si512(picks);
  const __m512 picked = _mm512_permutex2var_ps(_mm512_loadu_ps(window), indices, _mm512_loadu_ps(window + lanes));
  return _mm512_mask3_fmadd_ps(picked, weights, sum, _mm512_cmpge_epi32_mask(indices, _mm512_setzero_si512()));
#else
  const __m256i indices = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(picks));
  const __m256 picked = _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(window), indices),
                                         _mm256_permutevar8x32_ps(_mm256_loadu_ps(window + lanes), indices),
                                         _mm256_castsi256_ps(_mm256_slli_epi32(indices, 28)));
  return _mm256_blendv_ps(_mm256_fmadd_ps(picked, weights, sum), sum, _mm256_castsi256_ps(indices));
#endif
}

void sum_lanes(const LaneSums& given) {
  const LaneSums sums = given;
  const float* rows[lane_sum_rows];
  for (int r = 0; r < lane_sum_rows; ++r) rows[r] = sums.from + (r < sums.rows ? r : 0) * sums.from_pitch;
  const std::int32_t* end = sums.ends;
  for (int64_t first = 0, term = 0; first < sums.outputs; first += lanes, ++end) {
    Floats totals[lane_sum_rows] = {-0.0F, -0.0F, -0.0F, -0.0F};
    for (; term < *end; ++term) {
      const Floats weights = Floats::load_unaligned(sums.weights + term * lanes);
#pragma GCC unroll 4
      for (int r = 0; r < lane_sum_rows; ++r)
        totals[r] = with_term(totals[r], rows[r] + sums.windows[term], sums.picks + term * lanes, weights);
    }
    const FirstLanes<float> part(sums.outputs - first);
#pragma GCC unroll 4
    for (int r = 0; r < lane_sum_rows; ++r) {
      if (r < sums.rows) part.store(sums.to + r * sums.outputs + first, totals[r]);
    }
  }
}

template <class Element>
void halve(const void* from, int64_t row_stride, int64_t outputs, float* __restrict to) {
  const Element *upper = static_cast<const Element*>(from), *lower = upper + row_stride;
  for (int64_t i = 0; i < outputs; ++i) {
    if constexpr (sizeof(Element) == 1) {
      to[i] = 0.25F * static_cast<float>(upper[2 * i] + lower[2 * i] + upper[2 * i + 1] + lower[2 * i + 1]);
    } else {
      to[i] = 0.25F * upper[2 * i] + 0.25F * lower[2 * i] + (0.25F * upper[2 * i + 1] + 0.25F * lower[2 * i + 1]);
    }
  }
}
#endif

}  // namespace

#if defined(__AVX2__)
const RowSumLoops row_sum_loops = {
    vector_bytes,          sum_taps<float>, sum_taps<double>,    sum_whole_rows<std::uint8_t>,
    sum_whole_rows<float>, sum_lanes,       halve<std::uint8_t>, halve<float>};
#else
const RowSumLoops row_sum_loops = {vector_bytes, sum_taps<float>, sum_taps<double>, nullptr,
                                   nullptr,      nullptr,         nullptr,          nullptr};
#endif

}  // namespace weft::cpu::WEFT_ISA
