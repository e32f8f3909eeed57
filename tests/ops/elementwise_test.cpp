#include <algorithm>
#include <cmath>
#include <limits>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();

TEST_CASE("dtypes promote, and a number takes the tensor's") {
  const Tensor bytes = ones(2, DType::u8);
  const Tensor flags = ones(2, DType::boolean);
  CHECK((bytes + ones({}, DType::i32)).dtype() == DType::i32);
  CHECK((ones(2, DType::i64) * ones(2)).dtype() == DType::f32);
  CHECK((bytes + 1).dtype() == DType::u8);
  CHECK((bytes + 1.0).dtype() == DType::f32);
  CHECK((ones(2) + 1.0).dtype() == DType::f32);
  CHECK((flags + 1).dtype() == DType::i64);
  CHECK((bytes / bytes).dtype() == DType::f32);
  CHECK(where(flags, 1, 2).dtype() == DType::i64);
  CHECK(where(flags, 1, 2.5).dtype() == DType::f32);
  CHECK(sum(flags).dtype() == DType::i64);
  CHECK(matmul(bytes, ones(2, DType::f64)).dtype() == DType::f64);
  check_error([&] { return bytes + 256; }, {"operator+", "u8", "256"});
  check_error([&] { return bytes * -1; }, {"operator*", "u8", "-1"});
  check_error([&] { return flags - flags; }, {"operator-", "boolean"});
  check_error([&] { return bytes & flags; }, {"operator&", "u8"});
  check_error([&] { return where(bytes, 1, 2); }, {"where", "u8"});
  check_error([] { return ones({2, 3}) + ones(2); }, {"operator+", "[2, 3]", "[2]"});
}

TEST_CASE("comparisons round a number to a floating dtype, and otherwise use its exact value") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor bytes = tensor({0, 2, 255}, 3, DType::u8);
  check_values(bytes < 300, {1, 1, 1});
  check_values(bytes > -1, {1, 1, 1});
  check_values(bytes <= 1.5, {1, 0, 0});
  check_values(1.5 < bytes, {0, 1, 1});
  check_values(equal(bytes, 2.5), {0, 0, 0});
  check_values(not_equal(bytes, 258), {1, 1, 1});
  check_values(bytes >= nan, {0, 0, 0});
  check_values(tensor({0.1}, 1) > 0.1, {0});
  check_values(equal(full(1, 0.1), 0.1), {1});
  check_values(tensor({3e38, infinity}, 2) < 1e300, {1, 0});
  const std::int64_t odd = (std::int64_t{1} << 60) + 1;
  const Tensor large = from_data(std::vector{odd - 1, odd}, 2);
  check_values(equal(large, odd), {0, 1});
  check_values(large < std::numeric_limits<std::uint64_t>::max(), {1, 1});
}

TEST_CASE("a 64-bit integer keeps every bit as a fill") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const std::int64_t time = 1'700'000'000'123'456'789;
  const Tensor none = zeros(1, DType::i64);
  for (const Tensor& filled : {full(1, time, DType::i64), full_like(none, time), mask_fill(none, equal(none, 0), time),
                               tensor({time}, 1, DType::i64)})
    CHECK(filled.to_vector<std::int64_t>() == std::vector{time});
}

template <class T>
concept TakesAxisForFlag = requires(T x) { mean(x, 2, 3); } || requires(T x) { argmax(x, 0, 1); };
template <class T>
concept TakesFlagForAxis = requires(T x) { sort(x, true); } || requires(T x) { sum(x, true); };
static_assert(!TakesAxisForFlag<Tensor> && !TakesFlagForAxis<Tensor>);

TEST_CASE("a 64-bit integer keeps every bit as an operand") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t number : {Limits::min() + 1, -(std::int64_t{1} << 53) - 1, std::int64_t{-1},
                                    (std::int64_t{1} << 62) + 1025, Limits::max() - 1}) {
    CAPTURE(number);
    const std::vector around = {number - 1, number, number + 1};
    const Tensor x = from_data(around, 3);
    CHECK((tensor({-1, 0, 1}, 3, DType::i64) + number).to_vector<std::int64_t>() == around);
    check_values(equal(x, number), {0, 1, 0});
    check_values(x < number, {1, 0, 0});
    check_values(number < x, {0, 0, 1});
  }
  const Tensor largest = from_data(std::vector{Limits::max()}, 1);
  check_values(largest < 0x1p63, {1});
  check_values(equal(largest, std::uint64_t{1} << 63), {0});
  check_values(equal(tensor({0x1p63}, 1, DType::f64), Limits::max()), {1});
  check_error([&] { return largest + (std::uint64_t{1} << 63); }, {"operator+", "fits i64"});
}

