// Memory, transfers, errors and threads.
#include "backends/gpu/runtime/runtime.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "backends/gpu/device.hpp"
#include "backends/gpu/traffic.hpp"
#include "gpu/devices.hpp"

namespace weft::test {
namespace {

TEST_CASE("a tensor is uploaded once, and a result stays until it is read") {
  on_each_device([](Backend backend) {
    const Tensor x = tensor({1, 2, 3}, 3);
    const gpu::Traffic before = gpu::traffic();
    Tensor y = x * 2 + x;
    eval({y});
    y = y * 3 + x;
    eval({y});
    CHECK(gpu::traffic().uploads == before.uploads + 1);
    CHECK(gpu::traffic().downloads == before.downloads);
    check_values(y, {10, 20, 30});
    check_values(y, {10, 20, 30});
    CHECK(gpu::traffic().downloads == before.downloads + 1);

    // Neither new numbers nor a new size need a new kernel.
    const std::size_t kernels = gpu::cached_sources(backend).size();
    check_values(tensor({1, 2}, 2) * 5 + tensor({3, 4}, 2), {8, 14});
    CHECK(gpu::cached_sources(backend).size() == kernels);

    const Tensor on_device = y * 2 + x;
    eval({on_device});
    const BackendScope use(Backend::cpu);
    check_values(on_device + 1, {22, 43, 64});
  });
}

TEST_CASE("a training step moves only the batch and the loss, and allocates nothing") {
  on_each_device([](Backend) {
    std::mt19937 random(1);
    Parameter shift(tensor({0.4, -0.3}, {1, 2, 1, 1}));
    Sgd sgd({shift}, {.learning_rate = 0.3, .momentum = 0.2});
    const auto step = [&] {
      const Tensor batch = uniform(random, {4, 1, 9, 9});
      const Tensor loss = mse_loss(flow_sample(batch, expand(shift, {1, 2, 9, 9})), batch);
      sgd.step(loss);
      return loss.item();
    };
    const double first = step();
    for (int i = 0; i < 3; ++i) step();
    const gpu::Traffic before = gpu::traffic();
    for (int i = 0; i < 10; ++i) CHECK(step() < first / 2);
    const gpu::Traffic after = gpu::traffic();
    CHECK(after.uploads - before.uploads == 10);
    CHECK(after.downloads - before.downloads == 10);
    if (std::getenv("WEFT_GPU_POOL") == nullptr) CHECK(after.allocations == before.allocations);
  });
}

TEST_CASE("a bad index is an Error, and later work is unharmed") {
  on_each_device([](Backend) {
    const Tensor x = tensor({10, 20, 30}, 3);
    const auto indices = [](std::int64_t last) { return from_data(std::vector<std::int64_t>{0, -1, last}, 3); };
    const Tensor bad = gather(x, 0, indices(5'000'000'000));
    check_error([&] { eval({bad}); }, {"gather", "5000000000", "3"});
    CHECK_FALSE(bad.is_evaluated());
    check_error([&] { eval({scatter_add(x, 0, indices(-4), x)}); }, {"scatter_add", "-4"});
    check_values(gather(x, 0, indices(1)), {10, 30, 20});
  });
}

TEST_CASE("exhausted memory is an Error, and later work is unharmed") {
  on_each_device([](Backend) {
    const Tensor x = tensor({1}, 1);
    check_error([&] { eval({expand(x, std::int64_t{1} << 40) + 1}); }, {"out of memory"});
    check_values(expand(x, 2) + 1, {2, 2});
  });
}

TEST_CASE("a failed compile is an Error with the compiler's words") {
  on_each_device([](Backend backend) {
    const auto runtime = backend == Backend::opencl ? gpu::open_opencl() : gpu::open_cuda();
    check_error([&] { runtime->compile("KERNEL weft_kernel() { no_such_name; }"); }, {"compile", "no_such_name"});
  });
}

TEST_CASE("a CustomOp's host kernel runs between kernels on the device") {
  const auto kernel = [](const ForwardArguments& arguments) {
    const Tensor doubled = arguments.inputs()[0] * 2;
    std::ranges::copy(doubled.data<float>(), arguments.output<float>().begin());
  };
  const CustomOp twice(
      {.name = "twice", .composed = [](const Tensors& x) { return x[0] * 2; }, .forward_kernel = kernel});
  on_each_device([&](Backend) {
    check_values(twice({twice({tensor({1, 2}, 2) * 3}, Impl::fused) * 5}, Impl::fused) * 7, {420, 840});
    // An update in place on the device would leave the host's copy, which the kernel wrote, behind.
    const Tensor base = twice({tensor({1, 2}, 2)}, Impl::fused);
    check_values(scatter_add(base, 0, from_data(std::vector{1}, 1), tensor({10}, 1)), {2, 14});
  });
}

TEST_CASE("threads share a device, and each hears only of its own bad index") {
  on_each_device([](Backend backend) {
    const Tensor x = tensor({10, 20, 30}, 3);
    std::vector<int> right(4), errors(4);
    const auto work = [&](int thread) {
      const BackendScope use(backend);
      for (int i = 0; i < 50; ++i) {
        try {
          right[thread] += (gather(x, 0, from_data(std::vector{thread}, 1)) * i).item() == 10 * (thread + 1) * i;
        } catch (const Error&) {
          ++errors[thread];
        }
      }
    };
    std::thread threads[] = {std::thread(work, 0), std::thread(work, 1), std::thread(work, 2), std::thread(work, 3)};
    for (std::thread& thread : threads) thread.join();
    CHECK(right == std::vector{50, 50, 50, 0});
    CHECK(errors == std::vector{0, 0, 0, 50});
  });
}

// Hidden: CMakeLists.txt runs it where the OpenCL loader finds no driver and CUDA sees no GPU.
TEST_CASE("without drivers, asking for a backend says what is missing", "[.no-drivers]") {
  for (const Backend backend : {Backend::opencl, Backend::cuda}) {
    CHECK_FALSE(is_available(backend));
    check_error([&] { const BackendScope use(backend); },
                {backend == Backend::cuda ? "cuda: expected" : "opencl: expected"});
  }
  check_values(tensor({1}, 1) + 1, {2});
}

}  // namespace
}  // namespace weft::test
