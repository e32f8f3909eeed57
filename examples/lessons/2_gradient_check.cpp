// Lesson 2. Checks the gradients of a function against finite differences.
// Put your own function in place of `warp`.
#include <iostream>

#include <weft/weft.hpp>

using namespace weft;

int main() {
  manual_seed(0);
  const Tensor image = rand({1, 2, 5, 6});
  const Tensor theta = tensor({0.9, 0.2, 0.1, -0.2, 1.1, 0.03}, {1, 2, 3});
  const Function warp = [](const Tensors& in) { return affine_sample(in[0], in[1], {5, 6}); };

  // Order 2 checks the gradients, and their gradients too.
  const GradcheckReport general = gradcheck(warp, {image, theta}, {.order = 2});
  std::cout << "a general warp:  " << general << '\n';

  // The identity puts every sample on a pixel's centre, where linear sampling has no derivative.
  const GradcheckReport identity = gradcheck(warp, {image, unsqueeze(eye(2, 3), 0)});
  std::cout << "the identity:    " << identity << '\n';

  // This detach hides half of the gradient, and the report says where that shows.
  const GradcheckReport mistake = gradcheck([](const Tensors& in) { return in[0] * detach(in[0]); }, {image});
  std::cout << "a planted fault: " << mistake << '\n';

  return general && identity && !mistake ? 0 : 1;
}
