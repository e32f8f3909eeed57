#include "backends/cpu/products/row_products.hpp"

#include <algorithm>

#include "backends/cpu/products/gemm.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/products/matmul.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {

using std::int64_t;

RowProducts::RowProducts(const plan::MatmulRequest& request, const void* b) : request_(request) {
  detail::visit_floating(request.dtype, [&]<class T>(T) {
    const ProductLoopsOf<T>& loops = product_loops_of<T>();
    const int64_t n = request.n, k = request.k, width = loops.panel, panels = detail::divide_up(n, width);
    const MatrixView<T> matrix = {static_cast<const T*>(b), request.b_strides[-2], request.b_strides[-1]};
    const bool is_a_panel = matrix.column == 1 && matrix.row <= width;
    if (b == nullptr || detail::numel(request.batch) > 1 || n < loops.lanes || is_a_panel) return;
    T* const packed = room_.emplace(panels * k * width * int64_t{sizeof(T)}).template as<T>();
    parallel_for(panels, cycles_of(k * width, element_cycles), [&](Interval own) {
      for (int64_t first = own.first * width; first < own.last * width; first += width) {
        loops.pack(k, std::min(width, n - first), matrix.from(0, first).data, matrix.row, matrix.column,
                   packed + first * k, width);
      }
    });
    panels_ = packed;
  });
}

void RowProducts::multiply(Interval rows, Operand a, Operand b, Operand c) const {
  const int64_t m = request_.m, n = request_.n, k = request_.k;
  const Shape &batch = request_.batch, &a_strides = request_.a_strides, &b_strides = request_.b_strides;
  detail::visit_floating(request_.dtype, [&]<class T>(T) {
    const auto at = [](Operand operand, int64_t offset) {
      return static_cast<T*>(operand.data) + (offset - operand.first_byte / int64_t{sizeof(T)});
    };
    for (int64_t row = rows.first, count = 0; row < rows.last; row += count) {
      count = std::min(rows.last - row, m - row % m);
      const T* const left = at(a, batch_offset(row / m, batch, a_strides) + row % m * a_strides[-2]);
      const T* const right = at(b, batch_offset(row / m, batch, b_strides));
      const Gemm<T> gemm = {
          count, n, k, {left, a_strides[-2], a_strides[-1]}, {right, b_strides[-2], b_strides[-1]}, at(c, row * n), n};
      if (panels_ != nullptr) {
        multiply_packed(gemm, Panels<T>{static_cast<const T*>(panels_), k});
      } else {
        cpu::multiply(gemm);
      }
    }
  });
}

}  // namespace weft::cpu
