// Lesson 4. An op of your own: first composed from weft's ops, then with a kernel beside it.
// It looks values from 0 to 1 up in a table and interpolates, as a tone curve does.
#include <algorithm>
#include <iostream>

#include <weft/weft.hpp>

using namespace weft;

namespace {

// The composition is the op's meaning, and gives its derivatives of every order.
Tensor composed(const Tensors& inputs) {
  const Tensor &values = inputs[0], &table = inputs[1];
  const std::int64_t cells = table.size(0) - 1;
  const Tensor position = clamp(flatten(values), 0, 1) * cells;
  const Tensor cell = minimum(floor(position), cells - 1);
  const Tensor index = cast(cell, DType::i32);
  const Tensor left = gather(table, 0, index), right = gather(table, 0, index + 1);
  return reshape(left + (position - cell) * (right - left), values.shape());
}

void kernel(const ForwardArguments& arguments) {
  const TensorView<const float> table = arguments.input<float>(1);
  const int cells = static_cast<int>(table.numel()) - 1;
  float* result = arguments.output<float>().data();
  for (const float value : arguments.input<float>(0)) {
    const float position = std::clamp(value, 0.0F, 1.0F) * cells;
    const int cell = position >= 1 ? std::min(static_cast<int>(position), cells - 1) : 0;  // NaN is never cast.
    *result++ = table[cell] + (position - cell) * (table[cell + 1] - table[cell]);
  }
}

}  // namespace

int main() {
  manual_seed(0);
  const Tensor table = sqrt(linspace(0, 1, 16));

  const CustomOp draft({.name = "tone_curve", .composed = composed});
  const GradcheckReport draft_report = gradcheck([&](const Tensors& in) { return draft(in); }, {rand({4, 5}), table});
  std::cout << "composed:      " << draft_report << '\n';

  // gradcheck works in f64. It checks the composition there, and then the kernel against that in f32.
  const CustomOp tone_curve(
      {.name = "tone_curve", .composed = composed, .forward_kernel = kernel, .dtypes = {DType::f32}});
  const auto form = [&](Impl impl) -> Function {
    return [&, impl](const Tensors& in) { return tone_curve(in, impl); };
  };
  const GradcheckReport report = gradcheck(form(Impl::fused), {rand({4, 5}), table}, {.order = 2});
  std::cout << "with a kernel: " << report << "\n\n";

  const Comparison comparison = compare(form(Impl::composed), form(Impl::fused), {rand({1, 3, 256, 256}), table});
  std::cout << "composed (first) against the kernel (second):\n" << comparison << '\n';
  return draft_report && report && comparison ? 0 : 1;
}
