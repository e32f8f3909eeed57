// The Runtime on the CUDA driver API. Everything goes to the default stream, which orders it.
#include <cuda.h>

#include <cstring>
#include <limits>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/gpu/disk_cache.hpp"
#include "backends/gpu/runtime/cublas.hpp"
#include "backends/gpu/runtime/library.hpp"
#include "backends/gpu/runtime/nvrtc.hpp"
#include "backends/gpu/runtime/runtime.hpp"
#include "core/error.hpp"
#include "core/graph/types.hpp"
#include "core/log.hpp"
#include "core/setting.hpp"

namespace weft::gpu {
namespace {

using detail::fail;

static_assert(sizeof(CUdeviceptr) == sizeof(Pointer));

struct Driver {
  Library library{"cuda", "the NVIDIA driver", "libcuda.so.1"};
  WEFT_IMPORT(cuInit);
  WEFT_IMPORT(cuGetErrorName);
  WEFT_IMPORT(cuDriverGetVersion);
  WEFT_IMPORT(cuDeviceGet);
  WEFT_IMPORT(cuDeviceGetAttribute);
  WEFT_IMPORT(cuDeviceTotalMem);
  WEFT_IMPORT(cuDevicePrimaryCtxRetain);
  WEFT_IMPORT(cuCtxPushCurrent);
  WEFT_IMPORT(cuCtxPopCurrent);
  WEFT_IMPORT(cuMemAlloc);
  WEFT_IMPORT(cuMemFree);
  WEFT_IMPORT(cuMemcpyHtoD);
  WEFT_IMPORT(cuMemcpyDtoH);
  WEFT_IMPORT(cuMemAllocHost);
  WEFT_IMPORT(cuMemcpyDtoHAsync);
  WEFT_IMPORT(cuMemsetD8);
  WEFT_IMPORT(cuModuleLoadData);
  WEFT_IMPORT(cuModuleGetFunction);
  WEFT_IMPORT(cuModuleUnload);
  WEFT_IMPORT(cuLaunchKernel);
  WEFT_IMPORT(cuStreamSynchronize);
  CUcontext context = nullptr;

  void check(CUresult status, std::string_view expected) const {
    if (status == CUDA_SUCCESS) return;
    const char* name = nullptr;
    if (cuGetErrorName(status, &name) != CUDA_SUCCESS) name = "an unknown error";
    fail("cuda", "expected {}, got {} ({})", expected, name, static_cast<int>(status));
  }

  /// A context is current for one thread only. It is pushed for each call, so that any thread may call and a program
  /// with CUDA code of its own finds its context as it left it.
  template <class Function, class... Arguments>
  CUresult in_context(Function function, Arguments... arguments) const noexcept {
    if (const CUresult status = cuCtxPushCurrent(context); status != CUDA_SUCCESS) return status;
    const CUresult status = function(arguments...);
    CUcontext popped = nullptr;
    cuCtxPopCurrent(&popped);
    return status;
  }
  /// The same for a library's calls, which throw.
  template <class Action>
  void with_context(const Action& action) const {
    check(cuCtxPushCurrent(context), "a context on the GPU");
    const auto pop = [](const Driver* driver) {
      CUcontext popped = nullptr;
      driver->cuCtxPopCurrent(&popped);
    };
    const std::unique_ptr<const Driver, decltype(pop)> pushed(this, pop);
    action();
  }
  CUresult wait() const noexcept { return in_context(cuStreamSynchronize, CUstream{}); }
};

class CudaKernel : public Kernel {
 public:
  CudaKernel(const Driver& driver, const std::string& image) : driver_(driver) {
    driver.check(driver.in_context(driver.cuModuleLoadData, &module_, image.data()), "the driver to load a kernel");
    const CUresult status = driver.in_context(driver.cuModuleGetFunction, &function_, module_, entry_point);
    if (status != CUDA_SUCCESS) driver.in_context(driver.cuModuleUnload, module_);
    driver.check(status, "the driver to find a kernel");
  }
  CudaKernel(const CudaKernel&) = delete;
  CudaKernel& operator=(const CudaKernel&) = delete;
  ~CudaKernel() override {
    driver_.wait();
    driver_.in_context(driver_.cuModuleUnload, module_);
  }

  void launch(std::int64_t threads, std::span<const Argument> arguments) const override {
    const std::int64_t groups = detail::divide_up(threads, group_size);
    if (groups > std::numeric_limits<std::int32_t>::max()) {
      fail("cuda", "expected a kernel of fewer than 2^31 groups, got {}", groups);
    }
    // The driver copies the values before it returns, and does not write to them.
    std::vector<void*> places;
    places.reserve(arguments.size());
    for (const Argument& argument : arguments) places.push_back(const_cast<std::byte*>(argument.bytes));
    driver_.check(driver_.in_context(driver_.cuLaunchKernel, function_, static_cast<unsigned>(groups), 1U, 1U,
                                     unsigned{group_size}, 1U, 1U, 0U, CUstream{}, places.data(), nullptr),
                  "a kernel to start");
  }

