#include "backends/gpu/runtime/cublas.hpp"

#include <mutex>

#include "backends/gpu/runtime/library.hpp"
#include "core/error.hpp"

namespace weft::gpu {

// Declared here, so that a build needs no more of the toolkit than NVRTC's header. Enumerations are ints.
struct Cublas::Api {
  using Handle = void*;
  template <class T>
  using Multiply = int(Handle, int, int, int, int, int, const T*, Pointer, int, long long, Pointer, int, long long,
                       const T*, Pointer, int, long long, int);

  Library library;
  int (*create)(Handle*) = find<int(Handle*)>("cublasCreate_v2");
  int (*set_math_mode)(Handle, int) = find<int(Handle, int)>("cublasSetMathMode");
  const char* (*status_name)(int) = find<const char*(int)>("cublasGetStatusName");
  Multiply<float>* multiply_f32 = find<Multiply<float>>("cublasSgemmStridedBatched");
  Multiply<double>* multiply_f64 = find<Multiply<double>>("cublasDgemmStridedBatched");
  Handle handle = nullptr;  // Kept for the life of the process, as the context is.
  std::mutex mutex;         // The launches of one product share the handle's workspace.

  explicit Api(int major) : library("cuda", "cuBLAS", fmt::format("libcublas.so.{}", major)) { check(create(&handle)); }

  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(library.find(symbol));
  }
  void check(int status) const {
    if (status != 0) detail::fail("cuda", "expected cuBLAS to succeed, got {}", status_name(status));
  }

  // It takes matrices by columns, and so sees each of ours transposed: it is asked for right' x left'.
  template <class T>
  void run(Multiply<T>* multiply, const Gemm& gemm, Pointer left, Pointer right, Pointer result) {
    const T one = 1, zero = 0;
    const auto narrow = [](std::int64_t size) { return static_cast<int>(size); };
    const std::lock_guard lock(mutex);
    constexpr int default_math = 0, tf32_math = 3;
    check(set_math_mode(handle, gemm.rounds ? tf32_math : default_math));
    check(multiply(handle, gemm.right.is_transposed, gemm.left.is_transposed, narrow(gemm.n), narrow(gemm.m),
                   narrow(gemm.k), &one, right, narrow(gemm.right.pitch), gemm.right.spacing, left,
                   narrow(gemm.left.pitch), gemm.left.spacing, &zero, result, narrow(gemm.n), gemm.m * gemm.n,
                   narrow(gemm.count)));
  }
};

Cublas::Cublas(int newest) : api_(open_newest(newest, [](int major) { return std::make_unique<Api>(major); })) {}

Cublas::~Cublas() = default;

void Cublas::multiply(const Gemm& gemm, Pointer left, Pointer right, Pointer result) const {
  if (gemm.dtype == DType::f32) return api_->run(api_->multiply_f32, gemm, left, right, result);
  api_->run(api_->multiply_f64, gemm, left, right, result);
}

}  // namespace weft::gpu
