#include "jit/twins.hpp"

#include <cmath>

#include "lessons/3_composite_sampler.hpp"
#include "support/primitives.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor special_values() {
  const Tensor sizes =
      tensor({0, 1e-40, 0.5, 1, 1.5, 2.5, 7, 255, 256, 0x1p22, 0x1p24, 0x1p31, 0x1p32, 1e30, INFINITY, NAN}, 16);
  return evaluated(concat({sizes, -sizes}));
}

/// With a special value at about one place in `rarity`, so that some vectors pass a guard and some do not.
Tensor sprinkled(std::mt19937& random, const Tensor& x, double rarity) {
  const Tensor picks = uniform(random, x.numel(), DType::i64, 0, 31.9);
  const Tensor specials = reshape(index_select(special_values(), 0, picks), x.shape());
  return evaluated(where(uniform(random, x.shape(), DType::f32, 0, rarity) < 1, specials, x));
}

void check_with_gradients(std::mt19937& random, const Function& f, Tensors inputs, DType dtype) {
  for (Tensor& input : inputs) input = evaluated(cast(input, dtype));
  check_compiled_twins({f(inputs)});
  for (Tensor& input : inputs) input = track(input);
  const Tensor result = f(inputs);
  Tensors outputs = vjp(result, inputs, uniform(random, result.shape(), dtype));
  outputs.push_back(result);
  check_compiled_twins(outputs);
}

TEST_CASE("compiled primitives give the interpreter's bits for every pair of special values") {
  const Tensor values = special_values();
  for (const PrimitiveCase& primitive : primitive_cases()) {
    for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
      if (dtype == DType::boolean && !primitive.takes_booleans) continue;
      INFO(primitive.name << " of " << dtype);
      const Tensor rows = evaluated(cast(expand(concat({values, ones(1)}), {33, 33}), dtype));
      check_compiled_twins({primitive.apply(rows, evaluated(transpose(rows)))});
    }
  }
}

TEST_CASE("compiled random graphs give the interpreter's bits, and agree with the reference") {
  check_random_graphs(Backend::cpu, 1000, 240, check_compiled_twins);
}

TEST_CASE("a sampler's guarded and general versions give the interpreter's bits") {
  std::mt19937 random(1);
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const Mode mode : {Mode::nearest, Mode::linear, Mode::cubic}) {
    for (const Padding padding : {Padding::zeros, Padding::border, Padding::reflection, Padding::circular}) {
      INFO("mode " << static_cast<int>(mode) << ", padding " << static_cast<int>(padding));
      const SampleOptions options = {.mode = mode, .padding = padding, .align_corners = between(random, 0, 1) == 1};
      const std::int64_t rows = between(random, 20, 30), columns = between(random, 60, 90);
      const Tensor image = sprinkled(random, uniform(random, {2, 3, rows, columns}), 300);
      const Tensor theta = tensor({1, 0.05, 0, -0.05, 1, 0, 0.7, 0, 0.1, 0, 0.8, 0}, {2, 2, 3});
      const Tensor grid = sprinkled(random, affine_grid(theta, {rows, columns}), 100);
      check_with_gradients(
          random, [&](const Tensors& in) { return grid_sample(in[0], in[1], options); }, {image, grid}, dtype);
      check_with_gradients(
          random, [&](const Tensors& in) { return affine_sample(in[0], in[1], {17, 41}, options); }, {image, theta},
          dtype);
      // Whole numbers put samples on the edges.
      const Tensor flow = sprinkled(random, round(uniform(random, {1, 3, 7, 8, 50}) * 2) / 2, 200);
      if (mode != Mode::cubic)
        check_with_gradients(
            random, [&](const Tensors& in) { return flow_sample(in[0], in[1], options); }, {flow, flow}, dtype);
      if (mode != Mode::linear || padding == Padding::circular) continue;
      check_with_gradients(
          random, [&](const Tensors& in) { return lesson::bilinear_sample(in[0], in[1], padding); },
          {image, evaluated(where(abs(grid) < 1e9, grid, 0))}, dtype);
    }
  }
}

// What users write to make an index safe, in any order: each is something that a guard may assume away.
Tensor random_position(std::mt19937& random, const Tensor& data, const Tensor& other) {
  Tensor p = data;
  const auto number = [&] {
    return static_cast<double>(between(random, -4, 4)) * (between(random, 0, 3) == 0 ? 0.5 : 1);
  };
  for (std::int64_t left = between(random, 1, 6); left > 0; --left) {
    switch (between(random, 0, 13)) {
      case 0: p = floor(p); break;
      case 1: p = between(random, 0, 1) == 0 ? round(p) : ceil(p); break;
      case 2: p = p + number(); break;
      case 3: p = number() - p; break;
      case 4: p = p * number(); break;
      case 5: p = clamp(p, number(), 40 + number()); break;
      case 6: p = maximum(p, -number()); break;
      case 7: p = minimum(p, other + 30); break;
      case 8: p = where((p >= number()) & (p < 40), p, number()); break;
      case 9: p = where(is_nan(p) | (p > 45), other, p); break;
      case 10: p = cast(cast(p, between(random, 0, 1) == 0 ? DType::i32 : DType::i64), data.dtype()); break;
      case 11: p = index_select(data, 0, clamp(cast(p, DType::i32), 0, 63)); break;
      case 12: p = p + index_select(other, 0, clamp(evaluated(cast(data, DType::i32)), 0, 63)); break;
      default: p = p + floor(other); break;
    }
  }
  return p;
}

