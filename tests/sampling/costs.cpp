// Which kernels run, how much memory they take, and images too large for 32-bit offsets.
#include <sys/mman.h>

#include <memory>

#include "sampling/forms.hpp"

using namespace weft;
using namespace weft::test;

TEST_CASE("fused runs native kernels forward and backward, and composed runs none") {
  const BackendScope scope(Backend::cpu);
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  const std::int64_t each = impl == Impl::fused ? 1 : 0;
  std::mt19937 random(1);
  const Tensor image = track(uniform(random, {2, 3, 9, 9})), theta = track(uniform(random, {2, 2, 3}));
  const Tensor grid = track(uniform(random, {2, 9, 9, 2})), flow = track(uniform(random, {2, 2, 9, 9}));
  const auto check_launches = [&](const Tensor& result, const Tensors& inputs) {
    CHECK(cost_of(vjp(result, inputs, ones(result.shape()))).native_kernels == each);
    CHECK(cost_of({result}).native_kernels == each);
  };
  check_launches(grid_sample(image, grid, {.impl = impl}), {image, grid});
  check_launches(flow_sample(image, flow, {.impl = impl}), {image, flow});
  check_launches(affine_sample(image, theta, {9, 9}, {.impl = impl}), {image, theta});
  check_launches(affine_grid(theta, {9, 9}, {.impl = impl}), {theta});

  Parameter learned(detach(theta));
  Sgd optimizer({learned});
  const std::int64_t before = stats().native_kernels;
  optimizer.step(mse_loss(grid_sample(image, affine_grid(learned, {9, 9}, {.impl = impl}), {.impl = impl}), image));
  CHECK(stats().native_kernels - before == 4 * each);
}

TEST_CASE("no grid is stored, and no gradient that nobody asked for") {
  const BackendScope scope(Backend::cpu);
  constexpr std::int64_t plane_bytes = 800 * 800 * 4, megabyte = 1'000'000;
  std::mt19937 random(2);
  const Tensor image = track(uniform(random, {1, 1, 800, 800})), cotangent = uniform(random, image.shape());
  const Tensor theta = track(uniform(random, {1, 2, 3})), flow = track(uniform(random, {1, 2, 800, 800}));
  const Tensor warped = affine_sample(image, theta, {800, 800}), moved = flow_sample(image, flow);
  CHECK(cost_of({warped, vjp(warped, {theta}, cotangent)[0]}).peak_bytes <= plane_bytes + megabyte);
  CHECK(cost_of({moved, vjp(moved, {flow}, cotangent)[0]}).peak_bytes <= 3 * plane_bytes + megabyte);
}

TEST_CASE("a u8 image past 2^31 elements reads the right pixel") {
  const BackendScope scope(Backend::cpu);
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  // Pages that are never touched take no memory.
  constexpr std::int64_t side = 48000, count = side * side;
  void* block = mmap(nullptr, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(block != MAP_FAILED);
  const std::shared_ptr<void> owner(block, [](void* start) { munmap(start, count); });
  const std::span pixels(static_cast<std::uint8_t*>(block), count);
  pixels[count - 2] = 100, pixels[count - 1] = 200;

  for (const Mode mode : interpolating_modes) {
    CAPTURE(mode);
    const auto last_sample = [&](const Shape& shape, Layout layout, const Tensor& point) {
      const SampleOptions options{.mode = mode, .coords = Coords::pixel, .layout = layout, .impl = impl};
      return grid_sample(borrow(pixels, shape, owner), reshape(point, {1, 1, -1}), options).to_vector<double>().back();
    };
    constexpr Layout first = Layout::channels_first;
    CHECK(last_sample({1, 1, side, side}, first, tensor({side - 2, side - 1}, {2})) == 100);
    CHECK(last_sample({1, 1, count}, first, tensor({count - 2}, {1}, DType::f64)) == 100);
    CHECK(last_sample({1, 1, 480, 100, side}, first, tensor({side - 1, 99, 479}, {3})) == 200);
    CHECK(last_sample({3, 16, 1000, side}, first, tensor({side - 1, 999}, {2})) == 200);
    CHECK(last_sample({1, side, side / 3, 3}, Layout::channels_last, tensor({15999, side - 1}, {2})) == 200);
  }
}
