// The cache of weights, and products in bf16.
#include <bit>

#include "against_reference.hpp"

namespace weft::test {
namespace {

TEST_CASE("a weight's panels are kept from its second use until it dies, and change no bit") {
  std::mt19937 random(1);
  const std::int64_t before = stats().weight_cache_bytes;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Shape& sizes : {Shape{4, 700, 300}, Shape{31, 65, 1000}, Shape{9, 3000, 40}, Shape{900, 100, 130}}) {
      CAPTURE(dtype, sizes);
      const Tensor x = uniform(random, {sizes[0], sizes[1]}, dtype),
                   weight = uniform(random, {sizes[2], sizes[1]}, dtype);
      const auto build = [&] { return Tensors{matmul(x, transpose(weight))}; };
      const Tensor first = evaluated(build()[0]);
      CHECK(stats().weight_cache_bytes == before);
      check_close(build()[0], first);
      CHECK(stats().weight_cache_bytes > before);
      check_against_reference(build);
    }
  }
  CHECK(stats().weight_cache_bytes == before);
}

TEST_CASE("the cache of weights has a limit, and takes nothing in training") {
  std::mt19937 random(2);
  const Tensor x = uniform(random, {16, 128});
  const nn::Linear layer(128, 128);
  const std::int64_t before = stats().weight_cache_bytes;
  for (int i = 0; i < 3; ++i) eval(grad(sum(square(layer(x))), layer.parameters()));
  CHECK(stats().weight_cache_bytes == before);
  set_weight_cache_limit(before + 1000);
  for (int i = 0; i < 3; ++i) eval({layer(x)});
  CHECK(stats().weight_cache_bytes == before);
  set_weight_cache_limit(std::int64_t{1} << 30);
  check_error([] { set_weight_cache_limit(-1); }, {"set_weight_cache_limit", "-1"});
}

TEST_CASE("old windows of a weight make way in the cache") {
  std::mt19937 random(4);
  const Tensor x = uniform(random, {8, 128}), weight = uniform(random, {1024, 128});
  const std::int64_t before = stats().weight_cache_bytes;
  const auto read = [&](std::int64_t rows) { eval({matmul(x, transpose(slice(weight, 0, 0, rows)))}); };
  for (std::int64_t rows = 900; rows < 930; ++rows) read(rows);
  CHECK(stats().weight_cache_bytes == before);
  for (std::int64_t step = 2000; step < 2040; ++step) read(step / 2);
  CHECK(stats().weight_cache_bytes > before);
  CHECK(stats().weight_cache_bytes <= before + 3 * weight.numel() * 4);
}

TEST_CASE("a weight that is written in place is not read from the cache") {
  std::mt19937 random(3);
  const Tensor x = uniform(random, {8, 100});
  Tensor weight = uniform(random, {100, 100});
  const auto check_product = [&] {
    for (int i = 0; i < 3; ++i) check_close(matmul(x, weight), sum(unsqueeze(x, 2) * weight, 1), 1e-5);
  };
  check_product();
  const float* const place = weight.data<float>().data();
  weight = slice_update(weight, 0, 3, ones({2, 100}));
  REQUIRE(weight.data<float>().data() == place);
  check_product();
}

/// To the nearest bf16, with ties to the even one.
Tensor rounded(const Tensor& x) {
  std::vector<float> values = x.to_vector<float>();
  for (float& value : values) {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    value = std::bit_cast<float>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
  }
  return from_data(values, x.shape());
}

/// Its twin rounds the operands by hand, on a CPU that would round them.
void check_rounding(const Function& f, const Tensors& in) {
  Tensors twins = in;
  if (is_available(Precision::bf16)) std::ranges::transform(in, twins.begin(), rounded);
  const Tensor expected = evaluated(f(twins));
  for (int use = 0; use < 3; ++use) {
    const Tensor lazy = [&] {
      const PrecisionScope scope;
      return f(in);
    }();
    check_close(lazy, expected, 1e-5);
  }
}

TEST_CASE("under a PrecisionScope a product rounds its operands, in any layout") {
  std::mt19937 random(4);
  for (int turn = 0; turn < 48; ++turn) {
    const std::int64_t m = between(random, 16, turn % 3 == 0 ? 500 : 40), n = between(random, 16, 200);
    const std::int64_t k = between(random, 16, turn % 5 == 0 ? 3000 : 100);
    CAPTURE(turn, m, n, k);
    const bool turns_a = turn % 2 == 1, turns_b = turn % 4 > 1;
    check_rounding(
        [&](const Tensors& in) {
          return matmul(turns_a ? transpose(in[0]) : in[0], turns_b ? transpose(in[1]) : in[1]);
        },
        {uniform(random, turns_a ? Shape{k, m} : Shape{m, k}), uniform(random, turns_b ? Shape{n, k} : Shape{k, n})});
  }
  check_rounding([](const Tensors& in) { return matmul(in[0], transpose(in[1])); },
                 {uniform(random, {1, 577}), uniform(random, {300, 577})});
}

TEST_CASE("gradients, layers and convolutions round too") {
  std::mt19937 random(5);
  check_rounding(
      [](const Tensors& in) {
        const Tensor weight = track(zeros({40, 50}));
        return vjp(matmul(in[0], weight), {weight}, in[1])[0];
      },
      {uniform(random, {30, 40}), uniform(random, {30, 50})});
  check_rounding(
      [](const Tensors& in) {
        nn::Linear layer(40, 50, {.bias = false});
        layer.weight.assign(in[1]);
        return layer(in[0]);
      },
      {uniform(random, {30, 40}), uniform(random, {50, 40})});
  const Tensor copies = evaluated(reshape(eye(32, 32), {32, 32, 1, 1}));
  for (const std::int64_t window : {1, 3}) {
    check_rounding([&](const Tensors& in) { return conv(conv(in[0], copies), in[1], {.stride = 2, .padding = 1}); },
                   {uniform(random, {2, 32, 13, 13}), uniform(random, {40, 32, window, window})});
  }
}

TEST_CASE("attention in bf16 is near that in f32, and only the scope's own ops round") {
  std::mt19937 random(6);
  const Tensor x = track(uniform(random, {2, 101, 33}));
  const auto build = [&] { return with_gradients(attention(x, x, x, {.causal = true}), {x}); };
  const Tensors exact = build(), outside = build();
  eval(exact);
  const PrecisionScope scope;
  const Tensors near = build();
  eval(near);
  eval(outside);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    check_close(near[i], exact[i], 2e-2);
    CHECK((relative_error(near[i], exact[i]) > 1e-4) == is_available(Precision::bf16));
    check_close(outside[i], exact[i]);
  }
  gradcheck(
      [&](const Tensors& in) {
        check_close(build()[0], exact[0]);
        return in[0];
      },
      {ones(1)});
}

}  // namespace
}  // namespace weft::test
