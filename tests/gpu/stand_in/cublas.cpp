// A stand-in for cuBLAS, with the real header's signatures. It multiplies in the stand-in driver's memory, by the
// letter of NVIDIA's manual.
#include <cublas_v2.h>

#include "gpu/stand_in/driver.hpp"

struct cublasContext {
  cublasMath_t math = CUBLAS_TF32_TENSOR_OP_MATH;  // So that leaving it unset shows.
};

namespace {

template <class T>
cublasStatus_t multiply(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k,
                        const T* alpha, const T* a, int a_pitch, long long a_spacing, const T* b, int b_pitch,
                        long long b_spacing, const T* beta, T* c, int c_pitch, long long c_spacing, int count) {
  const bool a_is_plain = a_op == CUBLAS_OP_N, b_is_plain = b_op == CUBLAS_OP_N;
  if (context_depth() == 0 || handle->math != CUBLAS_DEFAULT_MATH || *beta != 0 || a_pitch < (a_is_plain ? m : k) ||
      b_pitch < (b_is_plain ? k : n) || c_pitch < m) {
    ++stand_in().violations;
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  for (int matrix = 0; matrix < count; ++matrix, a += a_spacing, b += b_spacing, c += c_spacing) {
    for (int element = 0; element < m * n; ++element) {
      const int row = element % m, column = element / m;
      T sum = 0;
      for (int i = 0; i < k; ++i) {
        sum += a[a_is_plain ? row + i * a_pitch : i + row * a_pitch] *
               b[b_is_plain ? i + column * b_pitch : column + i * b_pitch];
      }
      c[row + column * c_pitch] = *alpha * sum;
    }
  }
  ++stand_in().products;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  static cublasContext context;
  *handle = &context;
  return context_depth() > 0 && !stand_in().blas_fails ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}
const char* cublasGetStatusName(cublasStatus_t) { return "a stand-in's status"; }

#define DEFINE_PRODUCT(name, T)                                                                                      \
  cublasStatus_t name(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k,    \
                      const T* alpha, const T* a, int a_pitch, long long a_spacing, const T* b, int b_pitch,         \
                      long long b_spacing, const T* beta, std::add_pointer_t<T> c, int c_pitch, long long c_spacing, \
                      int count) {                                                                                   \
    return multiply(handle, a_op, b_op, m, n, k, alpha, a, a_pitch, a_spacing, b, b_pitch, b_spacing, beta, c,       \
                    c_pitch, c_spacing, count);                                                                      \
  }
DEFINE_PRODUCT(cublasSgemmStridedBatched, float)
DEFINE_PRODUCT(cublasDgemmStridedBatched, double)
// NOLINTEND(readability-identifier-naming)
