#include "sampling/forms.hpp"

namespace weft::test {
namespace {

TEST_CASE("Mode::spline passes through the pixels under any options, prepared or not") {
  std::mt19937 random(1);
  const Tensor image = uniform(random, {2, 6, 7, 3}), rest = zeros({1, 6, 7, 2}), flow = uniform(random, {1, 6, 7, 2});
  const Spline mismatched = spline_coefficients(image);
  in_every_form([&](Impl impl) {
    for (const Padding padding : all_paddings) {
      for (const bool align_corners : {false, true}) {
        CAPTURE(padding, align_corners);
        SampleOptions options = {Mode::spline, padding, 0, align_corners, Coords::pixel, Layout::channels_last, impl};
        const Spline matched = spline_coefficients(image, {padding, align_corners, options.layout, impl});
        for (const double fill : {0.0, 2.0}) {
          options.fill = fill;
          check_close(flow_sample(image, rest, options), image, 1e-5);
          const Tensor expected = evaluated(flow_sample(image, flow, options));
          check_close(flow_sample(matched, flow, options), expected);
          check_close(flow_sample(mismatched, flow, options), expected);
        }
      }
    }
  });
}

TEST_CASE("a prepared spline is computed once, and is never read as pixels") {
  std::mt19937 random(2);
  const Tensor image = uniform(random, {1, 1, 9, 8}), theta = evaluated(reshape(eye(2, 3), {1, 2, 3}));
  const Spline spline = spline_coefficients(image);
  eval({spline.coefficients()});
  const SampleOptions mirrored = {.mode = Mode::bspline, .padding = Padding::reflection, .align_corners = true};
  CHECK(cost_of({affine_sample(spline, theta, {9, 8}, mirrored)}).native_kernels == 1);
  check_close(affine_sample(spline, theta, {9, 8}, {.mode = Mode::bspline}), image, 1e-5);
  check_close(grid_sample(spline, affine_grid(theta, {9, 8})), image, 1e-5);
  check_error([&] { affine_sample(spline, theta, {9, 8}, {}); }, {"affine_sample", "Mode::spline"});
}

TEST_CASE("splat is the adjoint of Mode::spline") {
  std::mt19937 random(3);
  const Tensor image = track(uniform(random, {1, 2, 5, 6})), grid = uniform(random, {1, 9, 2});
  const Tensor values = uniform(random, {1, 2, 9});
  for (const Padding padding : all_paddings) {
    const SampleOptions options = {.mode = Mode::spline, .padding = padding, .align_corners = true};
    check_close(splat(values, grid, {5, 6}, options), vjp(grid_sample(image, grid, options), {image}, values)[0], 1e-5);
  }
}

TEST_CASE("resize with Mode::spline reads the sampler's spline, and can antialias") {
  std::mt19937 random(4);
  const Tensor image = uniform(random, {1, 2, 6, 40}), theta = reshape(eye(2, 3), {1, 2, 3});
  const Tensor stripes = expand(cast(remainder(arange(40), 2), DType::f32), {1, 1, 6, 40});
  in_every_form([&](Impl impl) {
    for (const Shape& size : {Shape{15, 17}, {6, 80}, {6, 40}}) {
      check_close(resize(image, size, {.mode = Mode::spline, .impl = impl}),
                  affine_sample(image, theta, size, {.mode = Mode::spline, .padding = Padding::border}), 1e-4);
    }
    const ResizeOptions smoothly = {.mode = Mode::spline, .antialias = true, .impl = impl};
    check_close(resize(stripes, {9, 8}, smoothly), full({1, 1, 9, 8}, 0.5), 0.1);
  });
}

}  // namespace
}  // namespace weft::test
