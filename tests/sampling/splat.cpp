// Forward warping, and which samples fall inside.
#include "sampling/forms.hpp"

namespace weft::test {
namespace {

TEST_CASE("splat is the adjoint of grid_sample, and flow_splat of flow_sample") {
  std::mt19937 random(1);
  const auto noise = [&](const Shape& shape) { return uniform(random, shape, DType::f64, -1.5, 1.5); };
  for (const Shape& size : {Shape{7}, Shape{5, 6}, Shape{3, 4, 5}}) {
    const auto shaped = [&](std::int64_t channels) {
      std::vector<std::int64_t> shape = {2, channels};
      shape.insert(shape.end(), size.begin(), size.end());
      return noise(shape);
    };
    const Tensor image = shaped(3), other = shaped(3), flow = shaped(std::ssize(size));
    const Tensor grid = noise({2, 9, std::ssize(size)}), values = noise({2, 3, 9});
    in_every_form([&](Impl impl) {
      for (const Mode mode : all_modes) {
        for (const Padding padding : all_paddings) {
          CAPTURE(size, mode, padding);
          const SampleOptions options = {.mode = mode, .padding = padding, .impl = impl};
          check_close(sum(splat(values, grid, size, options) * image), sum(values * grid_sample(image, grid, options)),
                      1e-12, 1);
          check_close(sum(flow_splat(other, flow, options) * image), sum(other * flow_sample(image, flow, options)),
                      1e-12, 1);
        }
      }
    });
  }
}

TEST_CASE("flow_splat moves each pixel forward, adds those that meet and loses those that leave") {
  check_values(flow_splat(tensor({1, 2, 4, 8}, {1, 1, 4}), tensor({1, 0, 0.25, 5}, {1, 1, 4})), {0, 3, 3, 1});
  check_error([] { splat(zeros({1, 1, 4}), zeros({1, 5, 2}), {3, 3}); }, {"splat", "[1, 1, 4]"});
  check_error([] { flow_splat(zeros({1, 1, 4}), zeros({1, 1, 5})); }, {"flow_splat"});
}

TEST_CASE("one set of values or of points serves a whole batch of splats, also under vmap") {
  std::mt19937 random(3);
  const Tensor values = uniform(random, {3, 2, 40}), grid = uniform(random, {3, 40, 2});
  const Tensor one_values = slice(values, 0, 0, 1), one_grid = slice(grid, 0, 0, 1);
  in_every_form([&](Impl impl) {
    const Function spread = [=](const Tensors& x) { return splat(x[0], x[1], {4, 5}, {.impl = impl}); };
    const Tensor of_shared_values = spread({repeat(one_values, {3, 1, 1}), grid});
    check_close(spread({one_values, grid}), of_shared_values, 1e-6);
    check_close(squeeze(vmap(spread, {std::nullopt, 0})({one_values, unsqueeze(grid, 1)}), 1), of_shared_values, 1e-6);
    check_close(spread({values, one_grid}), spread({values, repeat(one_grid, {3, 1, 1})}), 1e-6);
  });
}

TEST_CASE("a point that is NaN or outside splats nothing, whatever its value, and gets no gradient") {
  const Tensor values = track(tensor({not_a_number, not_a_number, 4}, {1, 1, 3}));
  const Tensor points = track(tensor({not_a_number, 9, 0.25}, {1, 3, 1}));
  in_every_form([&](Impl impl) {
    const Tensor image = splat(values, points, {2}, {.coords = Coords::pixel, .impl = impl});
    check_values(image, {3, 1});
    const Tensors gradients = vjp(image, {values, points}, tensor({1, 3}, {1, 1, 2}));
    check_values(gradients[0], {0, 0, 1.5});
    check_values(gradients[1], {0, 0, 8});
  });
}

TEST_CASE("splat has first and second derivatives") {
  std::mt19937 random(2);
  const Tensors inputs = {uniform(random, {2, 2, 5}, DType::f64), uniform(random, {1, 5, 2}, DType::f64)};
  for (const Mode mode : {Mode::linear, Mode::bspline}) {
    const Function spread = [=](const Tensors& x) { return splat(x[0], x[1], {4, 3}, {.mode = mode}); };
    CHECK_THAT(spread, passes_gradcheck(inputs, {.order = 2}));
  }
}

TEST_CASE("the masks end at the image's edge, and leave out NaN") {
  const Tensor points = tensor({-0.6, -0.5, 0, 3, 3.5, 3.6, not_a_number}, {1, 7, 1});
  check_values(inside_mask(points, {4}, {.coords = Coords::pixel}), {0, 1, 1, 1, 1, 0, 0});
  check_values(inside_mask(points, {4}, {.align_corners = true, .coords = Coords::pixel}), {0, 0, 1, 1, 0, 0, 0});
  check_values(inside_mask(tensor({1, -1, 0, 1.01}, {1, 2, 2}), {4, 9}), {1, 0});
  const Tensor mask = flow_inside_mask(tensor({-1, 1, 1, 0, 0, 0, 0, 0, 0, 1, -1, -2}, {1, 2, 2, 3}), {2, 3});
  CHECK(mask.shape() == Shape{1, 1, 2, 3});
  check_values(mask, {0, 1, 0, 0, 1, 0});
}

TEST_CASE("a horizon through the picture gives the fill value and finite gradients") {
  // The last row is 0 in column 2, where y's numerator is 0 in the first row too; x's is 0 in the whole column.
  const Tensor theta = tensor({1, 0, -2, 0, 1, 0, -0.5, 0, 1}, {1, 3, 3});
  in_every_form([&](Impl impl) {
    for (const Mode mode : all_modes) {
      const SampleOptions options = {.mode = mode, .fill = 7, .coords = Coords::pixel, .impl = impl};
      const Tensors all = with_gradients(
          [&](const Tensor& image, const Tensor& matrix) { return affine_sample(image, matrix, {4, 5}, options); },
          ones({1, 1, 4, 5}), theta);
      check_values(select(all[0], 3, 2), {7, 7, 7, 7}, 1e-6);
      for (const Tensor& each : all) CHECK(all_true(is_finite(each)));
    }
  });
}

}  // namespace
}  // namespace weft::test
