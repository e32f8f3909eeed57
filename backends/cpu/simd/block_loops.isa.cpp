// Copying, adding and transposing strided blocks.
#include <cstring>

#include "backends/cpu/simd/block_loops.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;

/// Short rows need every width of vector.
template <class T, int Count>
struct Chunk {
  using Vector = Lanes<T, Count * sizeof(T)>;

  template <bool Adds>
  static Vector moved(const T* from, const T* to) {
    Vector value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (Adds) {
      Vector base;
      std::memcpy(&base, to, sizeof base);
      value += base;
    }
    return value;
  }
  static void store(T* to, Vector value) { std::memcpy(to, &value, sizeof value); }
};

template <class T, class MoveRow>
void for_each_row(BlockShape shape, const T* from, BlockStrides from_strides, T* to, BlockStrides to_strides,
                  const MoveRow& move_row) {
  if (const int64_t* starts = from_strides.row_starts) {
    constexpr int64_t rows_ahead = 16;
    for (int64_t row = -rows_ahead; row < shape.rows; ++row) {
      // The CPU cannot guess where the next rows are.
      if (row + rows_ahead < shape.rows) __builtin_prefetch(from + starts[row + rows_ahead]);
      if (row >= 0) move_row(from + starts[row], to + row * to_strides.row);
    }
    return;
  }
  for (int64_t plane = 0; plane < shape.planes; ++plane) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      move_row(from + plane * from_strides.plane + row * from_strides.row,
               to + plane * to_strides.plane + row * to_strides.row);
    }
  }
}

/// Takes the widest chunk that fits in a row. The last one overlaps its neighbour, so there is no scalar tail.
template <class T, bool Adds, int Count>
void move_dense_rows(const BlockShape& shape, const T* from, const BlockStrides& from_strides, T* to,
                     const BlockStrides& to_strides) {
  if constexpr (Count > 2) {
    if (shape.count < Count) return move_dense_rows<T, Adds, Count / 2>(shape, from, from_strides, to, to_strides);
  }
  using Piece = Chunk<T, Count>;
  const int64_t last = shape.count - Count;
  for_each_row(shape, from, from_strides, to, to_strides, [last](const T* source, T* target) {
    const auto tail = Piece::template moved<Adds>(source + last, target + last);
    for (int64_t i = 0; i < last; i += Count) {
      Piece::store(target + i, Piece::template moved<Adds>(source + i, target + i));
    }
    Piece::store(target + last, tail);
  });
}

/// Every second element, as strided convolutions read them. The second load starts one early, to end with the row.
template <class T, int... Lane>
void copy_even_elements(const BlockShape& shape, const T* from, const BlockStrides& from_strides, T* to,
                        const BlockStrides& to_strides, std::integer_sequence<int, Lane...>) {
  constexpr int lanes = sizeof...(Lane);
  if constexpr (lanes > 2) {
    if (shape.count < lanes) {
      return copy_even_elements(shape, from, from_strides, to, to_strides,
                                std::make_integer_sequence<int, lanes / 2>());
    }
  }
  using Piece = Chunk<T, lanes>;
  for_each_row(shape, from, from_strides, to, to_strides, [last = shape.count - lanes](const T* source, T* target) {
    const auto copy = [&](int64_t i) {
      const typename Piece::Vector low = Piece::template moved<false>(source + 2 * i, target);
      const typename Piece::Vector high = Piece::template moved<false>(source + 2 * i + lanes - 1, target);
      Piece::store(target + i, __builtin_shufflevector(low, high, (2 * Lane + (2 * Lane < lanes ? 0 : 1))...));
    };
    for (int64_t i = 0; i < last; i += lanes) copy(i);
    copy(last);
  });
}

template <class T, bool Adds>
void move_block(const BlockShape& shape, const void* from_bytes, const BlockStrides& from_strides, void* to_bytes,
                const BlockStrides& to_strides) {
  const auto* from = static_cast<const T*>(from_bytes);
  auto* to = static_cast<T*>(to_bytes);
  const int64_t count = shape.count;
  const int64_t from_step = from_strides.element;
  const int64_t to_step = to_strides.element;
  if (from_step == 1 && to_step == 1 && count > 1) {
    return move_dense_rows<T, Adds, vector_bytes / sizeof(T)>(shape, from, from_strides, to, to_strides);
  }
  if constexpr (!Adds && sizeof(T) == 4) {
    if (from_step == 2 && to_step == 1 && count > 1) {
      return copy_even_elements(shape, from, from_strides, to, to_strides,
                                std::make_integer_sequence<int, vector_bytes / sizeof(T)>());
    }
  }
  for_each_row(shape, from, from_strides, to, to_strides, [=](const T* source, T* target) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (Adds) {
        target[i * to_step] += source[i * from_step];
      } else {
        std::memcpy(target + i * to_step, source + i * from_step, sizeof(T));
      }
    }
  });
}

// A vector seen as groups of four floats, within which shuffles are cheap. Groups move through loads and stores.
struct OneQuad {
  using Vector = NarrowBatch<float>;
  static Vector zip_low(Vector a, Vector b) { return xsimd::zip_lo(a, b); }
  static Vector zip_high(Vector a, Vector b) { return xsimd::zip_hi(a, b); }
  static Vector load_quads(const float* from, int64_t /*stride*/) { return Vector::load_unaligned(from); }
  static void store_quads(float* to, int64_t /*stride*/, Vector v) { v.store_unaligned(to); }
};

