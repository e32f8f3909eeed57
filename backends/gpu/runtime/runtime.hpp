// The little that weft needs of OpenCL or CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include <weft/tensor.hpp>

namespace weft::gpu {

/// A driver's handle on device memory: a cl_mem or a CUdeviceptr. 0 is none.
using Pointer = std::uint64_t;

/// The bytes of one kernel parameter.
struct Argument {
  alignas(8) std::byte bytes[8];
  std::size_t size;
};

/// Kernels that synchronise a group get exactly this many threads in each; others get at most as many.
inline constexpr int group_size = 256;
/// Every source has one kernel, of this name.
inline constexpr const char* entry_point = "weft_kernel";

/// `count` products of [m, k] and [k, n], whose results are dense.
struct Gemm {
  struct Operand {
    bool is_transposed;    ///< Whether it is stored by columns.
    std::int64_t pitch;    ///< From one of the stored lines to the next, in elements.
    std::int64_t spacing;  ///< From one matrix to the next.
  };
  DType dtype;
  std::int64_t count, m, n, k;
  Operand left, right;
  bool rounds = false;  ///< Whether tensor cores may round f32 operands.
};

/// A few bytes to copy to the host once the kernels have finished.
struct Readback {
  void* host;
  Pointer memory;
  std::int64_t bytes;
};
/// Of all the Readbacks of one wait.
inline constexpr std::size_t most_readback_bytes = 256;

class Kernel {
 public:
  virtual ~Kernel() = default;
  /// Starts at least `threads` threads: the count is rounded up to whole groups.
  virtual void launch(std::int64_t threads, std::span<const Argument> arguments) const = 0;
};

/// One device with one queue, which runs commands in the order in which they were made. Any thread may call it.
/// Sizes are above 0, and a failure is an Error.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual const char* name() const = 0;
  virtual std::int64_t memory_bytes() const = 0;
  /// Whether kernels may add to an f64 atomically.
  virtual bool adds_f64() const = 0;

  /// 0 if the device has no room.
  virtual Pointer allocate(std::int64_t bytes) const = 0;
  /// Queued commands may still use the memory.
  virtual void release(Pointer memory) const noexcept = 0;
  /// Both copies are done with the host's memory when they return.
  virtual void upload(Pointer memory, const void* host, std::int64_t bytes) const = 0;
  virtual void download(void* host, Pointer memory, std::int64_t bytes) const = 0;
  virtual void clear(Pointer memory, std::int64_t bytes) const = 0;

  /// `source` is in the common subset: see dialect.hpp.
  virtual std::unique_ptr<Kernel> compile(const std::string& source) const = 0;
  /// Blocks once, for all the commands so far and the readbacks.
  virtual void wait(std::span<const Readback> readbacks) const = 0;

  /// Whether the vendor's library can be opened, so that `multiply` may be called.
  virtual bool has_blas() const { return false; }
  virtual void multiply(const Gemm&, Pointer /*left*/, Pointer /*right*/, Pointer /*result*/) const {}
};

// These throw an Error that says what is missing.
std::unique_ptr<Runtime> open_opencl();
std::unique_ptr<Runtime> open_cuda();

}  // namespace weft::gpu
