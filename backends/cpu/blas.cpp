#include "backends/cpu/blas.hpp"

#include <cblas.h>
#include <dlfcn.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <mutex>

#include "core/error.hpp"
#include "core/headroom.hpp"

namespace weft::cpu {
namespace {

// OpenBLAS maps a buffer of 128 MB for each caller that is inside it at once, and keeps it. If the mapping fails,
// it tries again for ever.
constexpr std::size_t blas_buffer_bytes = std::size_t{130} << 20;

// The OpenMP build ignores openblas_set_num_threads, and asks OpenMP about the calling thread.
class OpenMp {
 public:
  /// Returns the count from before.
  int exchange_threads(int count) const {
    if (get_ == nullptr || set_ == nullptr) return count;
    const int before = get_();
    set_(count);
    return before;
  }

 private:
  static void* find(const char* name) {
    return openblas_get_parallel() == OPENBLAS_OPENMP ? dlsym(RTLD_DEFAULT, name) : nullptr;
  }

  int (*get_)() = reinterpret_cast<int (*)()>(find("omp_get_max_threads"));
  void (*set_)(int) = reinterpret_cast<void (*)(int)>(find("omp_set_num_threads"));
};

// Serial builds are not thread-safe. The others have two buffers for each of MAX_THREADS, half of them for threads of
// their own.
int most_blas_callers() {
  constexpr std::string_view key = "MAX_THREADS=";
  const char* found = std::strstr(openblas_get_config(), key.data());
  if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL || found == nullptr) return 1;
  return std::max(std::atoi(found + key.size()), 1);
}

class BlasGate {
 public:
  // Never destroyed, so that destructors of static objects can still evaluate.
  static BlasGate& instance() {
    static BlasGate& gate = *new BlasGate;
    return gate;
  }

  void enter() {
    std::unique_lock lock(mutex_);
    // Nothing tells how many buffers exist beyond the first, so everyone inside may yet need a new one.
    has_left_.wait(lock, [&] {
      return callers_ == 0 || (callers_ < most_callers_ && detail::can_map(callers_ * blas_buffer_bytes));
    });
    ++callers_;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    --callers_;
    has_left_.notify_all();
  }

  const OpenMp openmp;

 private:
  BlasGate() {
    if (!detail::can_map(blas_buffer_bytes)) detail::throw_out_of_memory("OpenBLAS", blas_buffer_bytes);
    const int outer = openmp.exchange_threads(1);
    openblas_set_num_threads(1);
    // Maps the first buffer while there is room. A small gemm would do without it.
    const float one = 1;
    float square = 0;
    cblas_ssyrk(CblasRowMajor, CblasUpper, CblasNoTrans, 1, 1, 1, &one, 1, 0, &square, 1);
    openmp.exchange_threads(outer);
  }

  const std::size_t most_callers_ = static_cast<std::size_t>(most_blas_callers());
  std::mutex mutex_;
  std::condition_variable has_left_;
  std::size_t callers_ = 0;
};

blasint narrowed(std::int64_t size) {
  if (size > std::numeric_limits<blasint>::max()) detail::fail("matmul", "expected sizes below 2^31, got ", size);
  return static_cast<blasint>(size);
}

}  // namespace

Blas::Blas() {
  BlasGate::instance().enter();
  outer_openmp_threads_ = BlasGate::instance().openmp.exchange_threads(1);
}

Blas::~Blas() {
  BlasGate::instance().openmp.exchange_threads(outer_openmp_threads_);
  BlasGate::instance().leave();
}

template <class T>
void Blas::gemm(std::int64_t m, std::int64_t n, std::int64_t k, MatrixView<T> a, MatrixView<T> b, T* c,
                std::int64_t c_stride, bool accumulate) const {
  const auto call = [&](auto routine) {
    routine(CblasRowMajor, a.is_transposed ? CblasTrans : CblasNoTrans, b.is_transposed ? CblasTrans : CblasNoTrans,
            narrowed(m), narrowed(n), narrowed(k), T{1}, a.data, narrowed(a.stride), b.data, narrowed(b.stride),
            accumulate ? T{1} : T{0}, c, narrowed(c_stride));
  };
  if constexpr (std::is_same_v<T, float>) {
    call(cblas_sgemm);
  } else {
    call(cblas_dgemm);
  }
}
template void Blas::gemm(std::int64_t, std::int64_t, std::int64_t, MatrixView<float>, MatrixView<float>, float*,
                         std::int64_t, bool) const;
template void Blas::gemm(std::int64_t, std::int64_t, std::int64_t, MatrixView<double>, MatrixView<double>, double*,
                         std::int64_t, bool) const;

}  // namespace weft::cpu
