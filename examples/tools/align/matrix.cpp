#include "align/matrix.hpp"

#include <cmath>
#include <numbers>

#include <weft/weft.hpp>

namespace align {
namespace {

// On the cpu whatever the backend: not every device has f64, and none is worth a trip for 16 numbers.
double determinant_of(const Matrix& matrix, std::int64_t size) {
  const weft::BackendScope on_host(weft::Backend::cpu);
  return weft::det(slice(slice(to_tensor({matrix}, 3, weft::DType::f64), 1, 0, size), 2, 0, size)).item();
}

// The rows, and columns, that a map of `dims` dimensions uses.
std::vector<int> used(std::int64_t dims) { return dims == 2 ? std::vector{0, 1, 3} : std::vector{0, 1, 2, 3}; }

}  // namespace

Point Matrix::operator()(const Point& point) const {
  const auto row = [&](int i) { return at[i][0] * point[0] + at[i][1] * point[1] + at[i][2] * point[2] + at[i][3]; };
  return {row(0) / row(3), row(1) / row(3), row(2) / row(3)};
}

double Matrix::stretch(int axis) const { return std::hypot(at[0][axis], at[1][axis], at[2][axis]); }

double Matrix::scale(int dims) const { return std::pow(std::abs(determinant_of(*this, 3)), 1.0 / dims); }

double Matrix::determinant() const { return determinant_of(*this, 4); }

bool Matrix::is_affine() const { return at[3] == Matrix().at[3]; }

bool Matrix::is_invertible() const { return std::isnormal(determinant()); }

Matrix operator*(const Matrix& second, const Matrix& first) {
  Matrix product{.at = {}};
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) {
      for (int k = 0; k < 4; ++k) product.at[i][j] += second.at[i][k] * first.at[k][j];
    }
  }
  return product;
}

Matrix inverse(const Matrix& matrix) {
  const weft::BackendScope on_host(weft::Backend::cpu);
  Matrix result = to_matrices(weft::inverse(to_tensor({matrix}, 3, weft::DType::f64)))[0];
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
