// gradcheck must catch a fault planted in the gradient of every op, and pass the op without it.
#include "support/primitives.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

using In = const Tensors&;

/// `f`, with the gradient for one input multiplied by `factors`.
Function with_fault(const Function& f, std::size_t input, const Tensor& factors) {
  return [=](Tensors x) {
    x[input] = detach(x[input]) + factors * (x[input] - detach(x[input]));
    return f(x);
  };
}

/// `f`, with a gradient that lacks the term of one of its results.
Function without_term(const Function& f, std::int64_t result) {
  return [=](In x) {
    const Tensor y = f(x);
    return where(equal(reshape(arange(y.numel()), y.shape()), result), detach(y), y);
  };
}

void check_mutants(const Function& f, const Tensors& inputs) {
  const GradcheckReport sound = gradcheck(f, inputs);
  INFO(sound);
  CHECK(sound.ok);
  Tensors tracked;
  for (const Tensor& input : inputs) tracked.push_back(track(input));
  const Tensor y = f(tracked);
  std::mt19937 random(0);
  const Tensor cotangent = track(uniform(random, y.shape(), DType::f64));
  const Tensors gradients = vjp(y, tracked, cotangent);
  Tensor size = zeros({}, DType::f64);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (max(abs(gradients[i])).item() == 0) continue;
    size += sum(square(gradients[i]));
    for (const double factor : {-1.0, 1.01, 0.0}) {
      INFO("input " << i << ", times " << factor);
      CHECK(!gradcheck(with_fault(f, i, full({}, factor, DType::f64)), inputs));
    }
  }
  REQUIRE(size.item() > 0);
  const double weightiest = argmax(flatten(abs(grad(size, {cotangent})[0])), 0).item();
  CHECK(!gradcheck(without_term(f, static_cast<std::int64_t>(weightiest)), inputs));
}

TEST_CASE("gradcheck catches a wrong sign, a factor of 1.01 and a missing term in every primitive") {
  std::mt19937 random(1);
  for (const PrimitiveCase& primitive : primitive_cases()) {
    const Tensors inputs = {uniform(random, {2, 3}, DType::f64, -2, 2), uniform(random, {2, 3}, DType::f64, -2, 2)};
    const Function f = [&](In x) { return primitive.apply(x[0], x[1]); };
    INFO(primitive.name);
    if (f(inputs).dtype() == DType::f64) check_mutants(f, inputs);
  }
}

