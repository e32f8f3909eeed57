#include "align/matrix.hpp"

#include <cmath>
#include <numbers>

#include <Eigen/LU>
#include <weft/weft.hpp>

namespace align {
namespace {

Eigen::Matrix4d to_eigen(const Matrix& matrix) {
  return Eigen::Matrix4d::NullaryExpr([&](Eigen::Index i, Eigen::Index j) { return matrix.at[i][j]; });
}

Matrix from_eigen(const Eigen::Matrix4d& entries) {
  Matrix matrix;
  for (int i = 0; i < 4; ++i) Eigen::RowVector4d::Map(matrix.at[i].data()) = entries.row(i);
  return matrix;
}

// The rows, and columns, that a map of `dims` dimensions uses.
std::vector<int> used(std::int64_t dims) { return dims == 2 ? std::vector{0, 1, 3} : std::vector{0, 1, 2, 3}; }

}  // namespace

Point Matrix::operator()(const Point& point) const {
  const auto row = [&](int i) { return at[i][0] * point[0] + at[i][1] * point[1] + at[i][2] * point[2] + at[i][3]; };
  return {row(0) / row(3), row(1) / row(3), row(2) / row(3)};
}

double Matrix::stretch(int axis) const { return std::hypot(at[0][axis], at[1][axis], at[2][axis]); }

double Matrix::scale(int dims) const {
  return std::pow(std::abs(to_eigen(*this).topLeftCorner<3, 3>().determinant()), 1.0 / dims);
}

double Matrix::determinant() const { return to_eigen(*this).partialPivLu().determinant(); }

bool Matrix::is_affine() const { return at[3] == Matrix().at[3]; }

bool Matrix::is_invertible() const { return std::isnormal(determinant()); }

Matrix operator*(const Matrix& second, const Matrix& first) { return from_eigen(to_eigen(second) * to_eigen(first)); }

Matrix inverse(const Matrix& matrix) {
  const Eigen::PartialPivLU<Eigen::Matrix4d> factors(to_eigen(matrix));
  if ((factors.matrixLU().diagonal().array() == 0).any())
    throw weft::Error("inverse: expected an invertible matrix, got a singular one");
  Matrix result = from_eigen(factors.inverse());
  // The last row of an affine map stays exact.
  if (matrix.is_affine()) result.at[3] = matrix.at[3];
  return result;
}

Matrix translation(const Point& shift) {
  Matrix result;
  for (int i = 0; i < 3; ++i) result.at[i][3] = shift[i];
  return result;
}

Matrix scaling(const Point& factors) {
  Matrix result;
  for (int i = 0; i < 3; ++i) result.at[i][i] = factors[i];
  return result;
}

Matrix scaling(double factor, int dims) { return scaling({factor, factor, dims == 3 ? factor : 1}); }

Matrix rotation(double degrees, int axis) {
  const double angle = degrees * std::numbers::pi / 180;
  const int from = (axis + 1) % 3, to = (axis + 2) % 3;
  Matrix result;
  result.at[from][from] = result.at[to][to] = std::cos(angle);
  result.at[to][from] = std::sin(angle);
  result.at[from][to] = -std::sin(angle);
  return result;
}

weft::Tensor to_tensor(const std::vector<Matrix>& matrices, int dims, weft::DType dtype) {
  const std::vector<int> indices = used(dims);
  std::vector<double> values;
  for (const Matrix& matrix : matrices) {
    for (const int i : indices) {
      for (const int j : indices) values.push_back(matrix.at[i][j]);
    }
  }
  const weft::Shape shape{matrices.size(), dims + 1, dims + 1};
  if (dtype == weft::DType::f64) return weft::from_data(values, shape);
  return weft::from_data(std::vector<float>(values.begin(), values.end()), shape);
}

std::vector<Matrix> to_matrices(const weft::Tensor& tensor) {
  const std::vector<int> indices = used(tensor.size(-1) - 1);
  const std::vector<double> values = tensor.to_vector<double>();
  std::vector<Matrix> matrices(values.size() / (indices.size() * indices.size()));
  auto value = values.begin();
  for (Matrix& matrix : matrices) {
    for (const int i : indices) {
      for (const int j : indices) matrix.at[i][j] = *value++;
    }
  }
  return matrices;
}

}  // namespace align
