// What compiled sums promise: an error that does not grow with their length, and no overflow on the way.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("a compiled sum of f32 is as precise over many runs as over one") {
  for (const Shape& shape : {Shape{64, 1024}, Shape{20'000, 64}, Shape{2, 600'000}}) {
    const Tensor tenths = evaluated(full(shape, 0.1));
    for (const Axes& axes : {Axes{0}, Axes{1}, Axes{0, 1}}) {
      CAPTURE(shape, axes);
      const Tensor means = cast(mean(abs(tenths), axes), DType::f64);
      CHECK(max(abs(means / 0.1F - 1)).item() < 1e-6);
    }
  }
}

TEST_CASE("a constant minus its compiled mean is 0") {
  const Tensor x = evaluated(full({64, 100, 100}, 1000.1));
  for (const int axis : {0, 1, 2}) CHECK(max(abs(x - mean(x, axis, true))).item() == 0);
}

TEST_CASE("a compiled sum that overflows on the way is made again, and the others keep their bits") {
  std::mt19937 random(0);
  const Tensor signs = where(arange(256) < 128, 1.0, -1.0), ordinary = uniform(random, {256, 256});
  const Tensor is_first = unsqueeze(equal(arange(256), 0), 1);
  const Tensor rows = evaluated(where(is_first, signs * 0x1p127, ordinary));
  const auto sums_of = [](const Tensor& x, int axis) { return evaluated(sum(-x, axis)); };
  for (const int axis : {1, 0}) {
    const auto laid_out = [&](const Tensor& x) { return evaluated(axis == 1 ? x : transpose(x)); };
    const Tensor sums = sums_of(laid_out(rows), axis);
    CHECK(select(mean(abs(laid_out(rows)), axis), 0, 0).item() == 0x1p127);
    if (axis == 1) CHECK(select(sums, 0, 0).item() == 0);
    CHECK(all(equal(slice(sums, 0, 1), slice(sums_of(laid_out(ordinary), axis), 0, 1))).item() == 1);
  }
}

TEST_CASE("a compiled mean of f64 is finite for huge numbers, and keeps tiny ones") {
  for (const double value : {0x1p1023, 0x1p-1074}) {
    for (const std::int64_t width : {3, 256}) {
      const Tensor x = evaluated(full({4096, width}, value, DType::f64));
      CAPTURE(value, width);
      CHECK(all(equal(mean(abs(x), 1), value)).item() == 1);
    }
  }
  CHECK(all(equal(mean(abs(evaluated(full({4096, 64}, 0x1p1023, DType::f64))), 0), 0x1p1023)).item() == 1);
}

TEST_CASE("a program that is run again does not read what it wrote") {
  for (const auto& [dtype, huge] : {std::pair{DType::f32, 0x1p127}, {DType::f64, 0x1p1023}}) {
    // Nothing else holds the product, so a result may take over its buffer.
    const Tensors results = [](const Tensor& product) {
      return Tensors{product * 0.5, mean(product * 0.5, 0)};
    }(matmul(evaluated(eye(64, 64, dtype)), evaluated(full({64, 64, 64}, huge, dtype))));
    eval(results);
    for (const Tensor& result : results) CHECK(all(equal(result, huge / 2)).item() == 1);
  }
}

TEST_CASE("a reduction reads its input before another result takes that over") {
  const auto results_for = [](const Tensor& data, const Axes& axes, int kind) {
    const Tensor x = exp(data), y = log(x) * mean(x) * 10;
    const Tensor places = evaluated(zeros(x.shape(), DType::i32));
    return Tensors{std::array{max(x, axes), sum(x, axes), scatter_add(data, 1, places, x)}[kind], y};
  };
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const std::int64_t width : {5, 16, 48, 100, 128, 1100}) {
      const Tensor data = evaluated(rand({200, width}, dtype));
      for (const Axes& axes : {Axes{0}, Axes{1}, Axes{0, 1}}) {
        for (const int kind : {0, 1, 2}) {
          const Tensors actual = results_for(data, axes, kind), expected = results_for(data, axes, kind);
          eval(actual);
          const BackendScope plain(Backend::reference);
          CAPTURE(dtype, width, axes, kind);
          CHECK(allclose(actual[0], expected[0], 1e-4));
        }
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
