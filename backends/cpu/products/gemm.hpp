// One thread's matrix product, blocked for the caches.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// A pitch for rows of `count` floats: an odd number of cache lines, so that they do not compete for the same sets.
inline std::int64_t odd_pitch(std::int64_t count) { return ((count + 15) / 16 | 1) * 16; }

/// Element (i, j) is data[i * row + j * column]. One of the strides is 1.
template <class T>
struct MatrixView {
  const T* data;
  std::int64_t row, column = 1;

  MatrixView from(std::int64_t i, std::int64_t j) const { return {data + i * row + j * column, row, column}; }
  MatrixView transposed() const { return {data, column, row}; }
};

/// A matrix [k, n] in the order in which products read it: one panel of `width` columns after the other.
struct PanelLayout {
  /// T is float or double. If it `rounds`, the elements are PairLoops' pairs.
  template <class T>
  static PanelLayout of(std::int64_t k, std::int64_t n, bool rounds);

  std::int64_t rows() const { return rounds ? (k + 1) / 2 : k; }
  std::int64_t panels() const { return (n + width - 1) / width; }
  std::int64_t size() const { return panels() * rows() * width; }
  /// Writes one of them.
  template <class T>
  void pack(MatrixView<T> matrix, std::int64_t panel, T* all) const;

  std::int64_t k, n, width;
  bool rounds;
};

/// A b that is packed already. A product starts at `row`, which is even for pairs, and at `column`, which is a multiple
/// of the lanes.
template <class T>
struct Panels {
  const T* data = nullptr;
  PanelLayout layout = {};
  std::int64_t row = 0, column = 0;
};

/// c[m, n] = a[m, k] x b[k, n], or that added to c.
template <class T>
struct Gemm {
  std::int64_t m, n, k;
  MatrixView<T> a, b;
  T* c;
  std::int64_t c_row;
  bool adds = false;
  bool rounds = false;  ///< To bf16. Only if is_worth_rounding.
  /// If it has data, it stands in for b, and the way must be `panels`.
  Panels<T> panels = {};
};

/// Each way adds in its own order. In one way, a block of the result has the bits that it has in the whole.
enum class GemmWay : std::uint8_t {
  panels,      ///< b is packed, a panel of columns at a time, and each panel serves many rows.
  streamed,    ///< For few rows, which would not repay that: b is read once, in place.
  dots,        ///< The inner side is in the lanes: for few columns, or for few rows and a transposed b.
  transposed,  ///< The rows are in the lanes: for few columns and a transposed a.
};

/// Whether a product of f32 that may round its operands is faster for it on this CPU.
bool is_worth_rounding(std::int64_t m, std::int64_t n, std::int64_t k, bool has_panels);

/// T is float or double. Reads only sizes and strides.
template <class T>
GemmWay choose_way(const Gemm<T>& gemm);

template <class T>
void multiply(const Gemm<T>& gemm, GemmWay way);
template <class T>
void multiply(const Gemm<T>& gemm) {
  multiply(gemm, choose_way(gemm));
}

}  // namespace weft::cpu
