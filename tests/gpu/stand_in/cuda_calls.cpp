// The CUDA runtime's calls, against the real NVRTC and a stand-in driver. No kernel runs, so the only results are
// those of copies and of the stand-in for cuBLAS.
#include <array>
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
    stand_in().kernels_fail = stand_in().blas_fails = false;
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
  std::string start = "??", again = "???";
  cuda->wait(std::array{gpu::Readback{start.data(), memory, 2}, gpu::Readback{again.data(), memory, 3}});
  cuda->release(memory);
  CHECK(start + again == std::string("\0\0\0\0c", 5));
  CHECK(text == std::string("\0\0cdef", 6));
}

TEST_CASE_METHOD(Driver, "cuda stand-in: a loss with checked indices blocks the host once") {
  const BackendScope use(Backend::cuda);
  const Tensor logits = matmul(tensor({1, 2, 3, 4}, {2, 2}), tensor({1, 2, 3, 4}, {2, 2}));
  const int before = stand_in().waits;
  static_cast<void>(cross_entropy(logits, tensor({0, 1}, 2, DType::i64)).item());
  CHECK(stand_in().waits == before + 1);
}

TEST_CASE_METHOD(Driver, "cuda stand-in: large products go to cuBLAS, however their operands lie") {
  std::mt19937 random(1);
  for (const int variant : {0, 1, 2, 3}) {
    CAPTURE(variant);
    const auto operand = [&](std::vector<std::int64_t> shape, bool is_transposed) {
      if (is_transposed) std::swap(shape[1], shape[2]);
      const Tensor stored = uniform(random, shape, variant == 3 ? DType::f64 : DType::f32);
      return is_transposed ? transpose(stored) : stored;
    };
    const Tensor a = operand({variant == 1 ? 1 : 3, 190, 70}, variant % 2 == 1), b = operand({3, 70, 210}, variant > 1);
    const Tensor expected = evaluated(matmul(a, b));
    const BackendScope use(Backend::cuda);
    const int before = stand_in().products;
    const Tensor actual = evaluated(matmul(a, b));
    CHECK(stand_in().products == before + 1);
    check_close(actual, expected, 1e-5);
  }
}

TEST_CASE_METHOD(Driver, "cuda stand-in: a cuBLAS that does not start is done without") {
  stand_in().blas_fails = true;
  CHECK_FALSE(gpu::open_cuda()->has_blas());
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
