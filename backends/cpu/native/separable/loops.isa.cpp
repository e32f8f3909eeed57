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

}  // namespace

const RowSumLoops row_sum_loops = {sizeof(xsimd::batch<float>), sum_taps<float>, sum_taps<double>};

}  // namespace weft::cpu::WEFT_ISA
