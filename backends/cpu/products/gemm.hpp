// One thread's matrix product, blocked for the caches.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// Element (i, j) is data[i * row + j * column]. One of the strides is 1.
template <class T>
struct MatrixView {
  const T* data;
  std::int64_t row, column = 1;

  MatrixView from(std::int64_t i, std::int64_t j) const { return {data + i * row + j * column, row, column}; }
  MatrixView transposed() const { return {data, column, row}; }
};

/// c[m, n] = a[m, k] x b[k, n], or that added to c.
template <class T>
struct Gemm {
  std::int64_t m, n, k;
  MatrixView<T> a, b;
  T* c;
  std::int64_t c_row;
  bool adds = false;
};

/// Each way adds in its own order. In one way, a block of the result has the bits that it has in the whole.
enum class GemmWay : std::uint8_t {
  panels,      ///< b is packed, a panel of columns at a time, and each panel serves many rows.
  streamed,    ///< For few rows, which would not repay that: b is read once, in place.
  dots,        ///< The inner side is in the lanes: for few columns, or for few rows and a transposed b.
  transposed,  ///< The rows are in the lanes: for few columns and a transposed a.
};

/// T is float or double. Reads only sizes and strides.
template <class T>
GemmWay choose_way(const Gemm<T>& gemm);

template <class T>
void multiply(const Gemm<T>& gemm, GemmWay way);
template <class T>
void multiply(const Gemm<T>& gemm) {
  multiply(gemm, choose_way(gemm));
}

/// A b that is packed already: one [rows, ProductLoopsOf::panel] matrix after the other, the last filled up to a whole
/// vector. A product starts at `row` and `column`, which is a multiple of the lanes.
template <class T>
struct Panels {
  const T* data;
  std::int64_t rows, row = 0, column = 0;
};

/// With `b` in place of gemm.b.
template <class T>
void multiply_packed(const Gemm<T>& gemm, Panels<T> b);

}  // namespace weft::cpu