TEST_CASE("gradcheck catches them in every other op") {
  struct Case {
    const char* name;
    Tensor (*f)(In);
    std::vector<Shape> shapes;
  };
  const Shape image = {1, 1, 3, 4}, flow = {1, 2, 3, 4}, theta = {1, 2, 3}, table = {2, 3};
  const std::vector<Case> cases = {
      {"views", [](In x) { return squeeze(unsqueeze(expand(select(x[0], 0, 1), {2, 3}), 0), 0); }, {table}},
      {"flip", [](In x) { return flip(x[0], 1); }, {table}},
      {"stack", [](In x) { return stack(x); }, {table, table}},
      {"diff", [](In x) { return diff(x[0]); }, {table}},
      {"pad", [](In x) { return pad(x[0], 2, 1, Padding::reflection); }, {table}},
      {"index_select", [](In x) { return index_select(x[0], 1, tensor({2, 2, 0}, 3, DType::i64)); }, {table}},
      {"mask_fill", [](In x) { return mask_fill(x[0], arange(3) > 1, 2); }, {table}},
      {"mean", [](In x) { return mean(x[0], 1); }, {table}},
      {"softmax", [](In x) { return softmax(x[0]); }, {table}},
      {"log_softmax", [](In x) { return log_softmax(x[0]); }, {table}},
      {"layer_norm", [](In x) { return layer_norm(x[0]); }, {table}},
      {"dropout", [](In x) { return manual_seed(1), dropout(x[0], 0.25); }, {table}},
      {"mse_loss", [](In x) { return mse_loss(x[0], x[1]); }, {table, table}},
      {"l1_loss", [](In x) { return l1_loss(x[0], x[1]); }, {table, table}},
      {"cross_entropy", [](In x) { return cross_entropy(x[0], arange(2)); }, {table}},
      {"soft cross_entropy", [](In x) { return cross_entropy(x[0], x[1]); }, {table, table}},
      {"masked_mean", [](In x) { return masked_mean(x[0], arange(3) > 0); }, {table}},
      {"local_ncc", [](In x) { return local_ncc(x[0], x[1], 3); }, {image, image}},
      {"ssim", [](In x) { return ssim(x[0], x[1], 3); }, {image, image}},
      {"smoothness", [](In x) { return smoothness(x[0]); }, {flow}},
      {"integrate_velocity", [](In x) { return integrate_velocity(x[0], 2); }, {flow}},
      {"jacobian_determinant", [](In x) { return jacobian_determinant(x[0]); }, {flow}},
      {"conv", [](In x) { return conv(x[0], x[1]); }, {image, {2, 1, 2, 2}}},
      {"max_pool", [](In x) { return max_pool(x[0], 2); }, {image}},
      {"avg_pool", [](In x) { return avg_pool(x[0], 2); }, {image}},
      {"box_filter", [](In x) { return box_filter(x[0], 3); }, {image}},
      {"gaussian_blur", [](In x) { return gaussian_blur(x[0], 0.6); }, {image}},
      {"extract_patches", [](In x) { return extract_patches(x[0], 2); }, {image}},
      {"fold", [](In x) { return fold(x[0], {3, 3}, 2); }, {{1, 4, 2, 2}}},
      {"resize", [](In x) { return resize(x[0], {4, 3}, {.mode = Mode::cubic}); }, {image}},
      {"resize_flow", [](In x) { return resize_flow(x[0], {2, 3}); }, {flow}},
      {"grid_sample", [](In x) { return grid_sample(x[0], x[1]); }, {image, {1, 2, 2, 2}}},
      {"flow_sample", [](In x) { return flow_sample(x[0], x[1], {.mode = Mode::cubic}); }, {image, flow}},
      {"affine_sample", [](In x) { return affine_sample(x[0], x[1], {2, 3}); }, {image, theta}},
      {"affine_grid", [](In x) { return affine_grid(x[0], {2, 3}); }, {theta}},
  };
  std::mt19937 random(2);
  for (const Case& op : cases) {
    INFO(op.name);
    Tensors inputs;
    for (const Shape& shape : op.shapes) inputs.push_back(uniform(random, shape, DType::f64));
    check_mutants(op.f, inputs);
  }
}

TEST_CASE("gradcheck catches them at any scale") {
  const Tensor x = tensor({0.3, -0.7, 1.1}, 3, DType::f64);
  for (const double scale : {1e-100, 1e-12, 1e-7, 1e7, 1e100}) {
    INFO(scale);
    check_mutants([&](In v) { return scale * sin(v[0]); }, {x});
    if (scale > 1e-50) check_mutants([&](In v) { return sin(v[0] / scale); }, {x * scale});
  }
  check_mutants([](In v) { return sum(sin(v[0])) + 1e6; }, {x});
}

TEST_CASE("gradcheck catches them where every element is at a kink") {
  std::mt19937 random(3);
  const Tensor image = uniform(random, {1, 1, 3, 3}, DType::f64);
  const std::vector<std::pair<Function, Tensor>> cases = {
      {[](In v) { return abs(v[0]); }, zeros(3)},
      {[](In v) { return relu(v[0]) - 2 * abs(flip(v[0], 0)); }, zeros(3)},
      {[](In v) { return max(v[0]); }, ones(3)},
      {[](In v) { return sqrt(v[0]); }, zeros(2)},
      {[&](In v) { return flow_sample(image, v[0]); }, zeros({1, 2, 3, 3})},
      {[&](In v) { return affine_sample(image, v[0], {3, 3}); }, unsqueeze(eye(2, 3), 0)},
  };
  for (const auto& [f, x] : cases) {
    const GradcheckReport sound = gradcheck(f, {x});
    INFO(sound);
    CHECK(sound.ok);
    CHECK(sound.checked_nearby == x.numel());
    for (const double factor : {-1.0, 1.01, 0.0, 100.0}) CHECK(!gradcheck(with_fault(f, 0, full({}, factor)), {x}));
  }
}

TEST_CASE("gradcheck passes no wrong gradient of a function that rounds through f32") {
  const Function rounded = [](In v) { return cast(exp(cast(v[0], DType::f32)), DType::f64); };
  std::mt19937 random(4);
  for (int round = 0; round < 20; ++round) {
    const Tensor x = uniform(random, 3, DType::f64);
    CHECK(gradcheck(rounded, {x}));
    for (const double factor : {-100.0, 1.01, 0.0}) CHECK(!gradcheck(with_fault(rounded, 0, full({}, factor)), {x}));
  }
}

}  // namespace
}  // namespace weft::test
