#include "backends/cpu/matmul.hpp"

#include <bit>

#include "backends/cpu/blas.hpp"
#include "backends/cpu/parallel.hpp"

namespace weft::cpu {

using detail::divide_up;

namespace {

// Multiply-adds that are worth a task, and the fewest rows or columns that BLAS still runs well on.
constexpr std::int64_t task_work = std::int64_t{1} << 20;
constexpr std::int64_t narrowest_band = 64;

template <class T>
MatrixView<T> view_of(const T* data, const Shape& strides, std::int64_t columns) {
  const bool is_row_major = strides[-1] == 1 && strides[-2] >= columns;
  return {data, is_row_major ? strides[-2] : strides[-1], !is_row_major};
}

std::int64_t batch_offset(std::int64_t matrix, const Shape& batch, const Shape& strides) {
  std::int64_t offset = 0;
  for (int axis = detail::rank_of(batch) - 1; axis >= 0; --axis) {
    offset += matrix % batch[axis] * strides[axis];
    matrix /= batch[axis];
  }
  return offset;
}

// Each task takes some whole matrices, or a band along the longer side of one.
template <class T>
void multiply(const plan::MatmulRequest& request, const plan::Bindings& bindings) {
  const std::int64_t m = request.m;
  const std::int64_t n = request.n;
  const std::int64_t k = request.k;
  const std::int64_t matrices = detail::numel(request.batch);
  const std::int64_t side = std::max(m, n);
  const std::int64_t line_work = std::min(m, n) * k;
  const std::int64_t fewest_lines = std::max({divide_up(task_work, line_work), narrowest_band, side / 16});
  const auto bands = static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(side / fewest_lines, 1))));
  const std::int64_t per_task = std::max<std::int64_t>(task_work / line_work / side, 1);
  const T* a_data = bindings.inputs[0]->as<T>();
  const T* b_data = bindings.inputs[1]->as<T>();
  T* c_data = bindings.outputs[0]->as<T>();
  parallel_for(divide_up(matrices, per_task) * bands, [&](std::int64_t task) {
    const std::int64_t first = side * (task % bands) / bands;
    const std::int64_t lines = side * (task % bands + 1) / bands - first;
    const std::int64_t row = m >= n ? first : 0;
    const std::int64_t column = m >= n ? 0 : first;
    const Blas blas;
    for (std::int64_t i = task / bands * per_task; i < std::min((task / bands + 1) * per_task, matrices); ++i) {
      const T* a = a_data + batch_offset(i, request.batch, request.a_strides) + row * request.a_strides[-2];
      const T* b = b_data + batch_offset(i, request.batch, request.b_strides) + column * request.b_strides[-1];
      blas.gemm(m >= n ? lines : m, m >= n ? n : lines, k, view_of(a, request.a_strides, k),
                view_of(b, request.b_strides, n), c_data + (i * m + row) * n + column, n);
    }
  });
}

}  // namespace

plan::Launch prepare_matmul(const plan::MatmulRequest& request) {
  return [request, run = request.dtype == DType::f32 ? multiply<float> : multiply<double>](
             const plan::Bindings& bindings) { run(request, bindings); };
}

}  // namespace weft::cpu
