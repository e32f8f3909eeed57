// The register-blocked loops behind matrix products and convolutions.

#include "backends/cpu/products/blocks.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

constexpr int dot_rows = block_vectors > 2 ? 6 : 3, dot_columns = 4;

/// `ahead` is this block's share of the next panel, with `ahead_step` bytes for each step.
template <class T, bool HasPairs, bool Prefetches, int Rows, int Vectors>
[[gnu::noinline]] void multiply_block(const RowProduct<T>& product, int64_t row, int64_t column, int64_t ahead,
                                      int64_t ahead_step) {
  constexpr int lanes = lanes_of<T>;
  T* const c = product.c + row * product.c_row + column;
  const int64_t c_row = product.c_row, a_step = product.a_step;
  Block<T, HasPairs, Rows, Vectors> block;
  const T* a[Rows];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
    a[i] = product.a + (row + i) * product.a_row;
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) __builtin_prefetch(c + i * c_row + j * lanes, 1);
  }

  const T* const b = product.b + column;
  const int64_t *step = product.b_steps, *const end = step + product.steps;
  int64_t along = 0;
  if (step == end) __builtin_unreachable();
#pragma GCC unroll 4
  for (; step != end; ++step) {
    block.add(a, along, b + *step);
    along += a_step;
    if constexpr (Prefetches) {
      prefetch_at(product.next_panel, ahead);
      prefetch_at(product.next_panel, ahead + ahead_step / 2);
      ahead += ahead_step;
    }
  }

  const FirstLanes<T> all(lanes), last(product.columns - column - (Vectors - 1) * lanes);
  const bool adds = product.adds;
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) {
      const FirstLanes<T>& part = j + 1 < Vectors ? all : last;
      T* const to = c + i * c_row + j * lanes;
      part.store(to, adds ? block.sums[i][j] + part.load(to) : block.sums[i][j]);
    }
  }
}

template <class T, bool HasPairs = false>
void multiply_rows(const RowProduct<T>& product) {
  constexpr int lanes = lanes_of<T>;
  const int64_t blocks = (product.rows + block_rows - 1) / block_rows;
  for (int64_t column = 0; column < product.columns;) {
    const int64_t vectors_left = (product.columns - column + lanes - 1) / lanes;
    // A block of one vector has too few sums to keep the multipliers busy.
    const bool would_leave_one = block_vectors > 2 && vectors_left == block_vectors + 1;
    with_count<block_vectors>(would_leave_one ? block_vectors - 1 : vectors_left, [&]<int Vectors> {
      const int64_t ahead_step = (Vectors * vector_bytes + blocks - 1) / blocks;
      int64_t block = 0;
      for_each_block_of_rows(product.rows, [&]<int Rows>(int64_t row) {
        if constexpr (std::is_same_v<T, float> && Vectors + 1 >= block_vectors) {
          if (product.next_panel != nullptr) {
            return multiply_block<T, HasPairs, true, Rows, Vectors>(product, row, column,
                                                                    block++ * ahead_step * product.steps, ahead_step);
          }
        }
        multiply_block<T, HasPairs, false, Rows, Vectors>(product, row, column, 0, 0);
      });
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

#if defined(__AVX512F__)
using Floats = batch<float>;

/// As 32 values of bf16, in order.
[[gnu::always_inline]] inline Floats rounded(Floats first, Floats second) {
  return reinterpret_cast<__m512>(_mm512_cvtne2ps_pbh(second, first));
}

[[gnu::always_inline]] inline Floats load_pairs(const float* from, int64_t count) {
  constexpr int lanes = Floats::size;
  if (count <= lanes) return rounded(FirstLanes<float>(count).load(from), Floats(0.0F));
  return rounded(Floats::load_unaligned(from), FirstLanes<float>(count - lanes).load(from + lanes));
}

void pair_columns(int64_t rows, int64_t columns, const float* from, int64_t from_row, float* to, int64_t to_row) {
  for (int64_t row = 0; row < rows; ++row, from += from_row, to += to_row) {
    for (int64_t column = 0; column < columns; column += 2 * Floats::size)
      FirstLanes<float>((columns - column + 1) / 2).store(to + column / 2, load_pairs(from + column, columns - column));
  }
}

void pair_rows(int64_t rows, int64_t columns, const float* from, int64_t from_row, int64_t from_column, float* to,
               int64_t to_row) {
  constexpr int lanes = Floats::size;
  if (from_column == 1) {
    const __m512i in_turn =
        _mm512_add_epi32(_mm512_mullo_epi32(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                                            _mm512_set1_epi32(0x10001)),
                         _mm512_set1_epi32(lanes << 16));
    for (int64_t row = 0; row < rows; row += 2, to += to_row) {
      for (int64_t column = 0; column < columns; column += lanes) {
        const FirstLanes<float> part(columns - column);
        const float* const upper = from + row * from_row + column;
        const Floats both = rounded(part.load(upper), row + 1 < rows ? part.load(upper + from_row) : Floats(0.0F));
        prefetch_at(upper, 8 * from_row * int64_t{sizeof(float)});
        prefetch_at(upper, 9 * from_row * int64_t{sizeof(float)});
        _mm512_storeu_si512(to + column, _mm512_permutexvar_epi16(in_turn, _mm512_castps_si512(both)));
      }
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += lanes) {
    for (int64_t row = 0; row < rows; row += int64_t{2} * lanes) {
      Floats square[lanes];
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i)
        square[i] =
            column + i < columns ? load_pairs(from + (column + i) * from_column + row, rows - row) : Floats(0.0F);
      transpose_square(square);
#pragma GCC unroll 16
      for (int i = 0; i < lanes; ++i) {
        if (row + int64_t{2} * i < rows) square[i].store_unaligned(to + (row / 2 + i) * to_row + column);
      }
    }
  }
}

constexpr PairLoops pair_loops = {multiply_rows<float, true>, pair_rows, pair_columns};
#else
constexpr PairLoops pair_loops = {};
#endif

template <class T>
constexpr ProductLoopsOf<T> loops_for = {lanes_of<T>,      block_vectors* lanes_of<T>, multiply_rows<T>,
                                         multiply_dots<T>, multiply_tiny<T>,           pack<T>};

}  // namespace

const ProductLoops product_loops = {loops_for<float>, loops_for<double>, pair_loops};

}  // namespace weft::cpu::WEFT_ISA
