// QR and least squares.
#include "backends/cpu/dense/eigen.hpp"

#include <Eigen/QR>

namespace weft::detail::dense {

using cpu::ByColumns;
using cpu::matrix_at;
using std::int64_t;

namespace {

/// A reflection squares its entries.
template <class T, class Matrix>
T balancing_factor(const Matrix& matrix) {
  return std::ldexp(T{1}, cpu::balancing_power<T>(matrix.cwiseAbs().maxCoeff()));
}

}  // namespace

template <class T>
void Reflections<T>::qr(int64_t m, int64_t n, const T* a, T* factors) {
  const int64_t k = std::min(m, n);
  ByColumns<T> work = matrix_at(a, m, n);
  if (cpu::is_spoilt(work, factors, (m + n) * k)) return;
  Eigen::Matrix<T, Eigen::Dynamic, 1> scales(n);
  for (int64_t j = 0; j < n; ++j) work.col(j) *= scales[j] = balancing_factor<T>(work.col(j));
  const Eigen::HouseholderQR<Eigen::Ref<ByColumns<T>>> found(work);
  ByColumns<T> q = ByColumns<T>::Identity(m, k);
  q.applyOnTheLeft(found.householderQ());
  matrix_at(factors, m, k) = q;
  auto r = matrix_at(factors + m * k, k, n);
  r = work.topRows(k).template triangularView<Eigen::Upper>();
  r.array().rowwise() /= scales.transpose().array();
}

// In f64, so that only the rounding of the data, and not that of long sums, decides the rank of f32.
template <class T>
void Reflections<T>::lstsq(int64_t m, int64_t n, int64_t columns, const T* a, const T* b, T* x) {
  const ByColumns<double> matrix = matrix_at(a, m, n).template cast<double>(),
                          sides = matrix_at(b, m, columns).template cast<double>();
  if (cpu::is_spoilt(matrix, x, n * columns)) return;
  Eigen::CompleteOrthogonalDecomposition<ByColumns<double>> found;
  found.setThreshold(std::max(std::numeric_limits<T>::epsilon() * static_cast<double>(std::min(m, n)),
                              std::numeric_limits<double>::epsilon() * static_cast<double>(std::max(m, n))));
  const auto solve_with = [&](const Eigen::VectorXd& rows, const Eigen::VectorXd& unknowns) {
    const ByColumns<double> balanced = rows.asDiagonal() * matrix * unknowns.asDiagonal(),
                            scaled = rows.asDiagonal() * sides;
    const ByColumns<double> solution = found.compute(balanced).solve(scaled);
    matrix_at(x, n, columns) = (unknowns.asDiagonal() * solution).template cast<T>();
  };
  // At full rank, the units along the shorter side do not change the solution, and so must not decide the rank.
  Eigen::VectorXd rows = Eigen::VectorXd::Ones(m), unknowns = Eigen::VectorXd::Ones(n);
  for (int64_t j = 0; m >= n && j < n; ++j) unknowns[j] = balancing_factor<double>(matrix.col(j));
  for (int64_t i = 0; m < n && i < m; ++i) rows[i] = balancing_factor<double>(matrix.row(i));
  solve_with(rows, unknowns);
  if (found.rank() < std::min(m, n)) solve_with(rows.setOnes(), unknowns.setConstant(balancing_factor<double>(matrix)));
}

template struct Reflections<float>;
template struct Reflections<double>;

}  // namespace weft::detail::dense
