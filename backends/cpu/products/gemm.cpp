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
constexpr int64_t block_bytes = 384 << 10, band_bytes = 96 << 10;
/// Rows of b that are read side by side when it is streamed: as many as the CPU's prefetcher follows.
constexpr int64_t streamed_steps = 16;
/// Of a dot product's terms at a time: a block's rows stay in L1.
constexpr int64_t dot_bytes = 4 << 10;
/// Columns of dot products at a time: within L2.
constexpr int64_t dot_columns = 64;
/// A transposed a is packed if it serves this many columns, or if many of its own lie so far apart that they share
/// cache sets.
constexpr int64_t columns_worth_packing = 128, far_apart_bytes = 2048, most_unpacked_steps = 64;

/// The length of pieces of about equal size, a multiple of `unit`, that cover `count` and are no longer than `most`.
int64_t even_length(int64_t count, int64_t most, int64_t unit = 1) {
  return count <= most ? count : divide_up(divide_up(count, divide_up(count, most)), unit) * unit;
}

template <std::size_t Most>
void fill_with_multiples(std::array<int64_t, Most>& table, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) table[i] = i * step;
}

template <class T>
void pack_panel(int64_t k, int64_t n, MatrixView<T> b, bool rounds, T* to, int64_t width) {
  if constexpr (std::is_same_v<T, float>) {
    if (rounds) return product_loops().bf16.pair_rows(k, n, b.data, b.row, b.column, to, width);
  }
  product_loops_of<T>().pack(k, n, b.data, b.row, b.column, to, width);
}

/// For an inner side of at most panel_steps elements, which are pairs if it rounds. a is in those already.
template <class T>
void multiply_panels(const Gemm<T>& gemm, bool reads_in_place) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds, rounds, panels] = gemm;
  auto multiply = loops.rows;
  if constexpr (std::is_same_v<T, float>) multiply = rounds ? product_loops().bf16.rows : multiply;
  const int64_t count = rounds ? divide_up(k, 2) : k;
  std::array<int64_t, panel_steps> steps;
  if (panels.data != nullptr) {
    const int64_t width = panels.layout.width, rows = panels.layout.rows(), row = rounds ? panels.row / 2 : panels.row;
    // With more rows, the wait for a panel is small beside its use. A small matrix stays in the cache.
    constexpr int64_t most_waiting_rows = 128, most_cached_elements = 64 << 10;
    const bool waits = m <= most_waiting_rows && panels.layout.size() > most_cached_elements;
    fill_with_multiples(steps, count, width);
    for (int64_t done = 0, columns = 0; done < n; done += columns) {
      const int64_t inside = (panels.column + done) % width;
      const T* const panel = panels.data + (panels.column + done - inside) * rows + row * width;
      columns = std::min(width - inside, n - done);
      multiply({m, columns, count, a.data, a.row, a.column, panel + inside, steps.data(), c + done, c_row, adds,
                waits ? panel + count * width : nullptr});
    }
    return;
  }
  const int64_t in_place = reads_in_place ? n / loops.lanes * loops.lanes : 0;
  if (in_place > 0) {
    fill_with_multiples(steps, k, b.row);
    multiply({m, in_place, k, a.data, a.row, a.column, b.data, steps.data(), c, c_row, adds});
    if (in_place == n) return;
  }
  alignas(64) T panel[panel_steps * widest_panel_bytes / sizeof(T)];
  const int64_t width = PanelLayout::of<T>(k, n - in_place, rounds).width;
  fill_with_multiples(steps, count, width);
  for (int64_t first = in_place; first < n; first += width) {
    const int64_t columns = std::min(width, n - first);
    pack_panel(k, columns, b.from(0, first), rounds, panel, width);
    multiply({m, columns, count, a.data, a.row, a.column, panel, steps.data(), c + first, c_row, adds});
  }
}

/// Copies a block of a, into rows that are `pitch` apart.
template <class T>
MatrixView<T> packed_block(const Gemm<T>& block, T* room, int64_t pitch) {
  const auto& [data, row, column] = block.a;
  if constexpr (std::is_same_v<T, float>) {
    if (block.rounds && column == 1) product_loops().bf16.pair_columns(block.m, block.k, data, row, room, pitch);
    if (block.rounds && column != 1) {
      const int64_t across = odd_pitch(block.m);
      product_loops().bf16.pair_rows(block.k, block.m, data, column, row, room, across);
      return {room, 1, across};
    }
  }
  if (!block.rounds) product_loops_of<T>().pack(block.m, block.k, data, row, column, room, pitch);
  return {room, pitch};
}

