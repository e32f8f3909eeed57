#include "backends/cpu/products/gemm.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "core/graph/types.hpp"
#include "core/memory/buffer.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Terms that are summed before they join the result, and so the rows of a panel.
constexpr int64_t panel_steps = 256;
constexpr int64_t widest_panel_bytes = 256;
/// Of the part of a that all panels read in turn: within L2.
constexpr int64_t block_bytes = 384 << 10;
/// Rows of b that are read side by side when it is streamed: as many as the CPU's prefetcher follows.
constexpr int64_t streamed_steps = 16;
/// Of a dot product's terms at a time: a block's rows stay in L1.
constexpr int64_t dot_bytes = 4 << 10;
/// Columns of dot products at a time: within L2.
constexpr int64_t dot_columns = 64;
/// A transposed a is packed if it serves this many columns, or if its own lie so far apart that they share cache sets.
constexpr int64_t columns_worth_packing = 128, far_apart_bytes = 2048;

/// The length of pieces of about equal size, a multiple of `unit`, that cover `count` and are no longer than `most`.
int64_t even_length(int64_t count, int64_t most, int64_t unit = 1) {
  return count <= most ? count : divide_up(divide_up(count, divide_up(count, most)), unit) * unit;
}

template <std::size_t Most>
void fill_with_multiples(std::array<int64_t, Most>& table, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) table[i] = i * step;
}

/// For an inner side of at most panel_steps.
template <class T>
void multiply_panels(const Gemm<T>& gemm, bool reads_in_place) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds] = gemm;
  std::array<int64_t, panel_steps> steps;
  const int64_t in_place = reads_in_place ? n / loops.lanes * loops.lanes : 0;
  if (in_place > 0) {
    fill_with_multiples(steps, k, b.row);
    loops.rows({m, in_place, k, a.data, a.row, a.column, b.data, steps.data(), c, c_row, adds});
    if (in_place == n) return;
  }
  alignas(64) T panel[panel_steps * widest_panel_bytes / sizeof(T)];
  const int64_t width = divide_up(even_length(n - in_place, loops.panel), loops.lanes) * loops.lanes;
  fill_with_multiples(steps, k, width);
  for (int64_t first = in_place; first < n; first += width) {
    const int64_t columns = std::min(width, n - first);
    loops.pack(k, columns, b.from(0, first).data, b.row, b.column, panel, width);
    loops.rows({m, columns, k, a.data, a.row, a.column, panel, steps.data(), c + first, c_row, adds});
  }
}

template <class T>
void multiply_blocks(const Gemm<T>& gemm, bool is_streamed) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds] = gemm;
  constexpr auto size = static_cast<int64_t>(sizeof(T));
  const int64_t steps = even_length(k, is_streamed ? streamed_steps : panel_steps);
  const int64_t rows = even_length(m, block_bytes / size / panel_steps, block_rows);
  // An odd number of vectors, so that the rows do not compete for the same cache sets.
  const int64_t pitch = (divide_up(steps, loops.lanes) | 1) * loops.lanes;
  std::optional<detail::Scratch> packed;
  const bool is_worth_packing = n >= columns_worth_packing || (n > loops.lanes && a.column * size >= far_apart_bytes);
  if (a.column != 1 && is_worth_packing && !is_streamed) packed.emplace(rows * pitch * size);
  const bool reads_in_place = b.column == 1 && (is_streamed || b.row <= loops.panel);

  for (int64_t row = 0; row < m; row += rows) {
    for (int64_t step = 0; step < k; step += steps) {
      Gemm<T> block = {std::min(rows, m - row), n,     std::min(steps, k - step), a.from(row, step), b.from(step, 0),
                       c + row * c_row,         c_row, adds || step > 0};
      if (packed) {
        loops.pack(block.m, block.k, block.a.data, a.row, a.column, packed->as<T>(), pitch);
        block.a = {packed->as<T>(), pitch};
      }
      multiply_panels(block, reads_in_place);
    }
  }
}

