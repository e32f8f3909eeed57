// The register-blocked product of the convolution across a batch.

#include "backends/cpu/native/conv/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;
using Vector = xsimd::batch<float>;

enum class Ending { store, add, add_lanes };

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int columns_for(int rows) { return rows > 2 ? 4 : 6; }
#else
/// The sums, the columns and one row's value must fit in 16 registers.
constexpr int columns_for(int rows) { return rows > 4 ? 2 : rows > 2 ? 3 : 4; }
#endif

float sum_of_lanes(Vector vector) {
#if XSIMD_VERSION_MAJOR >= 9
  return xsimd::reduce_add(vector);
#else
  return xsimd::hadd(vector);
#endif
}

template <Ending End, int Rows>
void multiply_rows(const LaneProduct product, int64_t row) {
  constexpr int columns = columns_for(Rows);
  for (int64_t column = 0; column < product.columns; column += columns) {
    // Columns past the end repeat the first, and are dropped below.
    const int64_t left = product.columns - column;
    const float* b[columns];
    Vector sums[Rows][columns];
#pragma GCC unroll 8
    for (int j = 0; j < columns; ++j) {
      b[j] = product.b + product.b_columns[j < left ? column + j : column];
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) sums[i][j] = Vector(0.0F);
    }

    const float* a = product.a + row * product.a_row;
    for (int64_t step = 0; step < product.steps; ++step, a += product.a_step) {
      Vector values[columns];
#pragma GCC unroll 8
      for (int j = 0; j < columns; ++j) values[j] = Vector::load_unaligned(b[j] + product.b_steps[step]);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const float* factor = a + i * product.a_row;
        const Vector scale = End == Ending::add_lanes ? Vector::load_unaligned(factor) : Vector(*factor);
#pragma GCC unroll 8
        for (int j = 0; j < columns; ++j) sums[i][j] = multiply_add(scale, values[j], sums[i][j]);
      }
    }

#pragma GCC unroll 8
    for (int j = 0; j < columns; ++j) {
      if (j >= left) break;
      float* const c_column = product.c + product.c_columns[column + j];
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        float* const c = c_column + product.c_rows[row + i];
        if constexpr (End == Ending::store) sums[i][j].store_unaligned(c);
        if constexpr (End == Ending::add) (Vector::load_unaligned(c) + sums[i][j]).store_unaligned(c);
        if constexpr (End == Ending::add_lanes) *c += sum_of_lanes(sums[i][j]);
      }
    }
  }
}

template <Ending End>
void multiply(const LaneProduct& product) {
  int64_t row = 0;
  for (; product.rows - row >= 5 && (product.rows - row) % 4 != 0; row += 5) multiply_rows<End, 5>(product, row);
  for (; product.rows - row >= 4; row += 4) multiply_rows<End, 4>(product, row);
  for (; product.rows - row >= 2; row += 2) multiply_rows<End, 2>(product, row);
  if (row < product.rows) multiply_rows<End, 1>(product, row);
}

}  // namespace

const ConvLoops conv_loops = {Vector::size, multiply<Ending::store>, multiply<Ending::add>,
                              multiply<Ending::add_lanes>};

}  // namespace weft::cpu::WEFT_ISA
