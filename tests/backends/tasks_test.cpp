// How the cpu backend cuts work: large work into a task for each of 64 cores, with the same bits on any number.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "backends/cpu/interpret/loops.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

using Counts = std::vector<std::int64_t>;

/// What the manual promises, as a share of the largest value.
constexpr double winograd_error = 1e-5;

struct Outcome {
  Tensor result;
  Counts tasks;  ///< Of each parallel loop.
  std::int64_t peak_bytes;
};

/// Evaluates as a machine with that many threads would.
Outcome on_threads(int threads, const Tensor& result) {
  cpu::TaskProbe probe = {threads};
  cpu::task_probe = &probe;
  const Stats cost = cost_of({result});
  cpu::task_probe = nullptr;
  return {result, probe.counts, cost.peak_bytes};
}

Tensor ready(const Tensor& x) {
  eval({x});
  return x;
}

/// Small whole numbers, whose sums are exact in any order.
Tensor whole_numbers(const Shape& shape) { return ready(floor(rand(shape) * 5) - 2); }

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return detail::visit_dtype(a.dtype(), [&]<class T>(T) {
    return a.shape() == b.shape() && std::memcmp(a.data<T>().data(), b.data<T>().data(), a.data<T>().size_bytes()) == 0;
  });
}

Tensor turned_grid(double degrees, std::int64_t side) {
  const double c = std::cos(degrees * std::numbers::pi / 180), s = std::sin(degrees * std::numbers::pi / 180);
  return ready(affine_grid(tensor({c, -s, 0, s, c, 0}, {1, 2, 3}), {side, side}));
}

TEST_CASE("pieces cover their items once, and differ by at most one") {
  for (const std::int64_t count : {1, 7, 64, 1000}) {
    for (const std::int64_t pieces : {1, 3, 64}) {
      std::int64_t next = 0;
      for (std::int64_t i = 0; i < pieces; ++i) {
        const cpu::Interval piece = cpu::piece_of(count, pieces, i);
        CHECK((piece.first == next && length(piece) >= count / pieces && length(piece) <= count / pieces + 1));
        next = piece.last;
      }
      CHECK(next == count);
    }
  }
}

TEST_CASE("work is cut as far as its overhead allows") {
  constexpr cpu::Cycles large = 1e9;
  CHECK(cpu::tasks_for(cpu::task_cycles) == 1);
  CHECK(cpu::tasks_for(large) == 4 * cpu::most_cores);
  CHECK(cpu::parts_worth_cutting(large, 1, 0, 1000) == 64);
  CHECK(cpu::parts_worth_cutting(large, 16, 0, 1000) == 4);
  CHECK(cpu::parts_worth_cutting(large, 1, 0, 3) == 3);
  CHECK(cpu::parts_worth_cutting(large, 1, large / 10, 1000) == 4);
  CHECK(cpu::parts_worth_cutting(large, 1, 2 * large, 1000) == 1);
  CHECK(cpu::parts_worth_cutting(cpu::task_cycles, 1, 0, 1000) == 1);
}

TEST_CASE("partial results are folded in f64, where they cover the total") {
  const std::vector<float> big = {1e8, 1e8}, small = {1, 1, 1}, negative = {-1e8};
  const std::vector<cpu::Partial> partials = {{big.data(), {0, 2}}, {small.data(), {1, 4}}, {negative.data(), {1, 2}}};
  std::vector<float> total(5, NAN);
  cpu::fold_in_order(partials, detail::Reduction::sum, DType::f32, total.data(), 5);
  CHECK(total == std::vector<float>{1e8, 1, 1, 1, 0});
}

TEST_CASE("the interpreter has a loop for every opcode on every dtype that it takes") {
  for (int code = 0; name_of(static_cast<detail::Opcode>(code)) != nullptr; ++code) {
    for (int type = 0; detail::info_of(static_cast<DType>(type)).name != nullptr; ++type) {
      const auto opcode = static_cast<detail::Opcode>(code);
      const auto dtype = static_cast<DType>(type);
      INFO(name_of(opcode) << " of " << dtype);
      if (takes(opcode, dtype)) CHECK(cpu::map_loops().find(opcode, dtype, dtype) != nullptr);
    }
  }
}

