#include <cfenv>
#include <thread>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("a chain of a million additions is evaluated, differentiated, explained and dropped", "[slow]") {
  constexpr int length = 1'000'000;
  const Tensor x = track(tensor({1, 2}, 2, DType::f64));
  Tensor total = x;
  for (int i = 0; i < length; ++i) total = total + x;
  CHECK(explain({total}).find("add") != std::string::npos);
  check_values(total, {length + 1, 2 * (length + 1)});
  check_values(grad(sum(total), {x})[0], {length + 1, length + 1});
}

TEST_CASE("a total that is never read stays right") {
  const Tensor loss = track(tensor({0.5}, {}));
  Tensor total = zeros({});
  for (int step = 0; step < 100'000; ++step) total += detach(loss);
  CHECK(total.item() == 50'000);
}

TEST_CASE("numbers, random keys and offsets build no new plan") {
  const Tensor x = tensor({1, 2, 3, 4, 5}, 5);
  const auto step = [&](int i) { return pad(slice(x, 0, i, i + 2), i, 3 - i) * (i + 0.5) + floor(rand(5)); };
  eval({step(0)});
  for (int i = 1; i < 4; ++i) {
    const Tensor result = step(i);
    CHECK(cost_of({result}).plans_built == 0);
    CHECK(result.data<float>()[i] == (i + 1) * (i + 0.5));
  }
}

TEST_CASE("a plan is never replayed for a graph that differs") {
  const Tensor x = tensor({1, 2, 3, 4}, {2, 2});
  const Tensor y = tensor({5, 6, 7, 8}, {2, 2});
  check_values(x * 2 + x * 2, {4, 8, 12, 16});
  check_values(x * 2 + x * 3, {5, 10, 15, 20});
  check_values(x * x, {1, 4, 9, 16});
  check_values(x * y, {5, 12, 21, 32});
  check_values(transpose(x) * y, {5, 18, 14, 32});
  check_values(slice(x, 1, 0, 1) - slice(x, 1, 0, 1), {0, 0});
  check_values(slice(x, 1, 1, 2) - slice(x, 1, 0, 1), {1, 1});
  check_values(tensor({1}, 1) + tensor({1, 2, 3}, 3), {2, 3, 4});
  check_values(tensor({1, 2, 3}, 3) + tensor({1, 2, 3}, 3), {2, 4, 6});
}

TEST_CASE("a hand-written update keeps no history") {
  Tensor w = track(tensor({4, -4}, 2));
  Stats early = {};
  for (int step = 0; step < 200; ++step) {
    if (step == 10) early = stats();
    const Tensor loss = sum(square(w));
    CHECK(loss.item() >= 0);
    w = track(w - 0.1 * grad(loss, {w})[0]);
  }
  CHECK(stats().plans_built == early.plans_built);
  CHECK(stats().live_bytes == early.live_bytes);
  check_values(w, {0, 0}, 1e-6);
}

TEST_CASE("what is built before a loop is computed twice at most") {
  const Tensor level = mean(reshape(rand({8, 8}), {4, 2, 4, 2}), {1, 3});
  const Tensor view = transpose(level);
  for (int step = 0; step < 2; ++step) {
    CHECK(!level.is_evaluated());
    eval({view * step});
  }
  CHECK(level.is_evaluated());
  CHECK(cost_of({view * 2}).kernels == 1);
}

TEST_CASE("a bad index inside a parallel kernel throws, and later work is unharmed") {
  constexpr std::int64_t count = 1'000'000;
  const Tensor x = arange(count, DType::f32) * 2;
  const Tensor bad = gather(x, 0, where(equal(arange(count), 700'000), count, 0));
  for (int attempt = 0; attempt < 2; ++attempt) {
    check_error([&] { eval({x, bad}); }, {"gather", "1000000"});
    CHECK(!x.is_evaluated());
  }
  CHECK(x.data<float>()[7] == 14);
}

TEST_CASE("a backend scope nests and belongs to its thread") {
  const auto kernels = [] { return cost_of({tensor({1}, 1) * 2 + 1}).kernels; };
  const BackendScope outer(Backend::reference);
  {
    const BackendScope inner(Backend::cpu);
    CHECK(kernels() == 1);
  }
  CHECK(kernels() > 1);
  std::int64_t elsewhere = 0;
  std::thread([&] { elsewhere = kernels(); }).join();
  CHECK(elsewhere == 1);
  CHECK(is_available(Backend::cpu));
}

TEST_CASE("an index is checked in any rounding mode") {
  const Tensor table = evaluated(ones({1024})), at = evaluated(full({100'000}, 5000));
  // The product is 1023.99994 when it is rounded to nearest, and 1024 upwards.
  const auto read = [&] {
    return min(gather(table, 0, cast(clamp(at, 0, 1006) * 1.017892599105835, DType::i64))).item();
  };
  CHECK(read() == 1);
  std::fesetround(FE_UPWARD);
  check_error(read, {"gather", "1024"});
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace weft::test
