// A stand-in for libcuda.so.1 that holds its caller to the rules in cuda.h. It has host memory and runs no kernels.
#include <cuda.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "gpu/stand_in/driver.hpp"

struct CUctx_st {};
struct CUmod_st {};
struct CUfunc_st {};

namespace {

CUctx_st context;
CUmod_st module;
CUfunc_st function;
std::atomic<bool> is_initialised, is_retained, is_busy;
thread_local int depth = 0;

struct Heap {
  std::mutex mutex;
  std::map<CUdeviceptr, std::vector<char>> blocks;
  std::size_t used = 0;
  std::list<std::vector<char>> pinned;
  std::vector<std::function<void()>> queued_copies;
};
// Never destroyed, like a driver's state.
Heap& heap() {
  static Heap* const instance = new Heap;
  return *instance;
}

CUresult violation(CUresult status) {
  ++stand_in().violations;
  return status;
}

template <class Action>
CUresult in_context(const Action& action) {
  if (depth == 0) return violation(CUDA_ERROR_INVALID_CONTEXT);
  const std::lock_guard lock(heap().mutex);
  return action();
}

template <class Action>
CUresult on_block(CUdeviceptr pointer, std::size_t bytes, const Action& action) {
  return in_context([&] {
    const auto found = heap().blocks.find(pointer);
    if (found == heap().blocks.end() || bytes > found->second.size()) return violation(CUDA_ERROR_INVALID_VALUE);
    action(found->second);
    return CUDA_SUCCESS;
  });
}

template <class T>
CUresult answer(T* place, T value) {
  if (!is_initialised) return violation(CUDA_ERROR_NOT_INITIALIZED);
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

StandIn& stand_in() {
  static StandIn state;
  return state;
}
int context_depth() { return depth; }

// NOLINTBEGIN(readability-identifier-naming)
CUresult cuInit(unsigned flags) {
  is_initialised = flags == 0;
  return stand_in().architecture == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_NO_DEVICE ? "CUDA_ERROR_NO_DEVICE" : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
// NVRTC asks any driver that it finds for its cache of compiled code.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const int architecture = stand_in().architecture;
  return answer(value, which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? architecture / 10 : architecture % 10);
}
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return answer(bytes, 4 * StandIn::free_bytes); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice) {
  is_retained = true;
  return answer(result, &context);
}
CUresult cuCtxPushCurrent(CUcontext pushed) {
  if (pushed != &context || !is_retained) return violation(CUDA_ERROR_INVALID_CONTEXT);
  ++depth;
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* popped) {
  return in_context([&] {
    --depth;
    return answer(popped, &context);
  });
}

CUresult cuMemAlloc(CUdeviceptr* pointer, std::size_t bytes) {
  return in_context([&] {
    if (bytes == 0) return violation(CUDA_ERROR_INVALID_VALUE);
    if (bytes > StandIn::free_bytes - heap().used) return CUDA_ERROR_OUT_OF_MEMORY;
    std::vector<char> block(bytes, '?');
    *pointer = reinterpret_cast<std::uintptr_t>(block.data());
    heap().blocks.emplace(*pointer, std::move(block));
    heap().used += bytes;
    return CUDA_SUCCESS;
  });
}
CUresult cuMemFree(CUdeviceptr pointer) {
  if (is_busy) return violation(CUDA_ERROR_ILLEGAL_ADDRESS);
  return on_block(pointer, 0, [&](const std::vector<char>& block) {
    heap().used -= block.size();
    heap().blocks.erase(pointer);
  });
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t bytes) {
  if (is_busy) ++stand_in().waits;
  return on_block(to, bytes, [&](std::vector<char>& block) { std::memcpy(block.data(), from, bytes); });
}
CUresult cuMemAllocHost(void** pointer, std::size_t bytes) {
  return in_context([&] { return answer<void*>(pointer, heap().pinned.emplace_back(bytes).data()); });
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream) {
  return on_block(from, bytes, [&](const std::vector<char>& block) {
    const auto holds_it = [&](const std::vector<char>& pinned) {
      return std::greater_equal<const void*>()(to, pinned.data()) &&
             std::less_equal<const void*>()(static_cast<char*>(to) + bytes, pinned.data() + pinned.size());
    };
    if (std::ranges::none_of(heap().pinned, holds_it)) ++stand_in().waits;
    heap().queued_copies.emplace_back([to, bytes, &block] { std::memcpy(to, block.data(), bytes); });
  });
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t bytes) {
  ++stand_in().waits;
  return on_block(from, bytes, [&](const std::vector<char>& block) { std::memcpy(to, block.data(), bytes); });
}
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, std::size_t bytes) {
  return on_block(to, bytes, [&](std::vector<char>& block) { std::memset(block.data(), value, bytes); });
}

CUresult cuModuleLoadData(CUmodule* result, const void* image) {
  return in_context([&] {
    const std::string_view start = static_cast<const char*>(image);
    if (start.starts_with("\177ELF")) {
      ++stand_in().cubins;
    } else if (start.find(".entry weft_kernel(") != std::string_view::npos) {
      ++stand_in().ptx_modules;
    } else {
      return violation(CUDA_ERROR_INVALID_IMAGE);
    }
    return answer(result, &module);
  });
}
CUresult cuModuleGetFunction(CUfunction* result, CUmodule from, const char*) {
  return in_context([&] { return from == &module ? answer(result, &function) : violation(CUDA_ERROR_INVALID_HANDLE); });
}
CUresult cuModuleUnload(CUmodule) {
  return in_context([&] { return is_busy ? violation(CUDA_ERROR_ILLEGAL_ADDRESS) : CUDA_SUCCESS; });
}
CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned, CUstream, void** parameters, void** extra) {
  return in_context([&] {
    if (kernel != &function || std::min({grid_x, grid_y, grid_z, block_x, block_y, block_z}) == 0 ||
        block_x * block_y * block_z > 1024 || parameters == nullptr || extra != nullptr) {
      return violation(CUDA_ERROR_INVALID_VALUE);
    }
    ++stand_in().launches;
    is_busy = true;
    return CUDA_SUCCESS;
  });
}
CUresult cuStreamSynchronize(CUstream) {
  return in_context([] {
    is_busy = false;
    ++stand_in().waits;
    for (const auto& copy : heap().queued_copies) copy();
    heap().queued_copies.clear();
    return stand_in().kernels_fail ? CUDA_ERROR_LAUNCH_FAILED : CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-identifier-naming)
