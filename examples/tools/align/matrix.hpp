#pragma once

#include <array>
#include <vector>

#include <weft/tensor.hpp>

namespace align {

using Point = std::array<double, 3>;  ///< x, y, z. In 2D, z is 0.

/// A map of points in homogeneous coordinates, kept on the host. A 2D map leaves z alone.
struct Matrix {
  std::array<std::array<double, 4>, 4> at{{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};

  Point operator()(const Point& point) const;
  /// How far a step of 1 along `axis` moves.
  double stretch(int axis) const;
  /// The factor on lengths, averaged over directions.
  double scale(int dims) const;
  double determinant() const;
  bool is_affine() const;
  /// False too if an entry is not finite.
  bool is_invertible() const;
};

Matrix operator*(const Matrix& second, const Matrix& first);
Matrix inverse(const Matrix& matrix);
Matrix translation(const Point& shift);
Matrix scaling(const Point& factors);
Matrix scaling(double factor, int dims);
/// Turns about `axis`; a picture turns about 2.
Matrix rotation(double degrees, int axis = 2);

/// As [N, dims + 1, dims + 1], and back.
weft::Tensor to_tensor(const std::vector<Matrix>& matrices, int dims, weft::DType dtype = weft::DType::f32);
std::vector<Matrix> to_matrices(const weft::Tensor& tensor);

}  // namespace align
