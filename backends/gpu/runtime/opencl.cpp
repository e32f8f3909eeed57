// The Runtime on OpenCL 1.2.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/gpu/runtime/dialect.hpp"
#include "backends/gpu/runtime/library.hpp"
#include "backends/gpu/runtime/runtime.hpp"
#include "core/error.hpp"
#include "core/graph/types.hpp"
#include "core/log.hpp"

namespace weft::gpu {
namespace {

using detail::fail;

struct Api {
  Library library{"opencl", "the OpenCL loader (Debian: ocl-icd-libopencl1)", "libOpenCL.so.1"};
  WEFT_IMPORT(clGetPlatformIDs);
  WEFT_IMPORT(clGetDeviceIDs);
  WEFT_IMPORT(clGetDeviceInfo);
  WEFT_IMPORT(clCreateContext);
  WEFT_IMPORT(clReleaseContext);
  WEFT_IMPORT(clCreateCommandQueue);
  WEFT_IMPORT(clReleaseCommandQueue);
  WEFT_IMPORT(clCreateBuffer);
  WEFT_IMPORT(clReleaseMemObject);
  WEFT_IMPORT(clEnqueueWriteBuffer);
  WEFT_IMPORT(clEnqueueReadBuffer);
  WEFT_IMPORT(clEnqueueFillBuffer);
  WEFT_IMPORT(clCreateProgramWithSource);
  WEFT_IMPORT(clBuildProgram);
  WEFT_IMPORT(clGetProgramBuildInfo);
  WEFT_IMPORT(clReleaseProgram);
  WEFT_IMPORT(clCreateKernel);
  WEFT_IMPORT(clGetKernelWorkGroupInfo);
  WEFT_IMPORT(clReleaseKernel);
  WEFT_IMPORT(clSetKernelArg);
  WEFT_IMPORT(clEnqueueNDRangeKernel);
  WEFT_IMPORT(clFinish);
  WEFT_IMPORT(clWaitForEvents);
  WEFT_IMPORT(clReleaseEvent);
};

static_assert(sizeof(cl_mem) == sizeof(Pointer), "a Pointer is passed to kernels as a cl_mem");

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

bool is_out_of_memory(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY;
}

void check(cl_int status, std::string_view call) {
  if (status == CL_SUCCESS) return;
  fail("opencl", "expected {} to succeed, got error {}{}", call, status,
       is_out_of_memory(status) ? " (out of memory or resources)" : "");
}

/// `query` takes OpenCL's usual last three parameters: the room, the place and where to put the size needed.
template <class Query>
std::string text_of(const Query& query) {
  std::size_t size = 0;
  if (query(0, nullptr, &size) != CL_SUCCESS) return {};
  std::vector<char> text(size + 1, '\0');
  return query(size, text.data(), nullptr) == CL_SUCCESS ? text.data() : "";
}

struct DeviceInfo {
  const Api* api;
  cl_device_id id;

  template <class T>
  T get(cl_device_info what) const {
    T value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
    check(api->clGetDeviceInfo(id, what, sizeof(T), static_cast<void*>(&value), nullptr), "clGetDeviceInfo");
    return value;
  }
  std::string text(cl_device_info what) const {
    return text_of([&](auto... rest) { return api->clGetDeviceInfo(id, what, rest...); });
  }
  /// Of a group with one dimension, which has a limit of its own.
  std::size_t largest_group() const {
    std::vector<std::size_t> sides(get<cl_uint>(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
    check(api->clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sides.size() * sizeof(std::size_t), sides.data(),
                               nullptr),
          "clGetDeviceInfo");
    return sides.empty() ? 0 : std::min(sides[0], get<std::size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE));
  }
  bool is_usable() const {
    std::pair version(0, 0);
    std::sscanf(text(CL_DEVICE_OPENCL_C_VERSION).c_str(), "OpenCL C %d.%d", &version.first, &version.second);
    // The embedded profile may lack 64-bit integers, infinities and rounding to nearest.
    return version >= std::pair(1, 2) && text(CL_DEVICE_PROFILE) == "FULL_PROFILE" &&
           get<cl_bool>(CL_DEVICE_AVAILABLE) && get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) &&
           get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) && largest_group() >= group_size;
  }
};

