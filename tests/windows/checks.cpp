#include "checks.hpp"

#include <array>
#include <cmath>
#include <vector>

namespace weft::test {
namespace {

bool is_floating(const Tensor& x) { return x.dtype() >= DType::f32; }
double tolerance_for(const Tensor& x) { return x.dtype() == DType::f64 ? 1e-12 : x.dtype() == DType::f32 ? 2e-5 : 0; }

void check_all_close(const Tensors& actual, const Tensors& expected) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO((i == 0 ? "the result" : "a gradient"));
    // Among a few sums of terms from -1 to 1, all may cancel.
    check_close(actual[i], expected[i], tolerance_for(expected[i]), expected[i].numel() < 8 ? 1 : 0);
  }
}

Tensor draw_cotangent(std::mt19937& random, const Tensor& result) {
  return uniform(random, result.shape(), result.dtype());
}

}  // namespace

Tensors result_and_gradients(const Function& op, const Tensors& inputs, const Tensor& cotangent) {
  Tensors arguments;
  Tensors tracked;
  for (const Tensor& input : inputs) {
    arguments.push_back(is_floating(input) ? track(input) : input);
    if (is_floating(input)) tracked.push_back(arguments.back());
  }
  Tensors outputs = {op(arguments)};
  if (!tracked.empty()) {
    for (const Tensor& gradient : vjp(outputs[0], tracked, cotangent)) outputs.push_back(gradient);
  }
  eval(outputs);
  return outputs;
}

void check_agreement(std::mt19937& random, const Function& first, const Function& second, const Tensors& inputs) {
  const Tensor cotangent = draw_cotangent(random, first(inputs));
  check_all_close(result_and_gradients(first, inputs, cotangent), result_and_gradients(second, inputs, cotangent));
}

void check_forms_agree(std::mt19937& random, const OpWithImpl& op, const Tensors& inputs) {
  check_agreement(
      random, [&](const Tensors& x) { return op(x, Impl::fused); },
      [&](const Tensors& x) { return op(x, Impl::composed); }, inputs);
}

void check_adjoint(std::mt19937& random, const Function& op, const Tensors& inputs) {
  if (!is_floating(inputs[0])) return;
  const Tensor cotangent = draw_cotangent(random, op(inputs));
  const Tensors outputs = result_and_gradients(op, inputs, cotangent);
  const Tensor terms = cast(outputs[0], DType::f64) * cotangent;
  const double transposed = sum(cast(outputs[1], DType::f64) * inputs[0]).item();
  const double scale = 1 + std::sqrt(sum(square(terms)).item());
  CHECK(std::abs(sum(terms).item() - transposed) <= scale * tolerance_for(inputs[0]));
}

void check_against_reference(std::mt19937& random, const Function& op, const Tensors& inputs) {
  const Tensor cotangent = draw_cotangent(random, op(inputs));
  const Tensors actual = result_and_gradients(op, inputs, cotangent);
  const BackendScope scope(Backend::reference);
  check_all_close(actual, result_and_gradients(op, inputs, cotangent));
}

Shape draw_size(std::mt19937& random, int rank, std::int64_t most) {
  constexpr std::array sizes = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 67, 97, 129, 300};
  while (true) {
    std::vector<std::int64_t> size(rank);
    std::int64_t product = 1;
    for (std::int64_t& entry : size) product *= entry = sizes[between(random, 0, sizes.size() - 1)];
    if (product <= most) return size;
  }
}

Tensor draw_tensor(std::mt19937& random, const Shape& shape, DType dtype) {
  const auto values = [&](const Shape& stored) {
    return dtype >= DType::f32 ? uniform(random, stored, dtype) : uniform(random, stored, dtype, 0, 250);
  };
  std::vector<std::int64_t> stored(shape.begin(), shape.end());
  switch (between(random, 0, 5)) {
    case 0: std::swap(stored[1], stored.back()); return transpose(values(stored), 1, -1);
    case 1: stored.back() *= 2; return slice(values(stored), -1, 1, to_end, 2);
    case 2: stored[0] = 1; return expand(values(stored), shape);
    default: return values(shape);
  }
}

}  // namespace weft::test
