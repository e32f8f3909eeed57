#include <algorithm>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor product(const Tensors& x) { return x[0] * x[0] * x[1]; }

void product_kernel(const ForwardArguments& arguments) {
  const TensorView<const double> a = arguments.input<double>(0), b = arguments.input<double>(1);
  for (std::int64_t i = 0; i < a.numel(); ++i) arguments.output<double>()[i] = a[i] * a[i] * b[i];
}

Tensors product_backward(const Tensors& x, const Tensor& cotangent) {
  return {2 * cotangent * x[0] * x[1], cotangent * x[0] * x[0]};
}

Tensor pair(double first, double second) { return tensor({first, second}, 2, DType::f64); }

TEST_CASE("a custom op runs its kernel unless it is composed") {
  const CustomOp op({.name = "product", .composed = product, .forward_kernel = product_kernel});
  const Tensors inputs = {pair(1, 2) + 1, pair(5, 7)};
  for (const Impl impl : {Impl::automatic, Impl::fused, Impl::composed}) {
    const Tensor result = op(inputs, impl);
    CHECK(cost_of({result}).native_kernels == (impl == Impl::composed ? 0 : 1));
    check_values(result, {20, 63});
  }
  CHECK(explain({op(inputs)}).find("product") != std::string::npos);
  const BackendScope use(Backend::reference);
  check_values(op(inputs), {20, 63});
  check_error([&] { eval({op(inputs, Impl::fused)}); }, {"product", "reference"});
}

TEST_CASE("a custom op has every derivative, derived or its own") {
  const CustomOp op({.name = "product",
                     .composed = product,
                     .backward = GENERATE(true, false) ? product_backward : nullptr,
                     .forward_kernel = GENERATE(true, false) ? product_kernel : nullptr});
  CHECK_THAT([&](const Tensors& x) { return op(x); }, passes_gradcheck({pair(1, 2), pair(5, 7)}, {.order = 2}));
  CHECK_THAT([&](const Tensors& x) { return op({x[0], x[0]}); }, passes_gradcheck({pair(1, 2)}, {.order = 2}));
}

TEST_CASE("a custom op's own backward is used and checked") {
  const Tensor x = track(pair(1, 2));
  const auto slope = [&](const Tensors& given, Impl impl) {
    const CustomOp op({"product", product, [&](const Tensors&, const Tensor&) { return given; }});
    return grad(sum(op({x, x}, impl)), {x})[0];
  };
  check_values(slope({pair(8, 9), Tensor()}, Impl::automatic), {8, 9});
  check_values(slope({pair(8, 9), Tensor()}, Impl::composed), {3, 12});
  check_error([&] { return slope({x}, Impl::automatic); }, {"product", "2", "1"});
  check_error([&] { return slope({x, ones(3)}, Impl::automatic); }, {"product", "[2]", "[3]"});
  check_error([&] { return slope({x, x}, Impl::fused); }, {"product", "kernel"});
}

TEST_CASE("a custom op is traced at every call, and keeps nothing that it captured") {
  const std::int64_t live = stats().live_bytes;
  for (const double scale : {2.0, 3.0}) {
    Tensor factor = pair(scale, scale);
    const auto composed = [&](const Tensors& x) { return x[0] * factor; };
    const auto kernel = [factor](const ForwardArguments& arguments) {
      const Tensor scaled = arguments.inputs()[0] * factor;
      std::ranges::copy(scaled.data<double>(), arguments.output<double>().begin());
    };
    const CustomOp op({.name = "scale", .composed = composed, .forward_kernel = kernel});
    const Tensor x = track(pair(1, 2));
    check_values(op({x}), {scale, 2 * scale});
    check_values(grad(sum(op({x})), {x})[0], {scale, scale});
    factor = track(factor);
    check_values(grad(sum(CustomOp({"scale", composed})({x})), {factor})[0], {1, 2});
    check_error([&] { return op({x}); }, {"scale", "tracked"});
  }
  CHECK(stats().live_bytes == live);
}

TEST_CASE("an exception from a kernel leaves the tensor usable") {
  bool fails = true;
  const CustomOp op({.name = "product", .composed = product, .forward_kernel = [&](const ForwardArguments& arguments) {
                       if (fails) throw std::logic_error("not yet");
                       product_kernel(arguments);
                     }});
  const Tensor result = op({pair(1, 2), pair(5, 7)}) + 1;
  CHECK_THROWS_AS(eval({result}), std::logic_error);
  fails = false;
  check_values(result, {6, 29});
}

}  // namespace
}  // namespace weft::test
