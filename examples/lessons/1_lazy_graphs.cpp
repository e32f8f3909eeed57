// Lesson 1. Ops build a graph, and nothing runs until a result is read. Gradients are more graph.
#include <iostream>

#include <weft/weft.hpp>

using namespace weft;

int main() {
  const Tensor x = track(tensor({1, 2, 3, 4, 5, 6}, {2, 3}));
  const Tensor loss = sum(square(x - 2));
  const Tensor slope = grad(loss, {x})[0];
  std::cout << "kernels run so far: " << stats().kernels << "\n\n";

  // Tensors that are evaluated together share work: here one pass over x gives both.
  std::cout << explain({loss, slope}) << '\n';
  eval({loss, slope});
  std::cout << "loss " << loss << ", with slope\n" << slope << "\nkernels run: " << stats().kernels << '\n';
  return loss.item() == 31 ? 0 : 1;
}
