#include "backends/cpu/products/matmul.hpp"

#include "backends/cpu/products/factors.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {

namespace {

/// Into how many pieces each matrix's m, n and k are cut. Pieces of k give partial sums.
struct Blocking {
  std::int64_t rows = 1, columns = 1, depths = 1;
  std::int64_t count() const { return rows * columns * depths; }
};

Cycles cycles_per_matrix(const plan::MatmulRequest& request) {
  const std::int64_t m = request.m, n = request.n, k = request.k;
  return cycles_of(m * n, cycles_of(k, product_cycles)) + cycles_of((m + n) * k + m * n, element_cycles);
}

// Halves the blocks for as long as that is worth it. Halving m packs b once more, halving n reads a once more, and
// halving k takes one more copy of the result, so the cheapest cut is across the longest side.
Blocking choose_blocking(const plan::MatmulRequest& request) {
  // Below this many rows and columns, packing takes a large share of a block's time.
  constexpr std::int64_t efficient_side = 128;
  const std::int64_t m = request.m, n = request.n, k = request.k, matrices = detail::numel(request.batch);
  const Cycles work = cycles_of(matrices, cycles_per_matrix(request));
  Blocking blocking;
  for (Cycles overhead = 0; matrices * blocking.count() < most_cores;) {
    const std::int64_t rows = m / blocking.rows, columns = n / blocking.columns, depth = k / blocking.depths;
    const std::int64_t longer = std::max(rows, columns), shorter = std::min(rows, columns);
    const Cycles across = longer >= 2 * efficient_side ? 0 : cycles_of(shorter * depth, element_cycles);
    const Cycles along = cycles_of(rows * columns, private_element_cycles);
    const bool cuts_depth = depth > 3 && (along < across || longer == 1);
    overhead += cycles_of(matrices * blocking.count(), cuts_depth ? along : across);
    if ((!cuts_depth && longer == 1) || !is_worth_cutting(work, 2 * matrices * blocking.count(), overhead)) break;
    (cuts_depth ? blocking.depths : rows >= columns ? blocking.rows : blocking.columns) *= 2;
  }
  return blocking;
}

// Cuts of the result change no bits, so a small machine takes fewer and larger blocks.
Blocking coarsened(Blocking blocking, const plan::MatmulRequest& request) {
  constexpr std::int64_t tasks_per_thread = 2;
  const std::int64_t wanted = detail::divide_up(tasks_per_thread * thread_count(), detail::numel(request.batch));
  while (blocking.count() >= 2 * wanted && blocking.rows * blocking.columns > 1) {
    const bool joins_rows =
        blocking.columns == 1 || (blocking.rows > 1 && request.m / blocking.rows <= 2 * request.n / blocking.columns);
    (joins_rows ? blocking.rows : blocking.columns) /= 2;
  }
  return blocking;
}

/// Piece `index` of `count` items, cut at multiples of `unit`. It may be empty.
Interval aligned_piece(std::int64_t count, std::int64_t pieces, std::int64_t index, std::int64_t unit) {
  const Interval units = piece_of(detail::divide_up(count, unit), pieces, index);
  return {units.first * unit, std::min(units.last * unit, count)};
}

/// Calls visit(rows, columns) for parts of a block that are still in the cache when they are complete.
template <class Visit>
void for_each_cached_part(Interval rows, Interval columns, std::int64_t panel, const Visit& visit) {
  constexpr std::int64_t most_rows = 384, most_elements = 96 << 10;
  const std::int64_t height = detail::divide_up(length(rows), detail::divide_up(length(rows), most_rows));
  const std::int64_t width = detail::divide_up(most_elements / height, panel) * panel;
  for (std::int64_t row = rows.first; row < rows.last; row += height) {
    for (std::int64_t column = columns.first; column < columns.last; column += width)
      visit(Interval{row, std::min(row + height, rows.last)}, Interval{column, std::min(column + width, columns.last)});
  }
}

template <class T>
bool multiply_in_blocks(const plan::MatmulRequest& request, Blocking blocking, const plan::Bindings& bindings,
                        const Finish& finish) {
  // Smaller matrices would not repay an epilogue's call each.
  constexpr std::int64_t fewest_finished_elements = 1024;
  const ProductLoopsOf<T>& loops = product_loops_of<T>();
  const std::int64_t m = request.m, n = request.n, k = request.k, matrices = detail::numel(request.batch);
  Factors<T> factors(request, bindings.arguments);
  factors.bind({bindings.inputs[0]->host()}, {bindings.inputs[1]->host()});
  if (factors.wants_panels()) factors.find_panels(*bindings.inputs[1]);
  const GemmWay way =
      factors.wants_panels() ? GemmWay::panels : choose_way(factors.part(0, {0, m}, {0, n}, {0, k / blocking.depths}));
  // A weight streams from memory fastest in whole panels.
  constexpr std::int64_t fewest_shared_panels = 3;
  const bool shares_panels = factors.wants_panels() && factors.layout().panels() >= fewest_shared_panels;
  if (shares_panels) blocking = {blocking.rows, blocking.columns * blocking.depths, 1};
  if (blocking.count() > 1) blocking = coarsened(blocking, request);
  const bool has_panels_enough = shares_panels && factors.layout().panels() >= 2 * blocking.columns;
  const std::int64_t column_unit = has_panels_enough ? factors.layout().width : loops.lanes;
  const bool finishes = finish && blocking.depths == 1 && m * n >= fewest_finished_elements;
  const PartialResults sums(bindings.outputs[0]->host(), request.dtype, matrices * m * n, blocking.depths);
  const auto multiply_part = [&](std::int64_t matrix, std::int64_t depth, Interval rows, Interval columns) {
    Gemm<T> gemm =
        factors.part(matrix, rows, columns, aligned_piece(k, blocking.depths, depth, factors.layout().rounds ? 2 : 1));
    gemm.c = sums.part<T>(depth) + (matrix * m + rows.first) * n + columns.first;
    multiply(gemm, way);
  };
  const Cycles block_cycles = cycles_per_matrix(request) / static_cast<double>(blocking.count());
  parallel_for(matrices * blocking.count(), block_cycles, [&](Interval blocks) {
    for (std::int64_t block = blocks.first; block < blocks.last; ++block) {
      const std::int64_t matrix = block / blocking.count(), tile = block % blocking.count() / blocking.depths;
      const Interval rows = piece_of(m, blocking.rows, tile / blocking.columns);
      const Interval columns = aligned_piece(n, blocking.columns, tile % blocking.columns, column_unit);
      if (length(columns) == 0) continue;
      if (!finishes) {
        multiply_part(matrix, block % blocking.depths, rows, columns);
        continue;
      }
      for_each_cached_part(rows, columns, loops.panel, [&](Interval some_rows, Interval some_columns) {
        multiply_part(matrix, 0, some_rows, some_columns);
        finish(matrix, some_rows, some_columns);
      });
    }
  });
  sums.fold();
  return finishes;
}

// One call takes a whole run of the last batch axis, since setting up a product would cost more than making it.
template <class T>
void multiply_tiny_matrices(const plan::MatmulRequest& request, const plan::Bindings& bindings) {
  const std::int64_t run = request.batch[-1];
  const auto factor = [&](int input, const Shape& strides, std::int64_t matrix) -> typename TinyProducts<T>::Factor {
    return {bindings.inputs[input]->as<T>() + start_of(request.starts[input], bindings.arguments) +
                batch_offset(matrix, request.batch, strides),
            strides[-3], strides[-2], strides[-1]};
  };
  parallel_for(detail::numel(request.batch), cycles_per_matrix(request), [&](Interval own) {
    for (std::int64_t first = own.first, count = 0; first < own.last; first += count) {
      count = std::min(own.last - first, run - first % run);
      product_loops_of<T>().tiny({count, request.m, request.n, request.k, factor(0, request.a_strides, first),
                                  factor(1, request.b_strides, first),
                                  bindings.outputs[0]->as<T>() + first * request.m * request.n});
    }
  });
}

}  // namespace

ProductLaunch prepare_matmul(const plan::MatmulRequest& request) {
  return detail::visit_floating(request.dtype, [&]<class T>(T) -> ProductLaunch {
    if (!request.batch.empty() && std::max({request.m, request.n, request.k}) <= largest_tiny_side) {
      return unfinished({[request](const plan::Bindings& bindings) { multiply_tiny_matrices<T>(request, bindings); }});
    }
    return [request, blocking = choose_blocking(request)](const plan::Bindings& bindings, const Finish& finish) {
      return multiply_in_blocks<T>(request, blocking, bindings, finish);
    };
  });
}

}  // namespace weft::cpu
