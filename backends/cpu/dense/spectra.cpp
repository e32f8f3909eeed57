// Eigenvalues and singular values.
#include "backends/cpu/dense/eigen.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

namespace weft::detail::dense {

using cpu::ByColumns;
using cpu::matrix_at;
using std::int64_t;

template <class T>
bool Spectra<T>::eigh(int64_t n, const T* a, T* factors) {
  const ByColumns<T> lower = matrix_at(a, n, n).template triangularView<Eigen::Lower>();
  if (cpu::is_spoilt(lower, factors, n + n * n)) return true;
  const Eigen::SelfAdjointEigenSolver<ByColumns<T>> found(lower);
  matrix_at(factors, n, 1) = found.eigenvalues();
  matrix_at(factors + n, n, n) = found.eigenvectors();
  return found.info() == Eigen::Success;
}

template <class T>
bool Spectra<T>::svd(int64_t m, int64_t n, const T* a, T* factors) {
  const int64_t k = std::min(m, n);
  ByColumns<T> matrix = matrix_at(a, m, n);
  if (cpu::is_spoilt(matrix, factors, (m + 1 + n) * k)) return true;
  const T scale = std::ldexp(T{1}, cpu::balancing_power<T>(matrix.cwiseAbs().maxCoeff()));
  matrix *= scale;
  const auto write = [&](const auto& found) {
    matrix_at(factors, m, k) = found.matrixU();
    matrix_at(factors + m * k, k, 1) = found.singularValues() / scale;
    matrix_at(factors + (m + 1) * k, k, n) = found.matrixV().transpose();
    return found.info() == Eigen::Success;
  };
  constexpr unsigned thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  constexpr int64_t fewest_to_divide = 16;
  // Eigen 3.4.0 divides some matrices with repeated values wrongly. Jacobi's method is slow, but sure.
  if (k >= fewest_to_divide) {
    const Eigen::BDCSVD<ByColumns<T>> found(matrix, thin);
    const ByColumns<T> scaled = found.matrixU() * found.singularValues().asDiagonal();
    const T tolerance = 16 * std::sqrt(static_cast<T>(m + n)) * std::numeric_limits<T>::epsilon();
    if ((scaled * found.matrixV().transpose() - matrix).norm() <= tolerance * matrix.norm()) return write(found);
  }
  return write(Eigen::JacobiSVD<ByColumns<T>>(matrix, thin));
}

template struct Spectra<float>;
template struct Spectra<double>;

}  // namespace weft::detail::dense
