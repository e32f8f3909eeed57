// Triangular systems, Cholesky and LU.
#include <numbers>
#include <vector>

#include "backends/cpu/dense/eigen.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {

using std::int64_t;

template <class T>
void add_product(Gemm<T> gemm, T factor) {
  if (gemm.m == 0 || gemm.n == 0 || gemm.k == 0) return;
  std::vector<T> scaled;
  if (factor != 1) {
    MatrixView<T>& smaller = gemm.m < gemm.n ? gemm.a : gemm.b;
    const auto [rows, columns] = gemm.m < gemm.n ? std::pair(gemm.m, gemm.k) : std::pair(gemm.k, gemm.n);
    const bool is_by_rows = smaller.column == 1;
    const int64_t lines = is_by_rows ? rows : columns, width = is_by_rows ? columns : rows;
    scaled.resize(lines * width);
    for (int64_t i = 0; i < lines; ++i)
      matrix_at(scaled.data() + i * width, 1, width) =
          factor * matrix_at(smaller.data + i * (is_by_rows ? smaller.row : smaller.column), 1, width);
    smaller = is_by_rows ? MatrixView<T>{scaled.data(), width, 1} : MatrixView<T>{scaled.data(), 1, width};
  }
  gemm.adds = true;
  const GemmWay way = choose_way(gemm);
  constexpr int64_t side = 192;
  const int64_t across = (gemm.n + side - 1) / side, blocks = (gemm.m + side - 1) / side * across;
  parallel_for(blocks, gemm.m * gemm.n * gemm.k / (16 * blocks), [&](Interval own) {
    for (int64_t block = own.first; block < own.last; ++block) {
      const int64_t i = block / across * side, j = block % across * side;
      multiply<T>({std::min(side, gemm.m - i), std::min(side, gemm.n - j), gemm.k, gemm.a.from(i, 0), gemm.b.from(0, j),
                   gemm.c + i * gemm.c_row + j, gemm.c_row, true},
                  way);
    }
  });
}
template void add_product(Gemm<float>, float);
template void add_product(Gemm<double>, double);

namespace {

/// Some columns of the right side, which become the solution's.
template <class T>
struct Sides {
  T* data;
  int64_t columns, pitch;
};

template <class T>
void substitute(MatrixView<T> a, int64_t n, detail::dense::Triangle triangle, Sides<T> x) {
  constexpr int64_t leaf = 8;
  if (n <= leaf) {
    const auto row = [&](int64_t i) { return matrix_at(x.data + i * x.pitch, 1, x.columns); };
    for (int64_t step = 0; step < n; ++step) {
      const int64_t i = triangle.is_upper ? n - 1 - step : step, first = triangle.is_upper ? i + 1 : 0;
      for (int64_t j = first; j < first + step; ++j) row(i) -= *a.from(i, j).data * row(j);
      if (!triangle.has_unit_diagonal) row(i) /= *a.from(i, i).data;
    }
    return;
  }
  const int64_t half = (n / 2 + leaf - 1) / leaf * leaf;
  Interval known = {0, half}, rest = {half, n};
  if (triangle.is_upper) std::swap(known, rest);
  const auto rows_of = [&](Interval rows) { return Sides<T>{x.data + rows.first * x.pitch, x.columns, x.pitch}; };
  substitute(a.from(known.first, known.first), length(known), triangle, rows_of(known));
  add_product<T>({length(rest),
                  x.columns,
                  length(known),
                  a.from(rest.first, known.first),
                  {rows_of(known).data, x.pitch},
                  rows_of(rest).data,
                  x.pitch},
                 -1);
  substitute(a.from(rest.first, rest.first), length(rest), triangle, rows_of(rest));
}

template <class T>
void substitute_all(int64_t n, int64_t k, detail::dense::Triangle triangle, const T* a, T* x) {
  constexpr int64_t width = 256;
  const MatrixView<T> view = {a, n};
  triangle.is_upper ^= triangle.is_transposed;
  parallel_for((k + width - 1) / width, n * n * std::min(k, width) / 16, [&](Interval panels) {
    for (int64_t first = panels.first * width; first < panels.last * width; first += width)
      substitute<T>(triangle.is_transposed ? view.transposed() : view, n, triangle,
                    {x + first, std::min(width, k - first), k});
  });
}

template <class T>
Eigen::ArrayXd powers_of_two(const T* powers, int64_t count) {
  return Eigen::ArrayXd::NullaryExpr(count,
                                     [&](Eigen::Index i) { return std::ldexp(1.0, static_cast<int>(powers[i])); });
}

template <class T>
void write_balanced(int64_t n, const T* a, const T* lu, T* balanced) {
  const detail::dense::LuLayout layout(n);
  const Eigen::ArrayXd rows = powers_of_two(lu + layout.row_powers, n),
                       columns = powers_of_two(lu + layout.column_powers, n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) balanced[i * n + j] = static_cast<T>(a[i * n + j] * rows[i] * columns[j]);
  }
}