#if defined(__AVX2__)
struct TwoQuads {
  using Vector = xsimd::batch<float, xsimd::avx>;
  static Vector zip_low(Vector a, Vector b) { return _mm256_unpacklo_ps(a, b); }
  static Vector zip_high(Vector a, Vector b) { return _mm256_unpackhi_ps(a, b); }
  static Vector load_quads(const float* from, int64_t stride) { return _mm256_loadu2_m128(from + stride, from); }
  static void store_quads(float* to, int64_t stride, Vector v) { _mm256_storeu2_m128(to + stride, to, v); }
};
using WideQuads = TwoQuads;
#else
using WideQuads = OneQuad;
#endif

template <class Quads, class Vector>
void transpose_quads(Vector (&v)[4]) {
  const Vector even_low = Quads::zip_low(v[0], v[2]);
  const Vector even_high = Quads::zip_high(v[0], v[2]);
  const Vector odd_low = Quads::zip_low(v[1], v[3]);
  const Vector odd_high = Quads::zip_high(v[1], v[3]);
  v[0] = Quads::zip_low(even_low, odd_low);
  v[1] = Quads::zip_high(even_low, odd_low);
  v[2] = Quads::zip_low(even_high, odd_high);
  v[3] = Quads::zip_high(even_high, odd_high);
}

/// Calls visit(0), visit(Stride), ... with the last start moved back so that it ends at `count`.
template <int Stride, class Visit>
void for_each_start(int64_t count, const Visit& visit) {
  for (int64_t i = 0; i < count; i += Stride) visit(i + Stride <= count ? i : count - Stride);
}

/// Streams along four rows of `from` at a time.
template <class Quads>
void transpose_long_rows(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                         int64_t to_stride) {
  using Vector = typename Quads::Vector;
  for_each_start<4>(rows, [&](int64_t row) {
    for_each_start<Vector::size>(columns, [&](int64_t column) {
      Vector v[4];
      for (int i = 0; i < 4; ++i) v[i] = Vector::load_unaligned(from + (row + i) * from_stride + column);
      transpose_quads<Quads>(v);
      for (int i = 0; i < 4; ++i) Quads::store_quads(to + (column + i) * to_stride + row, 4 * to_stride, v[i]);
    });
  });
}

/// Streams along four rows of `to` at a time.
template <class Quads>
void transpose_long_columns(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to,
                            int64_t to_stride) {
  using Vector = typename Quads::Vector;
  for_each_start<4>(columns, [&](int64_t column) {
    for_each_start<Vector::size>(rows, [&](int64_t row) {
      Vector v[4];
      for (int i = 0; i < 4; ++i) v[i] = Quads::load_quads(from + (row + i) * from_stride + column, 4 * from_stride);
      transpose_quads<Quads>(v);
      for (int i = 0; i < 4; ++i) v[i].store_unaligned(to + (column + i) * to_stride + row);
    });
  });
}

void transpose(int64_t rows, int64_t columns, const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  constexpr int64_t wide = WideQuads::Vector::size;
  if (rows < 4 && rows < columns) {
    move_block<float, false>({1, rows, columns}, from, {0, from_stride, 1}, to, {0, 1, to_stride});
  } else if (rows < 4 || columns < 4) {
    move_block<float, false>({1, columns, rows}, from, {0, 1, from_stride}, to, {0, to_stride, 1});
  } else if (rows >= wide && (to_stride > from_stride || columns < wide)) {
    transpose_long_columns<WideQuads>(rows, columns, from, from_stride, to, to_stride);
  } else if (columns >= wide) {
    transpose_long_rows<WideQuads>(rows, columns, from, from_stride, to, to_stride);
  } else {
    transpose_long_rows<OneQuad>(rows, columns, from, from_stride, to, to_stride);
  }
}

template <int Bytes>
void pick_pixels_of(const char* image, const std::int32_t* offsets, int64_t count, const char* missing, char* to) {
  std::int32_t signs = 0;
  for (int64_t i = 0; missing != nullptr && i < count; ++i) signs |= offsets[i];
  const auto copy_all = [&](const auto& pixel_at) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
      asm volatile("");  // The compiler would choose slow gather instructions.
      __builtin_memcpy(to + i * Bytes, pixel_at(int64_t{offsets[i]}), Bytes);
    }
  };
  if (signs >= 0) return copy_all([&](int64_t offset) { return image + offset; });
  copy_all([&](int64_t offset) { return offset >= 0 ? image + offset : missing + (offset + 2) * most_picked_bytes; });
}

void pick_pixels(int64_t bytes, const void* image, const std::int32_t* offsets, int64_t count, const void* missing,
                 void* to) {
  constexpr decltype(&pick_pixels_of<1>) by_size[] = {pick_pixels_of<1>, pick_pixels_of<2>, pick_pixels_of<3>,
                                                      pick_pixels_of<4>, pick_pixels_of<8>, pick_pixels_of<12>,
                                                      pick_pixels_of<16>};
  by_size[bytes <= 4 ? bytes - 1 : bytes / 4 + 2](static_cast<const char*>(image), offsets, count,
                                                  static_cast<const char*>(missing), static_cast<char*>(to));
}

}  // namespace

const BlockLoops block_loops = {
    move_block<std::uint8_t, false>,
    move_block<std::uint32_t, false>,
    move_block<std::uint64_t, false>,
    move_block<std::uint64_t, true>,
    move_block<float, true>,
    move_block<double, true>,
    transpose,
    pick_pixels,
};

}  // namespace weft::cpu::WEFT_ISA
