// NVIDIA's matrix products.
#pragma once

#include <memory>

#include "backends/gpu/runtime/runtime.hpp"

namespace weft::gpu {

/// Every call needs the context to be current. Work goes to the default stream.
class Cublas {
 public:
  /// Loads the newest cuBLAS up to the major version `newest`, or throws an Error that says why it cannot.
  explicit Cublas(int newest);
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas();

  void multiply(const Gemm& gemm, Pointer left, Pointer right, Pointer result) const;

 private:
  struct Api;
  std::unique_ptr<Api> api_;
};

}  // namespace weft::gpu