/// With the balanced matrix, which is lower x upper x a permutation.
template <class T>
void solve_balanced(int64_t n, bool is_transposed, const T* lu, ByRows<T>& x) {
  const auto reorder = [&] {
    ByRows<T> ordered(n, x.cols());
    for (int64_t i = 0; i < n; ++i) {
      const auto place = static_cast<int64_t>(lu[n * n + i]);
      ordered.row(is_transposed ? place : i) = x.row(is_transposed ? i : place);
    }
    x.swap(ordered);
  };
  if (is_transposed) reorder();
  for (const bool is_upper : {is_transposed, !is_transposed})
    substitute_all(n, x.cols(), {is_upper, is_upper, is_transposed}, lu, x.data());
  if (!is_transposed) reorder();
}

}  // namespace
}  // namespace weft::cpu

namespace weft::detail::dense {

using cpu::ByColumns;
using cpu::ByRows;
using cpu::matrix_at;
using std::int64_t;

template <class T>
bool Systems<T>::cholesky(int64_t n, const T* a, T* lower) {
  ByColumns<T> factor = matrix_at(a, n, n);
  const bool is_definite = Eigen::LLT<Eigen::Ref<ByColumns<T>>>(factor).info() == Eigen::Success;
  matrix_at(lower, n, n) = factor.template triangularView<Eigen::Lower>();
  return is_definite && factor.diagonal().allFinite();
}

template <class T>
void Systems<T>::solve_triangular(int64_t n, int64_t k, Triangle triangle, const T* a, const T* b, T* x) {
  std::copy_n(b, n * k, x);
  cpu::substitute_all(n, k, triangle, a, x);
}

template <class T>
void Systems<T>::factorise(int64_t n, const T* a, T* lu) {
  const LuLayout layout(n);
  Eigen::ArrayXd largest = Eigen::ArrayXd::Zero(n);
  for (int64_t i = 0; i < n; ++i) {
    const int power = cpu::balancing_power<double>(matrix_at(a + i * n, 1, n).cwiseAbs().maxCoeff());
    const double factor = std::ldexp(1.0, power);
    lu[layout.row_powers + i] = static_cast<T>(power);
    for (int64_t j = 0; j < n; ++j) largest[j] = std::max(largest[j], std::abs(a[i * n + j] * factor));
  }
  for (int64_t j = 0; j < n; ++j)
    lu[layout.column_powers + j] = static_cast<T>(cpu::balancing_power<double>(largest[j]));
  cpu::write_balanced(n, a, lu, lu);

  // By columns, it is the transpose.
  Eigen::Map<ByColumns<T>> transposed(lu, n, n);
  const Eigen::PartialPivLU<Eigen::Ref<ByColumns<T>>> factors(transposed);
  auto mantissa = static_cast<double>(factors.permutationP().determinant());
  int exponent = 0;
  for (int64_t i = 0; i < n; ++i) {
    lu[layout.order + i] = static_cast<T>(factors.permutationP().indices()[i]);
    int power = 0;
    mantissa = std::frexp(mantissa * transposed(i, i), &power);
    exponent += power - static_cast<int>(lu[layout.row_powers + i] + lu[layout.column_powers + i]);
  }
  lu[layout.sign] = static_cast<T>(mantissa > 0 ? 1 : mantissa < 0 ? -1 : std::abs(mantissa));
  lu[layout.logarithm] = static_cast<T>(std::log(std::abs(2 * mantissa)) + (exponent - 1) * std::numbers::ln2);
  lu[layout.determinant] = static_cast<T>(std::ldexp(mantissa, exponent));
}

template <class T>
void Systems<T>::solve(int64_t n, int64_t k, bool is_transposed, const T* lu, const T* b, T* x) {
  const LuLayout layout(n);
  const auto scale_rows = [&](bool by_columns, const T* from, T* to) {
    const Eigen::ArrayXd factors = cpu::powers_of_two(lu + (by_columns ? layout.column_powers : layout.row_powers), n);
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < k; ++j) to[i * k + j] = static_cast<T>(from[i * k + j] * factors[i]);
    }
  };
  ByRows<T> sides(n, k);
  scale_rows(is_transposed, b, sides.data());
  cpu::solve_balanced(n, is_transposed, lu, sides);
  scale_rows(!is_transposed, sides.data(), x);
}