template <class T>
void multiply_blocks(const Gemm<T>& gemm, bool is_streamed) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds, rounds, panels] = gemm;
  constexpr auto size = static_cast<int64_t>(sizeof(T));
  const int64_t terms = rounds ? 2 : 1,
                steps = even_length(k, is_streamed ? streamed_steps : terms * panel_steps, terms);
  const int64_t rows = even_length(m, block_bytes / size / panel_steps, block_rows),
                pitch = odd_pitch(divide_up(steps, terms));
  const bool is_worth_packing =
      n >= columns_worth_packing || (n > loops.lanes && k > most_unpacked_steps && a.column * size >= far_apart_bytes);
  const bool packs = rounds || (a.column != 1 && is_worth_packing && !is_streamed);
  // A chain's task has the thread's scratch already, and would wait for the pool at every band.
  alignas(64) T nearby[band_bytes / sizeof(T)];
  std::optional<detail::Scratch> packed;
  if (packs && odd_pitch(rows) * pitch * size > band_bytes) packed.emplace(odd_pitch(rows) * pitch * size);
  const bool reads_in_place = !rounds && b.column == 1 && (is_streamed || b.row <= loops.panel);
  // Few rows of a stay in the cache, so each panel can be read from its start to its end, as it lies in memory.
  const bool streams_panels = panels.data != nullptr && m * k * size <= block_bytes;
  const int64_t width = streams_panels && k > steps ? panels.layout.width : n;

  for (int64_t row = 0; row < m; row += rows) {
    for (int64_t column = 0; column < n; column += width) {
      for (int64_t step = 0; step < k; step += steps) {
        Gemm<T> block = {std::min(rows, m - row),
                         std::min(width, n - column),
                         std::min(steps, k - step),
                         a.from(row, step),
                         b.from(step, column),
                         c + row * c_row + column,
                         c_row,
                         adds || step > 0,
                         rounds,
                         {panels.data, panels.layout, panels.row + step, panels.column + column}};
        if (packs) block.a = packed_block(block, packed ? packed->as<T>() : nearby, pitch);
        multiply_panels(block, reads_in_place);
      }
    }
  }
}

template <class T>
void multiply_by_dots(const Gemm<T>& gemm) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const auto& [m, n, k, a, b, c, c_row, adds, rounds, panels] = gemm;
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
  const auto& [m, n, k, a, b, c, c_row, adds, rounds, panels] = gemm;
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
PanelLayout PanelLayout::of(int64_t k, int64_t n, bool rounds) {
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  return {k, n, divide_up(even_length(n, loops.panel), loops.lanes) * loops.lanes, rounds};
}

template <class T>
void PanelLayout::pack(MatrixView<T> matrix, int64_t panel, T* all) const {
  const int64_t first = panel * width;
  pack_panel(k, std::min(width, n - first), matrix.from(0, first), rounds, all + first * rows(), width);
}

bool is_worth_rounding(int64_t m, int64_t n, int64_t k, bool has_panels) {
  // It also keeps the small products of geometry exact.
  constexpr int64_t shortest_side = 16;
  return multiplies_bf16() && std::min(n, k) >= shortest_side && (has_panels || m >= shortest_side);
}

template <class T>
GemmWay choose_way(const Gemm<T>& gemm) {
  if (gemm.rounds || gemm.panels.data != nullptr) return GemmWay::panels;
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

template PanelLayout PanelLayout::of<float>(int64_t, int64_t, bool);
template PanelLayout PanelLayout::of<double>(int64_t, int64_t, bool);
template void PanelLayout::pack(MatrixView<float>, int64_t, float*) const;
template void PanelLayout::pack(MatrixView<double>, int64_t, double*) const;
template GemmWay choose_way(const Gemm<float>&);
template GemmWay choose_way(const Gemm<double>&);
template void multiply(const Gemm<float>&, GemmWay);
template void multiply(const Gemm<double>&, GemmWay);

}  // namespace weft::cpu