/// The first usable GPU, else the first usable device of any type.
DeviceInfo choose_device(const Api& api) {
  cl_uint count = 0;
  if (api.clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) {
    fail("opencl", "expected an OpenCL driver (for the CPU, Debian has pocl-opencl-icd), got none");
  }
  std::vector<cl_platform_id> platforms(count);
  check(api.clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");
  for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}}) {
    for (cl_platform_id platform : platforms) {
      if (api.clGetDeviceIDs(platform, type, 0, nullptr, &count) != CL_SUCCESS || count == 0) continue;
      std::vector<cl_device_id> ids(count);
      check(api.clGetDeviceIDs(platform, type, count, ids.data(), nullptr), "clGetDeviceIDs");
      for (cl_device_id id : ids) {
        if (const DeviceInfo device{&api, id}; device.is_usable()) return device;
      }
    }
  }
  fail("opencl", "expected a device with a compiler, the full profile of OpenCL 1.2 and groups of {} threads, got none",
       group_size);
}

/// The launches that a thread has not yet waited for. clFinish also succeeds after a kernel that the driver gave up
/// on; only the kernel's event tells. A plain pointer, since static objects may evaluate after thread_locals are gone.
constinit thread_local std::vector<Owned<cl_event>>* unchecked_launches = nullptr;

class OpenclKernel : public Kernel {
 public:
  OpenclKernel(const Api& api, cl_command_queue queue, Owned<cl_kernel> kernel, std::size_t group)
      : api_(api), queue_(queue), kernel_(std::move(kernel)), group_(group) {}

  void launch(std::int64_t threads, std::span<const Argument> arguments) const override {
    // OpenCL 1.2 has no partial groups.
    const std::size_t total = detail::divide_up(threads, static_cast<std::int64_t>(group_)) * group_;
    // Arguments are the kernel object's state until it is enqueued: the one call that is not thread-safe.
    const std::lock_guard lock(mutex_);
    cl_uint position = 0;
    for (const Argument& argument : arguments) {
      check(api_.clSetKernelArg(kernel_.get(), position++, argument.size, argument.bytes), "clSetKernelArg");
    }
    cl_event event = nullptr;
    check(api_.clEnqueueNDRangeKernel(queue_, kernel_.get(), 1, nullptr, &total, &group_, 0, nullptr, &event),
          "clEnqueueNDRangeKernel");
    Owned<cl_event> launch(event, api_.clReleaseEvent);
    if (unchecked_launches == nullptr) unchecked_launches = new std::vector<Owned<cl_event>>;
    unchecked_launches->push_back(std::move(launch));
  }

 private:
  const Api& api_;
  cl_command_queue queue_;
  Owned<cl_kernel> kernel_;  // It keeps its program alive.
  std::size_t group_;
  mutable std::mutex mutex_;
};

class Opencl : public Runtime {
 public:
  Opencl() {
    const auto platform = reinterpret_cast<cl_context_properties>(device_.get<cl_platform_id>(CL_DEVICE_PLATFORM));
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, platform, 0};
    cl_int status = CL_SUCCESS;
    context_.reset(api_.clCreateContext(properties, 1, &device_.id, nullptr, nullptr, &status));
    check(status, "clCreateContext");
    queue_.reset(api_.clCreateCommandQueue(context_.get(), device_.id, 0, &status));
    check(status, "clCreateCommandQueue");

    // Without this option a division may be off by 2.5 ulp; on a device that lacks it, asking fails the build.
    if (device_.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    detail::log_debug("opencl: using " + device_.text(CL_DEVICE_NAME));
  }