 private:
  const Driver& driver_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

class Cuda : public Runtime {
 public:
  Cuda() {
    CUdevice device = 0;
    driver_.check(driver_.cuInit(0), "an NVIDIA GPU with a working driver");
    driver_.check(driver_.cuDeviceGet(&device, 0), "an NVIDIA GPU");
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      driver_.check(driver_.cuDeviceGetAttribute(&value, which, device), "the GPU's attributes");
      return value;
    };
    const int architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    // atomicAdd of doubles came with Pascal.
    if (architecture < 60) fail("cuda", "expected a GPU of sm_60 or later, got sm_{}", architecture);
    driver_.check(driver_.cuDeviceTotalMem(&memory_bytes_, device), "the size of the GPU's memory");

    // A driver cannot load what a later major version compiled.
    int version = 0;
    driver_.check(driver_.cuDriverGetVersion(&version), "the driver's version");
    major_version_ = version / 1000;
    compiler_.emplace(architecture, major_version_);
    images_.emplace();

    // The context that the CUDA runtime library uses too. It is retained last, and for the life of the process.
    driver_.check(driver_.cuDevicePrimaryCtxRetain(&driver_.context, device), "a context on the GPU");
    driver_.check(driver_.in_context(driver_.cuMemAllocHost, &pinned_, most_readback_bytes), "pinned host memory");
    detail::log_debug(fmt::format("cuda: using device 0, sm_{}", architecture));
  }

  const char* name() const override { return "cuda"; }
  bool adds_f64() const override { return true; }
  std::int64_t memory_bytes() const override { return static_cast<std::int64_t>(memory_bytes_); }

  Pointer allocate(std::int64_t bytes) const override {
    CUdeviceptr memory = 0;
    const CUresult status = driver_.in_context(driver_.cuMemAlloc, &memory, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    driver_.check(status, "device memory");
    return memory;
  }
  void release(Pointer memory) const noexcept override {
    driver_.wait();  // cuMemFree may wait for queued kernels, but does not promise to.
    driver_.in_context(driver_.cuMemFree, memory);
  }

  void upload(Pointer memory, const void* host, std::int64_t bytes) const override {
    driver_.check(driver_.in_context(driver_.cuMemcpyHtoD, memory, host, bytes), "a copy to the GPU");
  }
  void download(void* host, Pointer memory, std::int64_t bytes) const override {
    driver_.check(driver_.in_context(driver_.cuMemcpyDtoH, host, memory, bytes), "a copy from the GPU");
  }
  void clear(Pointer memory, std::int64_t bytes) const override {
    driver_.check(driver_.in_context(driver_.cuMemsetD8, memory, std::uint8_t{0}, bytes), "memory to be cleared");
  }

  std::unique_ptr<Kernel> compile(const std::string& source) const override {
    const std::string image = images_->get(compiler_->recipe_for(source), [&] { return compiler_->compile(source); });
    return std::make_unique<CudaKernel>(driver_, image);
  }
  // A copy to any but pinned memory would block by itself.
  void wait(std::span<const Readback> readbacks) const override {
    const std::lock_guard lock(pinned_mutex_);
    auto* place = static_cast<std::byte*>(pinned_);
    for (const Readback& readback : readbacks) {
      driver_.check(driver_.in_context(driver_.cuMemcpyDtoHAsync, place, readback.memory, readback.bytes, CUstream{}),
                    "a copy from the GPU");
      place += readback.bytes;
    }
    driver_.check(driver_.wait(), "the kernels to finish");
    place = static_cast<std::byte*>(pinned_);
    for (const Readback& readback : readbacks) {
      std::memcpy(readback.host, place, readback.bytes);
      place += readback.bytes;
    }
  }

  // Opened when a product first could use it, since it is large.
  bool has_blas() const override {
    std::call_once(blas_attempt_, [&] {
      if (!detail::is_switched_on("WEFT_CUBLAS", true))
        return detail::log_debug("cuda: using weft's own matrix products");
      try {
        driver_.with_context([&] { blas_ = std::make_unique<Cublas>(major_version_); });
        detail::log_debug("cuda: using cuBLAS");
      } catch (const Error& error) {
        detail::log_debug(fmt::format("{}; using weft's own matrix products", error.what()));
      }
    });
    return blas_ != nullptr;
  }
  void multiply(const Gemm& gemm, Pointer left, Pointer right, Pointer result) const override {
    driver_.with_context([&] { blas_->multiply(gemm, left, right, result); });
  }

 private:
  Driver driver_;
  std::size_t memory_bytes_ = 0;
  int major_version_ = 0;
  std::optional<Nvrtc> compiler_;
  std::optional<DiskCache> images_;
  void* pinned_ = nullptr;  // Kept for the life of the process.
  mutable std::mutex pinned_mutex_;
  mutable std::once_flag blas_attempt_;
  mutable std::unique_ptr<Cublas> blas_;
};

}  // namespace

std::unique_ptr<Runtime> open_cuda() { return std::make_unique<Cuda>(); }

}  // namespace weft::gpu