TEST_CASE("casts saturate and integers wrap") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor x = tensor({nan, -infinity, -1.9, 1.9, 300, 3e38}, 6, GENERATE(DType::f32, DType::f64));
  check_values(cast(x, DType::u8), {0, 0, 0, 1, 255, 255});
  check_values(cast(x, DType::i32), {0, -2147483648.0, -1, 1, 300, 2147483647});
  CHECK(cast(x, DType::i64).to_vector<std::int64_t>() ==
        std::vector<std::int64_t>{0, INT64_MIN, -1, 1, 300, INT64_MAX});
  check_values(tensor({200}, 1, DType::u8) + 100 < 50, {1});
  const Tensor lowest = tensor({-2147483648.0}, 1, DType::i32);
  check_values(lowest - 1, {2147483647});
  check_values(remainder(lowest, -1), {0});
  check_values(remainder(tensor({-7, 7}, 2, DType::i32), tensor({3, 0}, 2, DType::i32)), {2, 0});
  check_values(pow(tensor({3, -2}, 2, DType::i64), 5), {243, -32});
  check_values(pow(tensor({3, -1, 2}, 3, DType::i32), tensor({4, -3, -1}, 3, DType::i32)), {81, -1, 0});
}

TEST_CASE("functions have the right values, also at the extremes") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const auto of = [&](std::initializer_list<double> values) { return tensor(values, values.size(), dtype); };
  check_values(round(of({-1.5, -0.5, 0.5, 1.5, 2.5, 0x1p40})), {-2, 0, 0, 2, 2, 0x1p40});
  check_values(floor(of({-0.5, 0x1p40, -infinity, nan})), {-1, 0x1p40, -infinity, nan});
  check_values(ceil(of({-0.5, 0.5, -0x1p40})), {0, 1, -0x1p40});
  check_values(remainder(of({-1, 5.5}), of({3, -2})), {2, -0.5});
  check_values(exp(of({-infinity, 1, 1000, nan})), {0, std::exp(1), infinity, nan}, 1e-6);
  check_values(log(of({-1, 0, 2, infinity, 0x1p-140})), {nan, -infinity, std::log(2), infinity, -140 * std::log(2)},
               1e-6);
  check_values(sin(of({1, 1e6, infinity})), {std::sin(1), std::sin(1e6), nan}, 1e-6);
  check_values(cos(of({1, 1e6, nan})), {std::cos(1), std::cos(1e6), nan}, 1e-6);
  check_values(tanh(of({-1000, 0.5, infinity, nan})), {-1, std::tanh(0.5), 1, nan}, 1e-6);
  check_values(sigmoid(of({-1000, 0, 1000, nan})), {0, 0.5, 1, nan}, 1e-6);
  check_values(softplus(of({-1000, 0, 30})), {0, std::log(2), 30}, 1e-7);
  check_values(gelu(of({-100, 1, 5, nan})), {0, 0.8413447460685429, 4.999998566742141, nan}, 1e-6);
  check_values(relu(of({-1, 2, nan})), {0, 2, nan});
  check_values(leaky_relu(of({-2, 2}), 0.25), {-0.5, 2});
  check_values(pow(of({-2, 0, 4}), of({3, 0, -0.5})), {-8, 1, 0.5});
  check_values(minimum(of({nan, 1, 2}), of({0, nan, 1})), {nan, nan, 1});
  check_values(maximum(of({nan, 1, 2}), of({0, nan, 1})), {nan, nan, 2});
  check_values(clamp(of({nan, -3, 3}), -1, 1), {nan, -1, 1});
  check_values(is_finite(of({nan, infinity, 1})), {0, 0, 1});
  check_values(mask_fill(of({nan, 1}), is_nan(of({nan, 1})), 7), {7, 1});
}

TEST_CASE("compound assignment rebinds one handle") {
  Tensor x = ones(1);
  const Tensor other = x;
  x += 3;
  x *= 3;
  x -= 2;
  x /= 5;
  check_values(x, {2});
  check_values(other, {1});
}

TEST_CASE("random draws are fixed when made, and follow their distributions") {
  manual_seed(3);
  const Tensor u = rand(100'000);
  const Tensor z = randn(100'000, DType::f64);
  const double first_mean = mean(u).item();
  CHECK(std::abs(first_mean - 0.5) < 0.005);
  CHECK(mean(u).item() == first_mean);
  CHECK(max(u).item() < 1);
  CHECK(std::abs(mean(z).item()) < 0.02);
  CHECK(std::abs(mean(square(z)).item() - 1) < 0.02);
  std::vector<int> order = randperm(100).to_vector<int>();
  CHECK(!std::ranges::is_sorted(order));
  std::ranges::sort(order);
  CHECK(order == arange(100).to_vector<int>());
  manual_seed(3);
  const BackendScope use(Backend::reference);
  check_close(rand(100'000), u);
}

}  // namespace
}  // namespace weft::test
