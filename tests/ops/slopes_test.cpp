// Derivatives at the ends of a function's range, in both directions.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("GELU's slope is 0 and 1 at the infinities") {
  for (Tensor (*op)(const Tensor&) : {gelu, gelu_tanh}) {
    const Tensor x = track(tensor({-INFINITY, -1e30, 0, 1e30, INFINITY}, 5));
    check_values(vjp(op(x), {x}, ones(5))[0], {0, 0, 0.5, 1, 1});
    check_values(jvp([&](const Tensors& in) { return op(in[0]); }, {x}, {ones(5)}), {0, 0, 0.5, 1, 1});
  }
}

TEST_CASE("a tangent through log_softmax keeps a confident prediction's digits, and ignores a masked class") {
  const auto first_of = [](const Tensor& logits) { return select(log_softmax(logits), 0, 0); };
  const auto confident = [&](const Tensors& in) { return first_of(in[0]); };
  CHECK(jvp(confident, {tensor({20, 0, 1}, 3)}, {tensor({1, 0, 0}, 3)}).item() == Approx(7.664e-9).epsilon(1e-3));
  const auto tempered = [&](const Tensors& in) { return first_of(tensor({1, -INFINITY, 2}, 3) * in[0]); };
  CHECK(jvp(tempered, {full({}, 2)}, {ones({})}).item() == Approx(-0.8808).epsilon(1e-4));
}

}  // namespace
}  // namespace weft::test
