// The loop of a depthwise convolution.

#include "backends/cpu/native/conv/depthwise_loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

/// `Side` is the window's, or 0 for any window. Each tap serves `Vectors` at a time.
template <int Side, int Vectors>
void apply_stencil_as(const FlatStencil stencil) {
  using Floats = xsimd::batch<float>;
  constexpr int width = Floats::size;
  const std::int64_t rows = Side > 0 ? Side : stencil.rows, columns = Side > 0 ? Side : stencil.columns;
  float known[Side > 0 ? Side * Side : 1] = {};
  __builtin_memcpy(known, stencil.taps, sizeof known);
  const float* const taps = Side > 0 ? known : stencil.taps;
  for (std::int64_t first = 0; first < stencil.count; first += Vectors * width) {
    Floats totals[Vectors];
    for (int k = 0; k < Vectors; ++k) totals[k] = Floats(0.0F);
#pragma GCC unroll 3
    for (std::int64_t x = 0; x < columns; ++x) {
      Floats sums[Vectors];
      for (int k = 0; k < Vectors; ++k) sums[k] = Floats(0.0F);
#pragma GCC unroll 3
      for (std::int64_t y = 0; y < rows; ++y) {
        const float* const pixels = stencil.pixels + first + y * stencil.row_step + x * stencil.column_step;
        const Floats tap(taps[y * columns + x]);
        for (int k = 0; k < Vectors; ++k)
          sums[k] = multiply_add(tap, Floats::load_unaligned(pixels + k * width), sums[k]);
      }
      const auto* const mask = reinterpret_cast<const float*>(stencil.masks + x * stencil.mask_pitch + first);
      for (int k = 0; k < Vectors; ++k) totals[k] += sums[k] & Floats::load_unaligned(mask + k * width);
    }
    if (first + Vectors * width <= stencil.count) {
      for (int k = 0; k < Vectors; ++k) totals[k].store_unaligned(stencil.results + first + k * width);
    } else {
      for (int k = 0; k < Vectors && first + k * width < stencil.count; ++k)
        FirstLanes<float>(stencil.count - first - k * width).store(stencil.results + first + k * width, totals[k]);
    }
  }
}

void apply_stencil(const FlatStencil& stencil) {
  if (stencil.rows == 3 && stencil.columns == 3) return apply_stencil_as<3, 1>(stencil);
  apply_stencil_as<0, 4>(stencil);
}

}  // namespace

const DepthwiseLoops depthwise_loops = {apply_stencil};

}  // namespace weft::cpu::WEFT_ISA
