// Calling OpenBLAS safely from many threads.
#pragma once

#include <cstdint>

namespace weft::cpu {

/// A row-major matrix, or the transpose of one, whose stored rows are `stride` elements apart.
template <class T>
struct MatrixView {
  const T* data;
  std::int64_t stride;
  bool is_transposed = false;
};

/// One task's permit to call OpenBLAS, which runs on that task's thread alone. Making one waits while OpenBLAS
/// cannot take another caller, so a task holds one at a time and starts no tasks meanwhile.
class Blas {
 public:
  Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas();

  /// c[m, n] = a[m, k] x b[k, n], added to c if `accumulate`. T is float or double.
  template <class T>
  void gemm(std::int64_t m, std::int64_t n, std::int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
            std::int64_t c_stride, bool accumulate = false) const;

 private:
  int outer_openmp_threads_ = 0;
};

}  // namespace weft::cpu
