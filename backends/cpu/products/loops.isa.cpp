// The register-blocked loops behind matrix products and convolutions.

#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;
using xsimd::batch;

// A block's sums, one row of b and a value of a must fit in the registers, of which there are 32 or 16.
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int block_vectors = 4, dot_rows = 6;
#else
constexpr int block_vectors = 2, dot_rows = 3;
#endif
constexpr int dot_columns = 4;

template <class T>
constexpr int lanes_of = batch<T>::size;

/// Calls action.operator()<count>(), for a count from 1 to Most. A larger one counts as Most.
template <int Most, class Action>
[[gnu::always_inline]] inline void with_count(int64_t count, const Action& action) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, action);
  }
  action.template operator()<Most>();
}

template <class T, int Rows, int Vectors>
[[gnu::noinline]] void multiply_block(const RowProduct<T>& product, int64_t row, int64_t column) {
  constexpr int lanes = lanes_of<T>;
  T* const c = product.c + row * product.c_row + column;
  const int64_t c_row = product.c_row, a_step = product.a_step;
  const T* a[Rows];
  batch<T> sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    a[i] = product.a + (row + i) * product.a_row;
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) {
      sums[i][j] = batch<T>(T{0});
      __builtin_prefetch(c + i * c_row + j * lanes, 1);
    }
  }

  const T* const b = product.b + column;
  const int64_t *step = product.b_steps, *const end = step + product.steps;
  int64_t along = 0;
  if (step == end) __builtin_unreachable();
#pragma GCC unroll 4
  for (; step != end; ++step) {
    batch<T> values[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) values[j] = batch<T>::load_unaligned(b + *step + j * lanes);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const batch<T> factor(a[i][along]);
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[i][j] = multiply_add(factor, values[j], sums[i][j]);
    }
    along += a_step;
  }

  const FirstLanes<T> all(lanes), last(product.columns - column - (Vectors - 1) * lanes);
  const bool adds = product.adds;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) {
      const FirstLanes<T>& part = j + 1 < Vectors ? all : last;
      T* const to = c + i * c_row + j * lanes;
      part.store(to, adds ? sums[i][j] + part.load(to) : sums[i][j]);
    }
  }
}

template <class T>
void multiply_rows(const RowProduct<T>& product) {
  constexpr int lanes = lanes_of<T>;
  for (int64_t column = 0; column < product.columns;) {
    const int64_t vectors_left = (product.columns - column + lanes - 1) / lanes;
    // A block of one vector, or of one or two rows, has too few sums to keep the multipliers busy.
    const bool would_leave_one = block_vectors > 2 && vectors_left == block_vectors + 1;
    with_count<block_vectors>(would_leave_one ? block_vectors - 1 : vectors_left, [&]<int Vectors> {
      for (int64_t row = 0; row < product.rows;) {
        const int64_t left = product.rows - row;
        with_count<block_rows>(left > block_rows && left <= block_rows + 2 ? 4 : left, [&]<int Rows> {
          multiply_block<T, Rows, Vectors>(product, row, column);
          row += Rows;
        });
      }
      column += Vectors * lanes;
    });
  }
}

/// Adds to each lane those that lie a multiple of `Block` lanes away.
template <int Block, class T>
[[gnu::always_inline]] inline batch<T> fold_blocks(batch<T> sums) {
  if constexpr (Block < lanes_of<T>) {
    batch<T> other = sums;
    exchange_blocks<Block>(sums, other);
    return fold_blocks<2 * Block>(sums + other);
  } else {
    return sums;
  }
}

/// The sum of each vector's lanes. Adding while transposing takes half the shuffles of one vector at a time.
template <class T>
[[gnu::always_inline]] inline void sum_lanes(batch<T> (&v)[dot_columns], T* totals) {
  exchange_blocks<1>(v[0], v[1]);
  exchange_blocks<1>(v[2], v[3]);
  batch<T> low = v[0] + v[1], high = v[2] + v[3];
  if constexpr (lanes_of<T> == 2) {
    low.store_unaligned(totals);
    high.store_unaligned(totals + 2);
  } else {
    exchange_blocks<2>(low, high);
    const batch<T> folded = fold_blocks<dot_columns>(low + high);
    __builtin_memcpy(totals, &folded, dot_columns * sizeof(T));
  }
}

