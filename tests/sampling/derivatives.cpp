// Derivatives beyond the first, and inputs that depend on each other.
#include "sampling/forms.hpp"

using namespace weft;
using namespace weft::test;

namespace {

void check_gradients(const Function& f, const Tensors& inputs, int order = 2) {
  const GradcheckReport report = gradcheck(f, inputs, {.order = order});
  INFO(report);
  CHECK(report.ok);
  CHECK(report.checked > 0);
}

}  // namespace

TEST_CASE("gradcheck at the identity transform counts kinks") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  std::mt19937 random(1);
  const GradcheckReport report =
      gradcheck([&](const Tensors& x) { return affine_sample(x[0], x[1], {4, 4}, {.impl = impl}); },
                {uniform(random, {1, 1, 4, 4}), unsqueeze(eye(2, 3), 0)});
  INFO(report);
  CHECK(report.ok);
  CHECK(report.kinks > 0);
}

TEST_CASE("positions that come from the image") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  std::mt19937 random(2);
  const Tensor u = uniform(random, {1, 2, 3, 4});
  check_gradients([&](const Tensors& x) { return flow_sample(x[0], x[0], {.padding = Padding::border, .impl = impl}); },
                  {u});
  check_gradients(
      [&](const Tensors& x) { return grid_sample(x[0], tanh(permute(x[0], {0, 2, 3, 1})), {.impl = impl}); }, {u});
}

TEST_CASE("an expanded grid is read as its dense copy") {
  std::mt19937 random(3);
  const Tensor image = uniform(random, {2, 3, 5, 6}), view = expand(uniform(random, {1, 4, 1, 2}), {2, 4, 7, 2});
  const Tensor dense = from_data(Tensor(view + 0).to_vector<float>(), view.shape());
  in_every_form([&](Impl impl) {
    const auto sample = grid_sampler({.impl = impl});
    const Tensors actual = with_gradients(sample, image, view), expected = with_gradients(sample, image, dense);
    for (int i = 0; i < 3; ++i) check_close(actual[i], expected[i], 1e-6);
  });
}

TEST_CASE("third derivatives") {
  const Impl impl = GENERATE(Impl::fused, Impl::composed);
  std::mt19937 random(4);
  const Function theta_gradient = [&](const Tensors& x) {
    const Tensor theta = x[1].is_tracked() ? x[1] : track(x[1]);
    const SampleOptions options{.mode = Mode::cubic, .padding = Padding::reflection, .impl = impl};
    return grad(sum(square(affine_sample(x[0], theta, {3}, options))), {theta})[0];
  };
  check_gradients(theta_gradient, {uniform(random, {1, 1, 5}), tensor({0.9, 0.13, 0.1, 1.1}, {1, 2, 2})});
}

TEST_CASE("jvp matches a finite difference") {
  std::mt19937 random(5);
  const auto draw = [&](const Shape& shape) { return uniform(random, shape, DType::f64); };
  const Tensors inputs = {draw({1, 2, 4, 5}), draw({2, 2, 3}), draw({2, 2, 4, 5})};
  const Tensors tangents = {draw({1, 2, 4, 5}), draw({2, 2, 3}), draw({2, 2, 4, 5})};
  in_every_form([&](Impl impl) {
    for (const Mode mode : {Mode::linear, Mode::cubic, Mode::bspline}) {
      const SampleOptions options{.mode = mode, .impl = impl};
      const Function f = [&](const Tensors& x) {
        return grid_sample(flow_sample(x[0], x[2], options), affine_grid(x[1], {3, 3}, {.impl = impl}), options) +
               affine_sample(x[0], x[1], {3, 3}, options);
      };
      const auto moved = [&](double step) {
        return f({inputs[0] + step * tangents[0], inputs[1] + step * tangents[1], inputs[2] + step * tangents[2]});
      };
      check_close(jvp(f, inputs, tangents), (moved(1e-6) - moved(-1e-6)) / 2e-6, 1e-7);
    }
  });
}