TEST_CASE("whatever a guard assumes of an index, the bits stay") {
  for (int seed = 0; seed < 500; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    const std::int64_t count = between(random, 300, 400), size = between(random, 40, 60);
    const DType real = seed % 7 < 4 ? DType::f32 : DType::f64;
    const Tensor table = uniform(random, {2, size}, real),
                 other = sprinkled(random, uniform(random, count, real) * 3, 100);
    const Tensor data = sprinkled(random, cast(round(linspace(-8, 70, count) * 2) / 2, real), 60);
    const Tensor p = random_position(random, data, other);
    const DType dtype = seed % 2 == 0 ? DType::i32 : DType::i64;
    Tensors outputs = {p};
    for (std::int64_t tap = between(random, -2, 0), last = between(random, 0, 3); tap <= last; ++tap) {
      const Tensor wanted = seed % 3 == 0 ? cast(p + tap, dtype) : cast(p, dtype) + tap;
      const Tensor safe = seed % 5 == 0 ? cast(clamp(p + tap, 0, size - 1), dtype) : clamp(wanted, 0, size - 1);
      outputs.push_back(where(equal(safe, wanted), index_select(table, 1, safe), p));
    }
    check_compiled_twins(outputs);
  }
}

TEST_CASE("no lookup that rests on the guard comes before it") {
  const Tensor labels = evaluated(cast(remainder(arange(1024), 100), DType::i32)),
               colours = evaluated(arange(100, DType::f32));
  const Tensor indices = evaluated(cast(where(equal(arange(2048), 700), 2'000'000'000, arange(2048)), DType::i32));
  const auto colour_at = [&](const Tensor& index) {
    return gather(colours, 0, clamp(gather(labels, 0, index), 0, 99));
  };
  const Tensor clamped = colour_at(clamp(indices, 0, 1023)), wrapped = remainder(indices, 1024);
  const Tensor with_next = colour_at(wrapped) + cast(gather(labels, 0, minimum(wrapped + 1, 1023)), DType::f32);
  check_compiled_twins({clamped});
  check_compiled_twins({with_next});
  CHECK(select(clamped, 0, 700).item() == 23);
  CHECK(select(with_next, 0, 1023).item() == 46);
}

TEST_CASE("compiled code reads rows of any length in place, and nothing beside them") {
  std::mt19937 random(2);
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const std::int64_t width : {7, 8, 15, 16, 17, 31, 32, 33, 47, 100, 513}) {
    INFO("rows of " << width);
    const Tensor x = uniform(random, {3, 9, width + 2}, dtype), scales = uniform(random, {3, 9, 1}, dtype);
    const Tensor rows = tensor({8, 0, 3, 3, 0, 1, 8}, 7, DType::i32);
    const auto f = [&](const Tensors& in) {
      const Tensor inner = slice(in[0], 2, 2) * in[1] - slice(in[0], 2, 0, width);
      return index_select(inner, 1, rows) + expand(index_select(in[1], 1, rows), {3, 7, width});
    };
    check_with_gradients(random, f, {x, scales}, dtype);
    check_compiled_twins({sum(slice(x, 2, 2) * scales, {0, 2}), index_select(x, 1, rows) * 2});
    const Tensor image = uniform(random, {1, 9, 11, width}), grid = uniform(random, {1, 5, 9, 2}) * 1.05;
    check_with_gradients(
        random, [](const Tensors& in) { return grid_sample(in[0], in[1], {.layout = Layout::channels_last}); },
        {image, grid}, dtype);
  }
}

TEST_CASE("compiled elementary functions give the interpreter's bits over their whole range") {
  for (const auto& [dtype, reach] : {std::pair{DType::f32, 110.0}, {DType::f64, 760.0}}) {
    const Tensor unit = cast(linspace(-1, 1, 4001), dtype), x = evaluated(unit * unit * unit * reach);
    check_compiled_twins({exp(x), tanh(x), sigmoid(x), gelu(x), erf(x)});
  }
}

TEST_CASE("a nest reduces any axes of rows of any length, and touches nothing beside them") {
  std::mt19937 random(4);
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const std::int64_t width : {16, 17, 23, 32, 47, 384, 1030, 8200}) {
    INFO("rows of " << width);
    const std::int64_t rows = width < 100 ? 150 : 11;
    const Tensor x = sprinkled(random, uniform(random, {3, rows, width + 1}, dtype), 3.0 * width);
    const Tensor by_row = uniform(random, {3, rows, 1}, dtype), by_column = uniform(random, width, dtype);
    const Tensor y = clamp(slice(x, 2, 1), -2, 2) * sqrt(abs(by_row)) + by_column;
    for (const Axes& axes : {Axes{2}, Axes{1}, Axes{0}, Axes{0, 1}, Axes{0, 2}, Axes{1, 2}, Axes{0, 1, 2}}) {
      CAPTURE(axes);
      check_compiled_twins({sum(y, axes), mean(y * y, axes)});
      check_compiled_twins({max(y, axes), min(y, axes), y * 2});
    }
    const auto normalised = [](const Tensors& in) { return softmax(layer_norm(in[0]) * in[1]); };
    check_with_gradients(random, normalised, {uniform(random, {rows, width}), by_column}, dtype);
  }
}

TEST_CASE("values that outnumber the registers are spilled and come back") {
  std::mt19937 random(3);
  const Tensor x = uniform(random, 1001);
  Tensors held = {x};
  for (int i = 0; i < 70; ++i) held.push_back(held.back() * x + i);
  Tensor total = held.back();
  for (const Tensor& value : held) total = maximum(total, value) - value * total;
  check_compiled_twins({total});
}

}  // namespace
}  // namespace weft::test