template <class T>
bool Systems<T>::is_singular(int64_t n, const T* a, const T* lu) {
  const T sign = lu[LuLayout(n).sign], epsilon = std::numeric_limits<T>::epsilon();
  if (sign == 0 || std::isnan(sign)) return sign == 0;
  // Two steps of inverse iteration clear most matrices, with a wide margin, at the cost of n^2.
  constexpr T margin = 16, golden = std::numbers::phi_v<T>;
  ByRows<T> x = ByRows<T>::NullaryExpr(
      n, 1, [](Eigen::Index i) { return std::fmod(static_cast<T>(i * i + 1) * golden, T{2}) - 1; });
  for (const bool is_transposed : {false, true}) {
    x /= x.norm();
    cpu::solve_balanced(n, is_transposed, lu, x);
  }
  if (x.norm() * static_cast<T>(n) * margin * epsilon < 1) return false;
  if (!matrix_at(a, n, n).allFinite()) return false;
  x = ByRows<T>::Identity(n, n);
  cpu::solve_balanced(n, true, lu, x);
  ByRows<T> balanced(n, n);
  cpu::write_balanced(n, a, lu, balanced.data());
  return !((balanced.array() == 0).select(T{0}, balanced.array() * x.array()).abs().sum() * epsilon < 1);
}

template <class T>
bool Systems<T>::repair(int64_t n, const T* a, const T* lu, T* u, T* v) {
  for (T* part : {u, v}) std::fill_n(part, repairs * n, T{0});
  if (!is_singular(n, a, lu)) return true;
  const LuLayout layout(n);
  ByRows<T> balanced(n, n);
  cpu::write_balanced(n, a, lu, balanced.data());
  const Eigen::FullPivLU<ByColumns<T>> factors(balanced);
  const Eigen::PermutationMatrix<Eigen::Dynamic> rows = factors.permutationP().inverse();
  for (int64_t i = 0; i < repairs; ++i) {
    const int64_t place = n - 1 - i, row = rows.indices()[place], column = factors.permutationQ().indices()[place];
    if (std::abs(factors.matrixLU()(place, place)) > std::sqrt(std::numeric_limits<T>::epsilon())) break;
    u[i * n + row] = std::ldexp(T{1}, -static_cast<int>(lu[layout.row_powers + row]));
    v[i * n + column] = std::ldexp(T{1}, -static_cast<int>(lu[layout.column_powers + column]));
  }
  return factors.nonzeroPivots() >= n - repairs;
}

template struct Systems<float>;
template struct Systems<double>;

}  // namespace weft::detail::dense