template <class T>
void multiply_by_dots(const Gemm<T>& gemm) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds] = gemm;
  constexpr int64_t most_steps = dot_bytes / sizeof(T);
  const int64_t steps = even_length(k, most_steps, loops.lanes);
  // Only a b of fewer columns than lanes needs it.
  alignas(64) T packed[64 / sizeof(T) * most_steps];
  std::array<int64_t, dot_columns> starts;
  fill_with_multiples(starts, std::min(n, dot_columns), b.row == 1 ? b.column : most_steps);
  for (int64_t column = 0; column < n; column += dot_columns) {
    const int64_t columns = std::min(dot_columns, n - column);
    for (int64_t step = 0; step < k; step += steps) {
      const int64_t count = std::min(steps, k - step);
      const T* from = b.from(step, column).data;
      if (b.row != 1) loops.pack(columns, count, from, b.column, b.row, packed, most_steps);
      loops.dots({m, columns, count, a.data + step, a.row, b.row == 1 ? from : packed, starts.data(), c + column, c_row,
                  adds || step > 0});
    }
  }
}

template <class T>
void multiply_transposed(const Gemm<T>& gemm) {
  const auto& [m, n, k, a, b, c, c_row, adds] = gemm;
  constexpr int64_t rows = 512;
  alignas(64) T block[64 / sizeof(T) * rows];
  for (int64_t row = 0; row < m; row += rows) {
    const int64_t count = std::min(rows, m - row);
    if (adds) transpose(count, n, c + row * c_row, c_row, block, rows);
    multiply_blocks<T>({n, count, k, b.transposed(), a.from(row, 0).transposed(), block, rows, adds}, true);
    transpose(n, count, block, rows, c + row * c_row, c_row);
  }
}

}  // namespace

template <class T>
GemmWay choose_way(const Gemm<T>& gemm) {
  const int lanes = product_loops_of<T>().lanes;
  const bool is_narrow = 2 * gemm.n <= lanes;
  if (gemm.a.column == 1 && gemm.k >= 2 * lanes) {
    // Summing the lanes of a result costs as much as transposing this many elements of b.
    constexpr int64_t elements_per_sum = 12;
    if (is_narrow || (gemm.b.row == 1 && gemm.m * elements_per_sum <= gemm.k)) return GemmWay::dots;
  }
  if (is_narrow && gemm.a.row == 1 && gemm.m >= lanes) return GemmWay::transposed;
  return gemm.m <= block_rows && gemm.b.column == 1 ? GemmWay::streamed : GemmWay::panels;
}

template <class T>
void multiply(const Gemm<T>& gemm, GemmWay way) {
  switch (way) {
    case GemmWay::panels: return multiply_blocks(gemm, false);
    case GemmWay::streamed: return multiply_blocks(gemm, true);
    case GemmWay::dots: return multiply_by_dots(gemm);
    case GemmWay::transposed: return multiply_transposed(gemm);
  }
}

template <class T>
void multiply_packed(const Gemm<T>& gemm, Panels<T> b) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const int64_t steps = even_length(gemm.k, panel_steps), width = loops.panel;
  std::array<int64_t, panel_steps> offsets;
  fill_with_multiples(offsets, steps, width);
  for (int64_t done = 0, columns = 0; done < gemm.n; done += columns) {
    const int64_t inside = (b.column + done) % width;
    const T* const panel = b.data + (b.column + done - inside) * b.rows + b.row * width + inside;
    columns = std::min(width - inside, gemm.n - done);
    for (int64_t step = 0; step < gemm.k; step += steps) {
      loops.rows({gemm.m, columns, std::min(steps, gemm.k - step), gemm.a.from(0, step).data, gemm.a.row, gemm.a.column,
                  panel + step * width, offsets.data(), gemm.c + done, gemm.c_row, gemm.adds || step > 0});
    }
  }
}

template void multiply_packed(const Gemm<float>&, Panels<float>);
template void multiply_packed(const Gemm<double>&, Panels<double>);
template GemmWay choose_way(const Gemm<float>&);
template GemmWay choose_way(const Gemm<double>&);
template void multiply(const Gemm<float>&, GemmWay);
template void multiply(const Gemm<double>&, GemmWay);

}  // namespace weft::cpu
