// Eigen, with weft's matrix product in place of its own. The build renames its namespace, so that a program's own
// copy of Eigen is left alone.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include <Eigen/Core>

#include "backends/cpu/products/gemm.hpp"
#include "ops/linalg/dense/kernels.hpp"

namespace weft::cpu {

/// Adds `factor` times the product, on all threads.
template <class T>
void add_product(Gemm<T> gemm, T factor);

template <class T, int LeftOrder, int RightOrder>
struct ProductForEigen {
  using Traits = Eigen::internal::gebp_traits<T, T>;

  /// Eigen's result is column-major, so this makes its transpose.
  static void run(Eigen::Index rows, Eigen::Index columns, Eigen::Index depth, const T* left, Eigen::Index left_stride,
                  const T* right, Eigen::Index right_stride, T* result, Eigen::Index, Eigen::Index result_stride,
                  T factor, const auto&...) {
    const auto transposed = [](const T* data, std::int64_t stride, int order) {
      return order == Eigen::RowMajor ? MatrixView<T>{data, 1, stride} : MatrixView<T>{data, stride, 1};
    };
    add_product<T>({columns, rows, depth, transposed(right, right_stride, RightOrder),
                    transposed(left, left_stride, LeftOrder), result, result_stride},
                   factor);
  }
};

template <class T>
using ByColumns = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using ByRows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Blocks of reflections are thin, so multiplying their zeros too costs little.
template <class T, int Mode, int LeftOrder, int RightOrder>
struct TriangularProductForEigen {
  static void run(Eigen::Index rows, Eigen::Index columns, Eigen::Index depth, const T* left, Eigen::Index left_stride,
                  const T* right, Eigen::Index right_stride, T* result, Eigen::Index step, Eigen::Index result_stride,
                  T factor, const auto&...) {
    using Stored = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, LeftOrder>;
    const Stored whole = Eigen::Map<const Stored, 0, Eigen::OuterStride<>>(left, rows, depth, left_stride)
                             .template triangularView<Mode>();
    ProductForEigen<T, LeftOrder, RightOrder>::run(rows, columns, depth, whole.data(), whole.outerStride(), right,
                                                   right_stride, result, step, result_stride, factor);
  }
};

template <class T>
Eigen::Map<const ByRows<T>> matrix_at(const T* data, std::int64_t rows, std::int64_t columns) {
  return {data, rows, columns};
}
template <class T>
Eigen::Map<ByRows<T>> matrix_at(T* data, std::int64_t rows, std::int64_t columns) {
  return {data, rows, columns};
}

/// The power of two that brings `largest` near 1, as far as T can hold it.
template <class T>
int balancing_power(double largest) {
  constexpr int most = std::numeric_limits<T>::max_exponent - 2;
  return std::isfinite(largest) && largest > 0 ? std::clamp(-std::ilogb(largest), -most, most) : 0;
}

/// Fills the results with NaN, unless the matrix is finite.
template <class Matrix, class T>
bool is_spoilt(const Matrix& matrix, T* results, std::int64_t count) {
  if (matrix.allFinite()) return false;
  std::fill_n(results, count, std::numeric_limits<T>::quiet_NaN());
  return true;
}

}  // namespace weft::cpu

template <class Index, int Left, bool ConjugatesLeft, int Right, bool ConjugatesRight>
struct Eigen::internal::general_matrix_matrix_product<Index, float, Left, ConjugatesLeft, float, Right, ConjugatesRight,
                                                      Eigen::ColMajor, 1>
    : weft::cpu::ProductForEigen<float, Left, Right> {};
template <class Index, int Left, bool ConjugatesLeft, int Right, bool ConjugatesRight>
struct Eigen::internal::general_matrix_matrix_product<Index, double, Left, ConjugatesLeft, double, Right,
                                                      ConjugatesRight, Eigen::ColMajor, 1>
    : weft::cpu::ProductForEigen<double, Left, Right> {};
template <class Index, int Mode, int Left, bool ConjugatesLeft, int Right, bool ConjugatesRight>
struct Eigen::internal::product_triangular_matrix_matrix<float, Index, Mode, true, Left, ConjugatesLeft, Right,
                                                         ConjugatesRight, Eigen::ColMajor, 1, Eigen::Specialized>
    : weft::cpu::TriangularProductForEigen<float, Mode, Left, Right> {};
template <class Index, int Mode, int Left, bool ConjugatesLeft, int Right, bool ConjugatesRight>
struct Eigen::internal::product_triangular_matrix_matrix<double, Index, Mode, true, Left, ConjugatesLeft, Right,
                                                         ConjugatesRight, Eigen::ColMajor, 1, Eigen::Specialized>
    : weft::cpu::TriangularProductForEigen<double, Mode, Left, Right> {};
