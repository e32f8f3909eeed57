// How many launches and waits work takes, and the kernels that share a launch.
#include "backends/gpu/device.hpp"
#include "backends/gpu/programs/recipes.hpp"
#include "backends/gpu/traffic.hpp"
#include "examples/models/stn.hpp"
#include "gpu/devices.hpp"
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

std::int64_t launches_of(const Tensors& outputs) {
  const std::int64_t before = gpu::traffic().launches;
  eval(outputs);
  return gpu::traffic().launches - before;
}

TEST_CASE("a reduction takes two launches at most") {
  on_each_device([](Backend) {
    const auto ones = [](const Shape& shape) { return expand(tensor({1}, 1), shape); };
    for (const auto& [shape, axis, launches] : std::vector<std::tuple<Shape, int, int>>{
             {{100'000'000}, 0, 2}, {{3'000'000, 17}, 0, 2}, {{17, 3'000'000}, 1, 2}, {{500, 9000}, 1, 1}}) {
      CAPTURE(shape, axis);
      const Tensor total = sum(ones(shape), axis);
      CHECK(launches_of({total}) == launches);
      check_values(total, std::vector(total.numel(), static_cast<double>(shape[axis])));
    }
  });
}

TEST_CASE("90 sums of one kernel stay within the parameters that OpenCL promises") {
  const auto sums_of = [](const Tensor& x, int count) {
    const Tensor shared = exp(x);
    Tensors sums = {sum(shared)};
    for (Tensor power = shared; std::ssize(sums) < count;) sums.push_back(sum(power = power * shared));
    return sums;
  };
  const plan::Graph graph = graph_of(sums_of(input(100'000), 90));
  const plan::Schedule schedule =
      plan::fuse(graph, {.name = "gpu", .takes_programs = true, .user_kernels = {}, .most_bindings = 112});
  REQUIRE(schedule.kernels.size() == 1);
  const gpu::Recipe recipe = gpu::program_recipe(std::get<plan::Program>(schedule.kernels[0].work), false);
  CHECK(recipe.calls.size() == 2);
  for (const gpu::KernelCall& call : recipe.calls) {
    std::size_t bytes = 0;
    for (const gpu::Parameter& parameter : call.parameters) {
      const auto* fixed = std::get_if<gpu::Argument>(&parameter);
      const std::size_t size = fixed != nullptr ? fixed->size : 8;
      bytes += bytes % size + size;
    }
    CHECK(bytes <= 1024);
  }
  on_each_device([&](Backend) {
    const Tensor x = evaluated(input(100'000) / 100);
    check_against_reference([&](Impl) { return sums_of(x, runs_in_full() ? 90 : 6); }, 1e-5);
  });
}

TEST_CASE("small programs of any kind share a launch") {
  on_each_device([](Backend) {
    std::mt19937 random(1);
    const Tensor a = uniform(random, {300, 7}), b = uniform(random, 70000, DType::i32, -9, 9), c = uniform(random, 5);
    const auto outputs = [&](Impl) -> Tensors { return {max(a, 0), sum(b), c * 3 + 1, a - 2, min(a, 1)}; };
    CHECK(launches_of(outputs(Impl::automatic)) == 2);
    check_against_reference(outputs, 0);
  });
}

TEST_CASE("packed sums compile nothing for a new batch size") {
  on_each_device([](Backend backend) {
    const auto sources_after = [&](int rows) {
      Tensors sums;
      for (int i = 0; i < 16; ++i) sums.push_back(sum(input({rows + i, 40 + i}), 0));
      eval(sums);
      return gpu::cached_sources(backend).size();
    };
    const std::size_t first = sources_after(100);
    CHECK(sources_after(103) == first);
  });
}

TEST_CASE("a spatial transformer's step takes fewer than 60 launches, and one wait") {
  on_each_device([](Backend) {
    std::mt19937 random(2);
    const example::SpatialTransformer network;
    Adam adam(network.parameters());
    const auto on_host = [&](const Shape& shape, DType dtype, double high) {
      const BackendScope use(Backend::cpu);
      return uniform(random, shape, dtype, 0, high);
    };
    const auto step = [&] {
      const Tensor loss = cross_entropy(network(on_host({64, 1, 28, 28}, DType::f32, 1)), on_host(64, DType::i64, 9));
      adam.step(loss);
      return loss.item();
    };
    {
      const BackendScope use(Backend::cpu);  // Spares the device the kernels of a first step.
      step();
    }
    const gpu::Traffic before = gpu::traffic();
    CHECK(step() == Approx(2.3).margin(0.2));
    CHECK(gpu::traffic().launches - before.launches < 60);
    CHECK(gpu::traffic().waits - before.waits == 1);
  });
}

}  // namespace
}  // namespace weft::test