template <class T, int Rows, int Columns>
[[gnu::noinline]] void dot_block(const DotProducts<T>& products, int64_t row, int64_t column) {
  constexpr int lanes = lanes_of<T>;
  const T *a[Rows], *b[Columns];
  batch<T> sums[Rows][dot_columns];
#pragma GCC unroll 8
  for (int j = 0; j < Columns; ++j) b[j] = products.b + products.b_columns[column + j];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    a[i] = products.a + (row + i) * products.a_row;
#pragma GCC unroll 8
    for (int j = 0; j < dot_columns; ++j) sums[i][j] = batch<T>(T{0});
  }
  const auto add_step = [&](int64_t step, const auto& load) __attribute__((always_inline)) {
    batch<T> factors[Rows];
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) factors[i] = load(a[i] + step);
#pragma GCC unroll 8
    for (int j = 0; j < Columns; ++j) {
      const batch<T> values = load(b[j] + step);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) sums[i][j] = multiply_add(factors[i], values, sums[i][j]);
    }
  };
  const int64_t steps = products.steps;
  int64_t step = 0;
  for (; step + lanes <= steps; step += lanes) add_step(step, [](const T* at) { return batch<T>::load_unaligned(at); });
  if (step < steps) add_step(step, [rest = FirstLanes<T>(steps - step)](const T* at) { return rest.load(at); });

  T* const c = products.c + row * products.c_row + column;
  const int64_t c_row = products.c_row;
  const bool adds = products.adds;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    T totals[dot_columns];
    sum_lanes(sums[i], totals);
    if (adds) {
      for (int j = 0; j < Columns; ++j) totals[j] += c[i * c_row + j];
    }
    __builtin_memcpy(c + i * c_row, totals, Columns * sizeof(T));
  }
}

template <class T>
void multiply_dots(const DotProducts<T>& products) {
  for (int64_t row = 0; row < products.rows;) {
    const int64_t left = products.rows - row;
    with_count<dot_rows>(left > dot_rows && left <= dot_rows + 2 ? (left + 1) / 2 : left, [&]<int Rows> {
      int64_t column = 0;
      for (; column + dot_columns <= products.columns; column += dot_columns) {
        dot_block<T, Rows, dot_columns>(products, row, column);
      }
      for (; column < products.columns; ++column) dot_block<T, Rows, 1>(products, row, column);
      row += Rows;
    });
  }
}

/// With the inner side a constant, b stays in registers, and a matrix costs little more than its loads and stores.
template <class T, int K>
void multiply_tiny_of(const TinyProducts<T> products) {
  constexpr int lanes = lanes_of<T>;
  const auto &a = products.a, &b = products.b;
  for (int64_t column = 0; column < products.n; column += lanes) {
    const FirstLanes<T> part(products.n - column);
    for (int64_t matrix = 0; matrix < products.count; ++matrix) {
      batch<T> rows[K];
      for (int s = 0; s < K; ++s) {
        const T* const from = b.data + matrix * b.matrix + s * b.row + column * b.column;
        if (b.column == 1) {
          rows[s] = part.load(from);
        } else {
          T values[lanes] = {};
          for (int64_t j = 0; j < lanes && column + j < products.n; ++j) values[j] = from[j * b.column];
          rows[s] = batch<T>::load_unaligned(values);
        }
      }
      for (int64_t i = 0; i < products.m; ++i) {
        const T* const factors = a.data + matrix * a.matrix + i * a.row;
        batch<T> sum(T{0});
        for (int s = 0; s < K; ++s) sum = multiply_add(batch<T>(factors[s * a.column]), rows[s], sum);
        part.store(products.c + (matrix * products.m + i) * products.n + column, sum);
      }
    }
  }
}

template <class T>
void multiply_tiny(const TinyProducts<T>& products) {
  with_count<largest_tiny_side>(products.k, [&]<int K> { multiply_tiny_of<T, K>(products); });
}

template <class T>
void pack(int64_t rows, int64_t columns, const T* from, int64_t from_row, int64_t from_column, T* to, int64_t to_row) {
  constexpr int lanes = lanes_of<T>;
  if (from_column == 1) {
    for (int64_t row = 0; row < rows; ++row, from += from_row, to += to_row) {
      int64_t column = 0;
      for (; column + lanes <= columns; column += lanes) {
        batch<T>::load_unaligned(from + column).store_unaligned(to + column);
      }
      if (column < columns) FirstLanes<T>(columns - column).load(from + column).store_unaligned(to + column);
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += lanes) {
    for (int64_t row = 0; row < rows; row += lanes) {
      batch<T> square[lanes];
      load_square(from + column * from_column + row, from_column, columns - column, rows - row, square);
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) {
        if (row + i < rows) square[i].store_unaligned(to + (row + i) * to_row + column);
      }
    }
  }
}

template <class T>
constexpr ProductLoopsOf<T> loops_for = {lanes_of<T>,      block_vectors* lanes_of<T>, multiply_rows<T>,
                                         multiply_dots<T>, multiply_tiny<T>,           pack<T>};

}  // namespace

const ProductLoops product_loops = {loops_for<float>, loops_for<double>};

}  // namespace weft::cpu::WEFT_ISA
