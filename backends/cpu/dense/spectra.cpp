// Eigenvalues and singular values.
#include "backends/cpu/dense/eigen.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>

#include "backends/cpu/simd/rotation.hpp"

namespace weft::cpu {

/// Eigen's own is compiled for the oldest CPUs.
template <class T>
struct RotationForEigen {
  static void run(T* x, Eigen::Index x_step, T* y, Eigen::Index y_step, Eigen::Index count, T c, T s) {
    constexpr Eigen::Index fewest = 32;
    if (x_step != 1 || y_step != 1 || count < fewest) {
      for (Eigen::Index i = 0; i < count; ++i, x += x_step, y += y_step)
        *y = c * *y - s * std::exchange(*x, c * *x + s * *y);
    } else if constexpr (std::is_same_v<T, float>) {
      rotation_loops().f32(x, y, count, c, s);
    } else {
      rotation_loops().f64(x, y, count, c, s);
    }
  }
};

}  // namespace weft::cpu

template <class T, int Alignment>
struct Eigen::internal::apply_rotation_in_the_plane_selector<T, T, Eigen::Dynamic, Alignment, true>
    : weft::cpu::RotationForEigen<T> {};
template <class T, int Alignment>
struct Eigen::internal::apply_rotation_in_the_plane_selector<T, T, Eigen::Dynamic, Alignment, false>
    : weft::cpu::RotationForEigen<T> {};

namespace weft::detail::dense {

using cpu::ByColumns;
using cpu::matrix_at;
using std::int64_t;

namespace {

/// Columns that are orthonormal to those before them stay as they are.
template <class T>
ByColumns<T> orthonormal(const ByColumns<T>& vectors, T tolerance) {
  const int64_t m = vectors.rows(), k = vectors.cols();
  if ((vectors.transpose() * vectors - ByColumns<T>::Identity(k, k)).cwiseAbs().maxCoeff() <= tolerance) return vectors;
  cpu::ByRows<T> factors(m + k, k);
  Reflections<T>::qr(m, k, cpu::ByRows<T>(vectors).data(), factors.data());
  for (int64_t j = 0; j < k; ++j) factors.col(j) *= std::copysign(T{1}, factors(m + j, j));
  return factors.topRows(m);
}

}  // namespace

template <class T>
bool Spectra<T>::eigh(int64_t n, const T* a, T* factors) {
  const ByColumns<T> lower = matrix_at(a, n, n).template triangularView<Eigen::Lower>();
  if (cpu::is_spoilt(lower, factors, n + n * n)) return true;
  // In steps, since the solver would apply the reflections one by one, and not as matrix products.
  const T scale = std::ldexp(T{1}, cpu::balancing_power<T>(lower.cwiseAbs().maxCoeff()));
  const Eigen::Tridiagonalization<ByColumns<T>> reduced(lower * scale);
  Eigen::SelfAdjointEigenSolver<ByColumns<T>> found;
  found.computeFromTridiagonal(reduced.diagonal(), reduced.subDiagonal());
  const ByColumns<T> q = reduced.matrixQ();
  matrix_at(factors, n, 1) = found.eigenvalues() / scale;
  matrix_at(factors + n, n, n).noalias() = q * found.eigenvectors();
  return found.info() == Eigen::Success;
}

template <class T>
bool Spectra<T>::svd(int64_t m, int64_t n, const T* a, T* factors) {
  const int64_t k = std::min(m, n);
  ByColumns<T> matrix = matrix_at(a, m, n);
  if (cpu::is_spoilt(matrix, factors, (m + 1 + n) * k)) return true;
  const T scale = std::ldexp(T{1}, cpu::balancing_power<T>(matrix.cwiseAbs().maxCoeff()));
  matrix *= scale;
  const auto write = [&](const ByColumns<T>& u, const auto& found, const ByColumns<T>& v) {
    matrix_at(factors, m, k) = u;
    matrix_at(factors + m * k, k, 1) = found.singularValues() / scale;
    matrix_at(factors + (m + 1) * k, k, n) = v.transpose();
    return found.info() == Eigen::Success;
  };
  constexpr unsigned thin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  constexpr int64_t fewest_to_divide = 16;
  // Eigen 3.4.0 divides some matrices with repeated values wrongly. Jacobi's method is slow, but sure.
  if (k >= fewest_to_divide) {
    const Eigen::BDCSVD<ByColumns<T>> found(matrix, thin);
    const T tolerance = 16 * std::sqrt(static_cast<T>(m + n)) * std::numeric_limits<T>::epsilon();
    const ByColumns<T> u = orthonormal(found.matrixU(), tolerance), v = orthonormal(found.matrixV(), tolerance);
    const ByColumns<T> scaled = u * found.singularValues().asDiagonal();
    if ((scaled * v.transpose() - matrix).norm() <= tolerance * matrix.norm()) return write(u, found, v);
  }
  const Eigen::JacobiSVD<ByColumns<T>> found(matrix, thin);
  return write(found.matrixU(), found, found.matrixV());
}

template struct Spectra<float>;
template struct Spectra<double>;

}  // namespace weft::detail::dense