  const char* name() const override { return "opencl"; }
  bool adds_f64() const override {
    const std::string extensions = device_.text(CL_DEVICE_EXTENSIONS);
    return extensions.find("cl_khr_fp64") != std::string::npos &&
           extensions.find("cl_khr_int64_base_atomics") != std::string::npos;
  }
  std::int64_t memory_bytes() const override {
    return static_cast<std::int64_t>(device_.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE));
  }

  Pointer allocate(std::int64_t bytes) const override {
    cl_int status = CL_SUCCESS;
    Owned<cl_mem> memory(api_.clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, bytes, nullptr, &status),
                         api_.clReleaseMemObject);
    // Drivers may put off the allocation until its first use. Use it now, while the pool can still make room.
    if (status == CL_SUCCESS) status = fill(memory.get(), 1);
    if (is_out_of_memory(status) || status == CL_INVALID_BUFFER_SIZE) return 0;
    check(status, "clCreateBuffer");
    return std::bit_cast<Pointer>(memory.release());
  }
  void release(Pointer memory) const noexcept override { api_.clReleaseMemObject(handle(memory)); }

  void upload(Pointer memory, const void* host, std::int64_t bytes) const override {
    check(api_.clEnqueueWriteBuffer(queue_.get(), handle(memory), CL_TRUE, 0, bytes, host, 0, nullptr, nullptr),
          "clEnqueueWriteBuffer");
  }
  void download(void* host, Pointer memory, std::int64_t bytes) const override {
    check(api_.clEnqueueReadBuffer(queue_.get(), handle(memory), CL_TRUE, 0, bytes, host, 0, nullptr, nullptr),
          "clEnqueueReadBuffer");
  }
  void clear(Pointer memory, std::int64_t bytes) const override {
    check(fill(handle(memory), bytes), "clEnqueueFillBuffer");
  }

  std::unique_ptr<Kernel> compile(const std::string& source) const override {
    const char* parts[] = {prelude_.c_str(), source.c_str()};
    cl_int status = CL_SUCCESS;
    const Owned<cl_program> program(api_.clCreateProgramWithSource(context_.get(), 2, parts, nullptr, &status),
                                    api_.clReleaseProgram);
    check(status, "clCreateProgramWithSource");
    status = api_.clBuildProgram(program.get(), 1, &device_.id, options_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) explain_failure(program.get());
    check(status, "clBuildProgram");

    Owned<cl_kernel> kernel(api_.clCreateKernel(program.get(), entry_point, &status), api_.clReleaseKernel);
    check(status, "clCreateKernel");
    // A kernel that needs many registers allows smaller groups than the device does.
    std::size_t most = 0;
    check(api_.clGetKernelWorkGroupInfo(kernel.get(), device_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(most), &most,
                                        nullptr),
          "clGetKernelWorkGroupInfo");
    std::size_t required[3] = {};
    check(api_.clGetKernelWorkGroupInfo(kernel.get(), device_.id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof(required),
                                        required, nullptr),
          "clGetKernelWorkGroupInfo");
    if (required[0] > most) {
      fail("opencl", "expected room for a kernel's group of {} threads, got room for {} on {}", required[0], most,
           device_.text(CL_DEVICE_NAME));
    }
    return std::make_unique<OpenclKernel>(api_, queue_.get(), std::move(kernel),
                                          std::min<std::size_t>(most, group_size));
  }
  void wait(std::span<const Readback> readbacks) const override {
    const std::unique_ptr<std::vector<Owned<cl_event>>> launches(std::exchange(unchecked_launches, nullptr));
    cl_int status = CL_SUCCESS;
    for (const auto& [host, memory, bytes] : readbacks) {
      if (status != CL_SUCCESS) break;
      status = api_.clEnqueueReadBuffer(queue_.get(), handle(memory), CL_FALSE, 0, bytes, host, 0, nullptr, nullptr);
    }
    check(api_.clFinish(queue_.get()), "clFinish");
    check(status, "clEnqueueReadBuffer");  // Not before, since earlier reads were still to write to the host.
    if (!launches) return;
    for (const Owned<cl_event>& launch : *launches) {
      cl_event event = launch.get();
      check(api_.clWaitForEvents(1, &event), "a kernel");
    }
  }

 private:
  static cl_mem handle(Pointer memory) { return std::bit_cast<cl_mem>(memory); }

  cl_int fill(cl_mem memory, std::size_t bytes) const {
    const cl_uint zero = 0;
    const std::size_t pattern = bytes % sizeof(zero) == 0 ? sizeof(zero) : 1;
    return api_.clEnqueueFillBuffer(queue_.get(), memory, &zero, pattern, 0, bytes, 0, nullptr, nullptr);
  }

  [[noreturn]] void explain_failure(cl_program program) const {
    std::string log = text_of(
        [&](auto... rest) { return api_.clGetProgramBuildInfo(program, device_.id, CL_PROGRAM_BUILD_LOG, rest...); });
    const std::string extensions = device_.text(CL_DEVICE_EXTENSIONS);
    for (const auto& [extension, use] :
         {std::pair("cl_khr_fp64", "f64 tensors"),
          std::pair("cl_khr_int64_base_atomics", "repeatable scatter-adds and those of i64 and f64")}) {
      if (extensions.find(extension) != std::string::npos) continue;
      log += fmt::format("\nThe device lacks {}, which {} need.", extension, use);
    }
    fail("opencl", "expected a kernel to compile for {}, got:\n{}", device_.text(CL_DEVICE_NAME), log);
  }

  Api api_;
  DeviceInfo device_ = choose_device(api_);
  Owned<cl_context> context_{nullptr, api_.clReleaseContext};
  Owned<cl_command_queue> queue_{nullptr, api_.clReleaseCommandQueue};
  std::string prelude_ = prelude(Dialect::opencl);
  std::string options_ = "-cl-std=CL1.2 -w";
};

}  // namespace

std::unique_ptr<Runtime> open_opencl() { return std::make_unique<Opencl>(); }

}  // namespace weft::gpu