TEST_CASE("small work stays in one task") {
  const Tensor x = whole_numbers({16, 16});
  CHECK(std::ranges::max(on_threads(64, sum(exp(matmul(x, x)))).tasks) == 1);
}

TEST_CASE("a large product has 64 tasks, whichever of its sides are long") {
  const Shape sides =
      GENERATE(Shape{1024, 1024, 1024}, Shape{9, 11, 300'001}, Shape{9001, 7, 501}, Shape{1, 1, 3'000'000});
  const Tensor a = whole_numbers({sides[0], sides[2]}), b = whole_numbers({sides[1], sides[2]});
  const Outcome product = on_threads(64, matmul(a, transpose(b)));
  CHECK(product.tasks[0] == 64);
  // Freivalds' check, by sums alone: (a b) v = a (b v).
  const Tensor v = cast(whole_numbers(sides[1]), DType::f64);
  check_close(sum(product.result * v, 1), sum(a * sum(transpose(b) * v, 1), 1));
}

TEST_CASE("a large reduction has 64 tasks") {
  const Tensor x = whole_numbers({4096, 4096});
  const std::vector<std::int64_t> values = x.to_vector<std::int64_t>();
  const Outcome total = on_threads(64, sum(x));
  CHECK(total.tasks[0] == 64);
  CHECK(total.result.item() == std::accumulate(values.begin(), values.end(), std::int64_t{0}));
  const Outcome columns = on_threads(64, sum(x, 0));
  CHECK(columns.tasks[0] == 64);
  check_close(columns.result, matmul(ones(4096), x));
  const Outcome largest = on_threads(64, max(where(equal(reshape(arange(x.numel()), x.shape()), 9'999'999), NAN, x)));
  CHECK((largest.tasks[0] == 64 && std::isnan(largest.result.item())));
}

TEST_CASE("a large weight gradient has 64 tasks") {
  const Shape shape = GENERATE(Shape{2, 16, 256, 256}, Shape{1, 256, 48, 48}, Shape{1024, 16, 8, 8});
  const Tensor image = whole_numbers(shape), weight = track(whole_numbers({32, shape[1], 3, 3}));
  const Tensor cotangent = whole_numbers({shape[0], 32, shape[2], shape[3]});
  const bool allows = GENERATE(false, true);
  const auto gradient = [&](Impl impl) {
    return vjp(conv(image, weight, {.padding = 1, .impl = impl, .allow_winograd = allows}), {weight}, cotangent)[0];
  };
  const Outcome fused = on_threads(64, gradient(Impl::fused));
  CAPTURE(shape, allows, fused.tasks);
  CHECK(fused.tasks.end()[-2] >= 64);
  check_close(fused.result, gradient(Impl::composed), allows ? winograd_error : 0);
}

TEST_CASE("one large image's gradient under conv has 64 tasks") {
  const Tensor image = track(whole_numbers({1, 250, 56, 56})), weight = whole_numbers({32, 250, 3, 3});
  const Tensor cotangent = whole_numbers({1, 32, 56, 56});
  const bool allows = GENERATE(false, true);
  const auto gradient = [&](Impl impl) {
    return vjp(conv(image, weight, {.padding = 1, .impl = impl, .allow_winograd = allows}), {image}, cotangent)[0];
  };
  const Outcome fused = on_threads(64, gradient(Impl::fused));
  CAPTURE(allows, fused.tasks);
  CHECK(fused.tasks.back() >= 64);
  check_close(fused.result, gradient(Impl::composed), allows ? winograd_error : 0);
}

TEST_CASE("a large scatter is cut by destination on many threads, and keeps its bits", "[threads]") {
  constexpr std::int64_t count = 1'500'003;
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Tensor base = ready(randn(count, dtype)), values = ready(randn(count, dtype));
  const Tensor scattered = ready(cast(square(rand(count, DType::f64)) * count, DType::i64));
  const Tensor smooth = ready(cast(arange(count, DType::f64) / 3, DType::i32));
  for (const Tensor& index : {scattered, smooth}) {
    const Outcome few = on_threads(2, scatter_add(base, 0, index, values));
    const Outcome many = on_threads(64, scatter_add(base, 0, index, values));
    CHECK(std::ranges::count(few.tasks, 64) == 0);
    CHECK(std::ranges::count(many.tasks, 64) >= 4);
    CHECK(many.peak_bytes < few.peak_bytes + 20'000'000);
    CHECK(have_same_bits(few.result, many.result));
  }
  check_error([&] { eval({scatter_add(base, 0, scattered + 1000, values)}); }, {"scatter_add"});
}

TEST_CASE("a composed sampler's gradients keep their bits when its scatter is cut by destination") {
  const Shape shape = GENERATE(Shape{1, 1, 700, 900}, Shape{1, 3, 700, 900}, Shape{3, 2, 700, 900});
  const Tensor image = track(ready(rand(shape))), grid = track(turned_grid(20, 800));
  const Tensor cotangent = ready(randn({shape[0], shape[1], 800, 800}));
  const auto gradient = [&] { return vjp(grid_sample(image, grid, {.impl = Impl::composed}), {image}, cotangent)[0]; };
  const Outcome few = on_threads(2, gradient()), many = on_threads(64, gradient());
  CHECK(many.tasks.size() > few.tasks.size());
  CHECK(many.tasks[many.tasks.size() / 2] >= 64);
  CHECK(have_same_bits(few.result, many.result));
}

TEST_CASE("a large image gradient has 64 bands, in a few images' memory", "[slow]") {
  constexpr std::int64_t side = 2048;
  const auto [name, grid, padding, fewest] =
      GENERATE(std::tuple("level", turned_grid(0, side), Padding::zeros, 64),
               std::tuple("turned", turned_grid(10, side), Padding::border, 32),
               std::tuple("wrapped", turned_grid(30, side), Padding::circular, 64),
               std::tuple("scattered", ready(2.2 * rand({1, side, side, 2}) - 1.1), Padding::reflection, 64));
  INFO(name);
  const Tensor image = track(ready(rand({1, 1, side, side}))), cotangent = ready(randn({1, 1, side, side}));
  const auto gradient = [&, grid = grid, padding = padding](Impl impl) {
    return vjp(grid_sample(image, grid, {.padding = padding, .impl = impl}), {image}, cotangent)[0];
  };
  const Outcome fused = on_threads(64, gradient(Impl::fused));
  CHECK(fused.tasks.end()[-2] >= fewest);
  CHECK(fused.peak_bytes < 16 * image.numel() * 4);
  check_close(fused.result, gradient(Impl::composed), 1e-5);
  set_num_threads(1);
  CHECK(have_same_bits(fused.result, ready(gradient(Impl::fused))));
  set_num_threads(64);
}

TEST_CASE("sorted samples give the gradient of unsorted ones, for any layout and dtype", "[slow]") {
  const Layout layout = GENERATE(Layout::channels_first, Layout::channels_last);
  const auto shaped = [&](std::int64_t batch, std::int64_t channels, std::int64_t side) {
    return layout == Layout::channels_first ? Shape{batch, channels, side, side, side}
                                            : Shape{batch, side, side, side, channels};
  };
  // Images and grids: two of each, two that share a grid, and one that two grids read.
  const auto [images, grids, dtype] =
      GENERATE(std::tuple(2, 2, DType::f32), std::tuple(2, 1, DType::f64), std::tuple(1, 2, DType::f32));
  const Tensor image = track(ready(rand(shaped(images, 2, 150))));
  const Shape points = {grids, 89, 89, 89, 3};
  const Tensor grid = ready(where(rand(points) < 1e-4, NAN, rand(points, dtype) * 2.4 - 1.2));
  const Tensor cotangent = ready(randn(shaped(2, 2, 89), dtype));
  const auto gradient = [&](Impl impl) {
    return vjp(grid_sample(image, grid, {.layout = layout, .impl = impl}), {image}, cotangent)[0];
  };
  const Outcome fused = on_threads(64, gradient(Impl::fused));
  INFO(Catch::Detail::stringify(fused.tasks));
  CHECK(fused.tasks.size() == 6);  // Ranges, counting, placing, ranges again, bands, and their fold.
  check_close(fused.result, gradient(Impl::composed), 1e-5);
}

}  // namespace
}  // namespace weft::test
