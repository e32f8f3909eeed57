#include "backends/gpu/products/matmul.hpp"

#include <algorithm>
#include <limits>

namespace weft::gpu {
namespace {

/// One past the last element that an operand reaches.
std::int64_t reach(const Shape& batch, std::int64_t rows, std::int64_t columns, const Shape& strides) {
  std::int64_t last = (rows - 1) * strides[-2] + (columns - 1) * strides[-1];
  for (int axis = 0; axis < detail::rank_of(batch); ++axis) last += (batch[axis] - 1) * strides[axis];
  return last + 1;
}

/// Axes that follow on from each other in both operands are one digit.
std::vector<Product::Digit> matrices_of(const plan::MatmulRequest& request) {
  std::vector<Product::Digit> digits;
  std::int64_t result = request.m * request.n;
  for (int axis = detail::rank_of(request.batch) - 1; axis >= 0; result *= request.batch[axis--]) {
    const Product::Digit digit = {request.batch[axis], request.a_strides[axis], request.b_strides[axis], result};
    if (digit.size == 1) continue;
    if (!digits.empty() && digit.left == digits.back().left * digits.back().size &&
        digit.right == digits.back().right * digits.back().size) {
      digits.back().size *= digit.size;
    } else {
      digits.push_back(digit);
    }
  }
  if (digits.empty()) digits.push_back({1});
  return digits;
}

}  // namespace

Product matmul_product(const plan::MatmulRequest& request, Slot result) {
  const auto& [dtype, batch, m, n, k, a_strides, b_strides, rounds, starts, has_weight] = request;
  return {.dtype = dtype,
          .left = {{Slot::input, 0}, reach(batch, m, k, a_strides), a_strides[-1] == 1},
          .right = {{Slot::input, 1}, reach(batch, k, n, b_strides), b_strides[-2] == 1},
          .result = {result, detail::numel(batch) * m * n},
          .matrices = matrices_of(request),
          .rows = {{.size = m, .left = a_strides[-2], .result = n}},
          .columns = {{.size = n, .right = b_strides[-1], .result = 1}},
          .steps = {{.size = k, .left = a_strides[-1], .right = b_strides[-2]}}};
}

std::optional<Gemm> as_gemm(const plan::MatmulRequest& request) {
  const std::vector<Product::Digit> matrices = matrices_of(request);
  const auto operand = [](const Shape& strides, std::int64_t columns, std::int64_t spacing) {
    const bool is_transposed = strides[-1] != 1 || strides[-2] < columns;
    return Gemm::Operand{is_transposed, strides[is_transposed ? -1 : -2], spacing};
  };
  const Gemm gemm = {request.dtype,
                     matrices[0].size,
                     request.m,
                     request.n,
                     request.k,
                     operand(request.a_strides, request.k, matrices[0].left),
                     operand(request.b_strides, request.n, matrices[0].right),
                     request.rounds};
  const std::int64_t largest = std::max({gemm.count, gemm.m, gemm.n, gemm.k, gemm.left.pitch, gemm.right.pitch});
  if (matrices.size() > 1 || largest > std::numeric_limits<int>::max()) return {};
  return gemm;
}

}  // namespace weft::gpu
