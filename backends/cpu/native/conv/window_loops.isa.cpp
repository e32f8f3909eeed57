// The loops of a convolution with its channels last.

#include "backends/cpu/native/conv/window_loops.hpp"
#include "backends/cpu/native/conv/ending_lanes.hpp"
#include "backends/cpu/products/blocks.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

enum class Factor : std::uint8_t { scalars, pairs, vectors };

constexpr int lanes = lanes_of<float>;

/// Rows past the end repeat the first.
template <Factor Kind, int Rows, int Vectors>
[[gnu::noinline]] void multiply_windows(const WindowProduct& product, int64_t row) {
  const int64_t left = product.rows - row, b_step = product.b_step;
  Block<float, Kind == Factor::pairs, Rows, Vectors> block;
  const float* a[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) a[i] = product.a + product.a_rows[i < left ? row + i : row];

  const float* b = product.b;
  const int64_t *step = product.a_steps, *const end = step + product.steps;
  // Each block asks for a share of the panel that follows, which may still be in main memory.
  int64_t ahead = (b_step * product.steps + row / block_rows * product.steps * 16) * int64_t{sizeof(float)};
  const int64_t ahead_step = row / block_rows * 16 < b_step ? 64 : 0;
  if (step == end) __builtin_unreachable();
#pragma GCC unroll 2
  for (; step != end; ++step, b += b_step) {
    if constexpr (Kind == Factor::vectors) {
#pragma GCC unroll 24
      for (int k = 0; k < Rows * Vectors; ++k) {
        const int i = k % Rows, j = k / Rows;
        block.sums[i][j] = multiply_add(batch<float>::load_unaligned(a[i] + *step + j * lanes),
                                        batch<float>::load_unaligned(b + j * lanes), block.sums[i][j]);
      }
    } else {
      block.add(a, *step, b);
      if constexpr (Vectors > 1) prefetch_at(product.b, ahead);
      ahead += ahead_step;
    }
  }

  float* const c = product.c;
  int64_t places[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) places[i] = product.c_rows[i < left ? row + i : row];
  const FirstLanes<float> all(lanes), last(product.columns - (Vectors - 1) * lanes);
  const auto for_each_sum = [&](int j, const auto& change) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) block.sums[i][j] = change(block.sums[i][j], places[i] + j * lanes);
  };
  const Ending ending = product.ending;
  const bool adds = product.adds;
#pragma GCC unroll 8
  for (int j = 0; j < Vectors; ++j) {
    const FirstLanes<float>& part = j + 1 < Vectors ? all : last;
    if (adds) for_each_sum(j, [&](batch<float> sum, int64_t at) { return sum + part.load(c + at); });
    if (ending.terms != nullptr) for_each_sum(j, EndingLanes(ending, j * lanes, part));
    for_each_sum(j, [&](batch<float> sum, int64_t at) { return part.store(c + at, sum), sum; });
  }
}

template <Factor Kind>
void multiply(const WindowProduct& product) {
  with_count<block_vectors>((product.columns + lanes - 1) / lanes, [&]<int Vectors> {
    int64_t row = 0;
    for (; product.rows - row > block_rows / 2; row += block_rows)
      multiply_windows<Kind, block_rows, Vectors>(product, row);
    if (row < product.rows) multiply_windows<Kind, block_rows / 2, Vectors>(product, row);
  });
}

}  // namespace

#if defined(__AVX512F__)
const WindowLoops window_loops = {multiply<Factor::scalars>, multiply<Factor::pairs>, multiply<Factor::vectors>};
#else
const WindowLoops window_loops = {multiply<Factor::scalars>, nullptr, multiply<Factor::vectors>};
#endif

}  // namespace weft::cpu::WEFT_ISA
