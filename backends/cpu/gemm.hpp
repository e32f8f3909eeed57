// Matrix products through OpenBLAS.
#pragma once

#include <cstdint>

#include "backends/plan/device.hpp"

namespace weft::cpu {

/// A row-major matrix, or the transpose of one, whose stored rows are `stride` elements apart.
template <class T>
struct MatrixView {
  const T* data;
  std::int64_t stride;
  bool is_transposed = false;
};

/// c[m, n] = a[m, k] x b[k, n], added to c if `accumulate`. Runs on the calling thread; T is float or double.
template <class T>
void gemm(std::int64_t m, std::int64_t n, std::int64_t k, MatrixView<T> a, MatrixView<T> b, T* c, std::int64_t c_stride,
          bool accumulate = false);

plan::Launch prepare_matmul(const plan::MatmulRequest& request);

}  // namespace weft::cpu
