// RepeatableScope. The same updates in another order stand for another run: a device may well repeat its order.
#include <cmath>
#include <limits>

#include "gpu/devices.hpp"

namespace weft::test {
namespace {

TEST_CASE("a repeatable scatter-add does not depend on the order of its updates") {
  on_each_device([](Backend) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      std::mt19937 random(1);
      const Tensor base = uniform(random, 50, dtype), index = uniform(random, 10000, DType::i64, 0, 48);
      const Tensor updates = evaluated(uniform(random, 10000, dtype) * exp(uniform(random, 10000, dtype, -9, 9)));
      const Tensor reversed_index = evaluated(flip(index, 0)), reversed = evaluated(flip(updates, 0));
      const auto error_of_order = [&] {
        return relative_error(evaluated(scatter_add(base, 0, index, updates)),
                              evaluated(scatter_add(base, 0, reversed_index, reversed)));
      };
      CHECK(error_of_order() > 0);
      const RepeatableScope repeatable;
      CHECK(error_of_order() == 0);
      const Tensor sums = evaluated(scatter_add(base, 0, index, updates));
      const BackendScope use(Backend::reference);
      const Tensor exact = scatter_add(cast(base, DType::f64), 0, index, cast(updates, DType::f64));
      check_close(cast(sums, DType::f64), exact, dtype == DType::f32 ? 1.2e-7 : 1e-14);
    }
  });
}

TEST_CASE("a repeatable scatter-add keeps each place's own scale, and what is not finite") {
  static constexpr double inf = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();
  on_each_device([](Backend) {
    const RepeatableScope repeatable;
    const Tensor index = tensor({0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 5, 6, 6}, 15, DType::i32);
    const Tensor updates =
        tensor({0x1p120, 0x1p121, 0x1p-120, 0x1p-121, inf, -1, inf, -inf, nan, 1, 0x1p30, 1, -0x1p30, 3e38, 3e38}, 15);
    const std::vector<float> sums = scatter_add(zeros(8), 0, index, updates).to_vector<float>();
    CHECK(sums[0] == 0x3p120F);
    CHECK(sums[1] == 0x3p-121F);
    CHECK(sums[2] == inf);
    CHECK(std::isnan(sums[3]));
    CHECK(std::isnan(sums[4]));
    CHECK(sums[5] == 1);
    CHECK(sums[6] == inf);
    CHECK(sums[7] == 0);
  });
}

TEST_CASE("a kernel that runs twice to be repeatable makes its other results once") {
  on_each_device([](Backend) {
    const RepeatableScope repeatable;
    std::mt19937 random(2);
    const Tensor index = uniform(random, 40000, DType::i64, 0, 9), x = uniform(random, 40000);
    check_against_reference(
        [&](Impl) -> Tensors {
          const Tensor y = exp(x);
          return {scatter_add(zeros(10), 0, index, y), sum(y), y,
                  scatter_add(zeros(10, DType::i32), 0, index, cast(y > 0, DType::i32))};
        },
        1e-5);
  });
}

TEST_CASE("a sampler's repeatable gradient does not depend on the order of its points") {
  on_each_device([](Backend) {
    const RepeatableScope repeatable;
    std::mt19937 random(3);
    const Tensor image = track(uniform(random, {1, 2, 9, 9})), cotangent = uniform(random, {1, 2, 700});
    const Tensor grid = uniform(random, {1, 700, 2}, DType::f32, -1.2, 1.2);
    for (const Impl impl : {Impl::fused, Impl::composed}) {
      const auto gradient = [&](const Tensor& points, const Tensor& weights) {
        return evaluated(vjp(grid_sample(image, evaluated(points), {.impl = impl}), {image}, evaluated(weights))[0]);
      };
      check_close(gradient(grid, cotangent), gradient(flip(grid, 1), flip(cotangent, 2)));
    }
    check_against_reference(
        [&](Impl impl) {
          return with_gradients([&](const Tensors& x) { return grid_sample(x[0], x[1], {.impl = impl}); },
                                {image, grid});
        },
        2e-5);
  });
}

}  // namespace
}  // namespace weft::test
