// Printed kernels against the reference backend.
#include <cmath>
#include <limits>

#include "gpu/devices.hpp"

namespace weft::test {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

/// Made on the host, so that no kernel is compiled for it.
Tensor awkward_values(DType dtype) {
  const BackendScope use(Backend::reference);
  const Tensor values = cast(
      tensor({0, -0.5, 0.5, 1, -1, 1.5, 2.5, -3, 7, 255, 256, 3e9, -3e9, 1e19, -1e19, inf, -inf, nan}, 18, DType::f64),
      dtype);
  eval({values});
  return values;
}

/// Element by element, since one huge value would hide the others' errors.
void check_each(const std::function<Tensors()>& build, double tolerance) {
  const Tensors actual = build();
  eval(actual);
  const BackendScope use(Backend::reference);
  const Tensors expected = build();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i);
    REQUIRE(actual[i].dtype() == expected[i].dtype());
    if (actual[i].dtype() < DType::f32) {
      CHECK(actual[i].to_vector<std::int64_t>() == expected[i].to_vector<std::int64_t>());
      continue;
    }
    const std::vector<double> got = actual[i].to_vector<double>(), wanted = expected[i].to_vector<double>();
    for (std::size_t k = 0; k < got.size(); ++k) {
      if (got[k] == wanted[k] || (std::isnan(got[k]) && std::isnan(wanted[k]))) continue;
      INFO("element " << k << ": " << got[k] << ", expected " << wanted[k]);
      CHECK(std::abs(got[k] - wanted[k]) / std::max(1.0, std::abs(wanted[k])) <= tolerance);
    }
  }
}

std::vector<DType> dtypes() {
  if (runs_in_full()) return {DType::u8, DType::i32, DType::i64, DType::f32, DType::f64};
  return {DType::i32, DType::f32};
}

TEST_CASE("every opcode on every pair of awkward values") {
  on_each_device([](Backend) {
    for (const DType dtype : dtypes()) {
      INFO("dtype " << static_cast<int>(dtype));
      const Tensor b = awkward_values(dtype), a = unsqueeze(b, 1);
      check_each(
          [&]() -> Tensors {
            return {a + b,
                    a - b,
                    a * b,
                    a / b,
                    remainder(a, b),
                    minimum(a, b),
                    maximum(a, b),
                    a < b,
                    a <= b,
                    equal(a, b),
                    clamp(a, b, 7),
                    not_equal(a, b),
                    where(a < b, a, b),
                    (a < b) & !(a < 1),
                    (a < b) | (b < 1)};
          },
          0);
      check_each(
          [&] {
            Tensors all = {-b, abs(b), floor(b), ceil(b), round(b)};
            for (int to = 0; to <= static_cast<int>(DType::f64); ++to) all.push_back(cast(b, static_cast<DType>(to)));
            return all;
          },
          0);
      if (dtype < DType::f32) continue;
      check_each(
          [&]() -> Tensors {
            return {sqrt(b), exp(b), log(b), sin(b), cos(b), tanh(b), sigmoid(b), softplus(b), gelu(b), pow(a, b)};
          },
          dtype == DType::f32 ? 2e-6 : 1e-14);
    }
  });
}

TEST_CASE("a product and a sum are rounded one after the other") {
  on_each_device([](Backend) {
    // The square is 1 + 2^-11 + 2^-24, whose last term a fused multiply-add would keep.
    const Tensor x = tensor({1 + 0x1p-12}, 1), y = tensor({1 + 0x1p-11}, 1);
    CHECK((x * x - y).item() == 0);
  });
}

TEST_CASE("random numbers are those of the host") {
  on_each_device([](Backend) {
    check_each(
        []() -> Tensors {
          manual_seed(5);
          return {rand({7, 9}), rand({7, 9}, DType::f64)};
        },
        0);
  });
}

TEST_CASE("reductions over short and long axes, in any place") {
  on_each_device([](Backend) {
    std::mt19937 random(2);
    for (const DType dtype : dtypes()) {
      const Tensor x = uniform(random, {130, 5, 300}, dtype, dtype == DType::u8 ? 1 : -99, 99);
      std::vector<Axes> choices = {{1}, {0, 2}};
      if (runs_in_full()) choices.insert(choices.end(), {{0}, {2}, {0, 1}, {0, 1, 2}});
      for (const Axes& axes : choices) {
        INFO("over " << axes);
        check_against_reference([&](Impl) -> Tensors { return {sum(x, axes), min(x, axes), max(x, axes)}; }, 1e-5);
      }
    }
    std::vector<float> values(1000, 1);
    values[617] = nan;
    const Tensor x = from_data(values, 1000);
    CHECK(std::isnan(min(x).item()));
    CHECK(std::isnan(max(x).item()));
  });
}

TEST_CASE("scatter-adds that collide lose nothing, in any dtype") {
  on_each_device([](Backend) {
    std::mt19937 random(3);
    const Tensor index = uniform(random, 20000, DType::i64, -7, 7);
    check_against_reference(
        [&](Impl) {
          std::mt19937 again(4);
          Tensors all;
          for (const DType dtype : {DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
            all.push_back(scatter_add(uniform(again, 7, dtype, 0, 9), 0, index, uniform(again, 20000, dtype, 0, 9)));
          }
          return all;
        },
        1e-5);
  });
}

TEST_CASE("a kernel may have more numbers than a parameter list holds") {
  on_each_device([](Backend) {
    const Tensor x = tensor({1, 2, 3}, 3, DType::f64);
    check_each(
        [&]() -> Tensors {
          Tensor y = x;
          for (int i = 0; i < 150; ++i) y = y * (1 + i * 1e-3) - i;
          return {y};
        },
        0);
  });
}

TEST_CASE("positions past 2^31 are computed in 64 bits") {
  on_each_device([](Backend) {
    const std::int64_t far = std::int64_t{1} << 33;
    CHECK(slice(arange(2 * far), 0, far, far + 2).to_vector<std::int64_t>() == std::vector{far, far + 1});
    if (!runs_in_full()) return;
    const Tensor rows = reshape(arange(50000), {50000, 1});
    CHECK(sum(rows > arange(50000)).item() == 50000.0 * 49999 / 2);
  });
}

}  // namespace
}  // namespace weft::test
