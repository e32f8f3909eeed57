// Lesson 3, continued. Read 3_composite_sampler.hpp first: this puts that sampler to the test.
#include "3_composite_sampler.hpp"

#include <algorithm>
#include <iostream>
#include <utility>

using namespace weft;

namespace {

Function composite(Padding padding, bool align_corners = false) {
  return [=](const Tensors& in) { return lesson::bilinear_sample(in[0], in[1], padding, align_corners); };
}

Function fused(Padding padding, bool align_corners = false) {
  return [=](const Tensors& in) {
    return grid_sample(in[0], in[1], {.padding = padding, .align_corners = align_corners, .impl = Impl::fused});
  };
}

/// The largest, in the result and in both gradients.
double difference(Padding padding, bool align_corners, const Tensors& inputs) {
  const Comparison comparison =
      compare(composite(padding, align_corners), fused(padding, align_corners), inputs, {.repeats = 1});
  double largest = 0;
  for (const Comparison::Result& result : comparison.results)
    largest = std::max(largest, result.closeness.largest_error);
  return largest;
}

}  // namespace

int main() {
  manual_seed(0);
  // From -2 to 2, so that most samples meet the padding.
  const Tensors small = {rand({2, 2, 4, 5}, DType::f64), 4 * rand({2, 3, 4, 2}, DType::f64) - 2};
  // The identity puts every sample on a pixel's centre, where the two must also pick the same slope.
  const Tensor identity = affine_grid(expand(eye(2, 3, DType::f64), {2, 2, 3}), {4, 5}, {.align_corners = true});
  bool is_right = true;
  for (const auto& [name, padding] : {std::pair("zeros", Padding::zeros), std::pair("border", Padding::border),
                                      std::pair("reflection", Padding::reflection)}) {
    // Finite differences judge the derived gradients, and the hand-written kernel judges the values as well.
    const GradcheckReport report = gradcheck(composite(padding), small);
    const double largest = std::max(difference(padding, false, small), difference(padding, true, {small[0], identity}));
    std::cout << name << "\n  " << report << "\n  largest difference from the fused kernel: " << largest << '\n';
    is_right = is_right && report && largest < 1e-12;
  }

  // What all those ops cost. The planner joins them into a loop nest or two, each of which a plan calls a "program".
  const Tensor image = rand({1, 3, 256, 256}),
               grid = affine_grid(tensor({0.9, 0.2, 0, -0.2, 0.9, 0}, {1, 2, 3}), {256, 256});
  eval({image, grid});
  std::cout << "\nthe composite (first) against the fused kernel (second):\n"
            << compare(composite(Padding::zeros), fused(Padding::zeros), {image, grid});

  const Tensors inputs = {track(image), track(grid)};
  const Tensor warped = composite(Padding::zeros)(inputs);
  std::cout << "\nits plan:\n" << explain({warped});
  std::cout << "\nthe plan of both gradients:\n" << explain(grad(sum(square(warped)), inputs));
  return is_right ? 0 : 1;
}
