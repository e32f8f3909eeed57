// The CUDA runtime's calls, against the real NVRTC and a stand-in driver. No kernel runs, so no result is checked.
#include <thread>

#include "backends/gpu/runtime/runtime.hpp"
#include "gpu/stand_in/driver.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Resets the stand-in, and checks afterwards that no rule was broken.
struct Driver {
  Driver() {
    stand_in().architecture = 90;
    stand_in().kernels_fail = false;
  }
  ~Driver() {
    CHECK(stand_in().violations == 0);
    CHECK(context_depth() == 0);
  }
};

TEST_CASE_METHOD(Driver, "cuda stand-in: a training step compiles and launches, from any thread") {
  const auto step = [] {
    const BackendScope use(Backend::cuda);
    const Tensor theta = track(tensor({1, 0, 0, 0, 1, 0}, {1, 2, 3}));
    const Tensor image = affine_sample(tensor({1, 2, 3, 4}, {1, 1, 2, 2}), theta, {3, 3});
    eval(grad(sum(gather(flatten(matmul(image, image)), 0, tensor({1}, 1, DType::i64))), {theta}));
  };
  const int before = stand_in().launches;
  step();
  const int launches = stand_in().launches - before, cubins = stand_in().cubins;
  CHECK(launches > 0);
  CHECK(cubins > 0);
  std::thread(step).join();
  CHECK(stand_in().launches == before + 2 * launches);
  CHECK(stand_in().cubins == cubins);
}

TEST_CASE_METHOD(Driver, "cuda stand-in: bytes go to the device and back") {
  const auto cuda = gpu::open_cuda();
  const gpu::Pointer memory = cuda->allocate(6);
  std::string text = "abcdef";
  cuda->upload(memory, text.data(), 6);
  cuda->clear(memory, 2);
  cuda->download(text.data(), memory, 6);
  cuda->release(memory);
  CHECK(text == std::string("\0\0cdef", 6));
}

TEST_CASE_METHOD(Driver, "cuda stand-in: the pool makes room before it reports exhausted memory") {
  const BackendScope use(Backend::cuda);
  const auto fill = [](double share) {
    eval({expand(tensor({1}, 1), static_cast<int>(share * StandIn::free_bytes / 4)) + 1});
  };
  fill(0.6);
  CHECK_NOTHROW(fill(0.8));
  check_error([&] { fill(1.5); }, {"cuda", "out of memory"});
  CHECK_NOTHROW(fill(0.6));
}

TEST_CASE_METHOD(Driver, "cuda stand-in: a kernel that fails publishes nothing") {
  const BackendScope use(Backend::cuda);
  const Tensor y = tensor({1}, 1) + 1;
  stand_in().kernels_fail = true;
  check_error([&] { eval({y}); }, {"cuda", "kernels to finish", "719"});
  CHECK_FALSE(y.is_evaluated());
}

TEST_CASE_METHOD(Driver, "cuda stand-in: a GPU newer than NVRTC gets PTX; an old or absent one an Error") {
  const int before = stand_in().ptx_modules;
  stand_in().architecture = 990;
  gpu::open_cuda()->compile("KERNEL weft_kernel() {}");
  CHECK(stand_in().ptx_modules == before + 1);
  stand_in().architecture = 52;
  check_error(gpu::open_cuda, {"sm_60", "sm_52"});
  stand_in().architecture = 0;
  check_error(gpu::open_cuda, {"NVIDIA GPU", "CUDA_ERROR_NO_DEVICE"});
}

}  // namespace
}  // namespace weft::test
