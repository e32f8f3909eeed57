// Fits a Gaussian process to noisy samples of a curve, by its marginal likelihood. Writes gaussian_process.png.
#include <iostream>

#include <weft/weft.hpp>

#include "support/plot.hpp"
#include "support/run_main.hpp"

using namespace weft;

namespace {

/// `scales` holds the length, the signal's size and the noise's.
Tensor covariance(const Tensor& a, const Tensor& b, const Tensor& scales) {
  return square(scales[1]) * exp(-0.5 * square((a[{Slice(), new_axis}] - b) / scales[0]));
}

Tensor factor_at(const Tensor& x, const Tensor& scales) {
  return cholesky(covariance(x, x, scales) + square(scales[2]) * eye(x.numel(), x.numel(), x.dtype()));
}

void draw(const Tensor& x, const Tensor& y, const Tensor& scales) {
  const Tensor lower = factor_at(x, scales), line = linspace(-5, 5, 1200, DType::f64);
  const Tensor weights = solve_triangular(lower, covariance(x, line, scales), false);
  const Tensor middle = matmul(solve_triangular(lower, y, false), weights);
  const Tensor spread = sqrt(square(scales[1]) - sum(square(weights), 0));
  const auto in_pixels = [](const Tensor& across, const Tensor& up) {
    return stack({320 + 64 * across, 160 - 60 * up}, 1);
  };
  Tensor picture = example::with_dots(ones({1, 3, 320, 640}), in_pixels(x, y), 1.5, full(3, 0.4));
  for (const int side : {-2, 2})
    picture = example::with_dots(picture, in_pixels(line, middle + side * spread), 0.5, tensor({0.5, 0.7, 0.9}, 3));
  io::save_image("gaussian_process.png",
                 example::with_dots(picture, in_pixels(line, middle), 1, tensor({0.1, 0.3, 0.7}, 3)));
}

}  // namespace

int main() {
  return example::run_main("gaussian_process", [] {
    manual_seed(0);
    const Tensor x = 7 * rand(500, DType::f64) - 3.5, y = sin(2 * x) + 0.2 * x + 0.2 * randn_like(x);
    eval(x, y);

    const Parameter log_scales(zeros(3, DType::f64));
    Adam adam({log_scales}, {.learning_rate = 0.1});
    for (int step = 0; step < 100; ++step) {
      const Tensor lower = factor_at(x, exp(log_scales));
      adam.step(0.5 * sum(square(solve_triangular(lower, y, false))) + sum(log(diagonal(lower))));
    }
    const Tensor scales = exp(log_scales.value());
    std::cout << "length " << scales[0] << ", signal " << scales[1] << ", noise " << scales[2] << " (truly 0.2)\n";
    draw(x, y, scales);
    return 0;
  });
}
