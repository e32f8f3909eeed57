// The work on one dense, row-major matrix. T is float or double. backends/cpu/dense has the definitions.
#pragma once

#include <cstdint>

namespace weft::detail::dense {

/// Where the parts of an LU factorisation lie. The matrix is first balanced by a power of two for each row and column.
struct LuLayout {
  explicit LuLayout(std::int64_t n)
      : order(n * n), row_powers(order + n), column_powers(row_powers + n), sign(column_powers + n) {}

  std::int64_t order, row_powers, column_powers, sign, logarithm = sign + 1, determinant = sign + 2, size = sign + 3;
};

struct Triangle {
  bool is_upper = false, has_unit_diagonal = false;
  bool is_transposed = false;  ///< Then its transpose is meant.
};

/// How many entries `repair` may change.
inline constexpr std::int64_t repairs = 3;

template <class T>
struct Systems {
  /// False unless it is positive definite. Reads the lower triangle.
  static bool cholesky(std::int64_t n, const T* a, T* lower);
  static void solve_triangular(std::int64_t n, std::int64_t k, Triangle triangle, const T* a, const T* b, T* x);
  static void factorise(std::int64_t n, const T* a, T* lu);
  static void solve(std::int64_t n, std::int64_t k, bool is_transposed, const T* lu, const T* b, T* x);
  /// Whether rounding its entries could make it singular.
  static bool is_singular(std::int64_t n, const T* a, const T* lu);
  /// Writes U and V, each [repairs, n], for which a + U^T V is regular. They are 0 if a is. False if there are none.
  static bool repair(std::int64_t n, const T* a, const T* lu, T* u, T* v);
};

/// With k = min(m, n). A matrix that is not finite gives NaN.
template <class T>
struct Reflections {
  /// Writes q [m, k], and then r [k, n].
  static void qr(std::int64_t m, std::int64_t n, const T* a, T* factors);
  static void lstsq(std::int64_t m, std::int64_t n, std::int64_t columns, const T* a, const T* b, T* x);
};

/// Both are false if they do not converge.
template <class T>
struct Spectra {
  /// Writes the values, and then the vectors. Reads the lower triangle.
  static bool eigh(std::int64_t n, const T* a, T* factors);
  /// Writes u [m, k], s and vh [k, n].
  static bool svd(std::int64_t m, std::int64_t n, const T* a, T* factors);
};

}  // namespace weft::detail::dense
