#include <cmath>
#include <numbers>

#include "sampling/forms.hpp"

namespace weft::test {
namespace {

/// Its rings reach the highest frequency that pixels can hold at the edge.
Tensor zone_plate(std::int64_t size) {
  const double radius = static_cast<double>(size) / 2;
  const Tensor x = arange(size, DType::f64) - (radius - 0.5), squared = square(x) + square(unsqueeze(x, 1));
  return evaluated(
      reshape(cast(0.5 + 0.5 * cos(std::numbers::pi * squared / (2 * radius)), DType::f32), {1, 1, size, size}));
}

Tensor turned_by(double angle, double across, double down) {
  const double c = std::cos(angle), s = std::sin(angle);
  return tensor({across * c, -down * s, 0, across * s, down * c, 0}, {1, 2, 3});
}

TEST_CASE("antialias has at most a quarter of the error on a turned and shrunk zone plate") {
  constexpr std::int64_t size = 512, out = 40, supersamples = 16;
  const Tensor plate = zone_plate(size);
  for (const auto& [across, down] : {std::pair{2.0, 2.0}, {3, 3}, {4, 4}, {5.5, 5.5}, {8, 8}, {8, 2}}) {
    CAPTURE(across, down);
    const auto side = std::llround(0.7 * size / across);
    const double unit = static_cast<double>(side) / size;
    const Tensor theta = turned_by(0.5, across * unit, down * unit);
    const Tensor truth =
        avg_pool(affine_sample(plate, theta, {supersamples * side, supersamples * side}), supersamples);
    const auto error = [&](bool antialias) {
      return std::sqrt(mse_loss(affine_sample(plate, theta, {side, side}, {.antialias = antialias}), truth).item());
    };
    CHECK(error(true) < error(false) / 4);
  }
  const Tensor theta = turned_by(0.5, 0.5, 0.3);
  const Tensor expected = evaluated(affine_sample(plate, theta, {out, out}, {.antialias = true}));
  in_every_form([&](Impl impl) {
    check_close(grid_sample(plate, affine_grid(theta, {out, out}), {.impl = impl, .antialias = true}), expected, 2e-4);
  });
}

TEST_CASE("antialias changes no bit where the warp does not shrink") {
  std::mt19937 random(1);
  const Tensor image = uniform(random, {2, 3, 24, 24});
  // A flow that jumps does not shrink on either side of the jump.
  const Tensor jump = concat({full({1, 2, 24, 12}, 0.25), full({1, 2, 24, 12}, -7.5)}, 3);
  in_every_form([&](Impl impl) {
    for (const Mode mode : {Mode::linear, Mode::cubic, Mode::bspline}) {
      const SampleOptions plain = {.mode = mode, .impl = impl},
                          filtered = {.mode = mode, .impl = impl, .antialias = true};
      for (const double scale : {1.0, 0.4}) {
        const Tensor theta = turned_by(0.7, scale, scale);
        check_close(affine_sample(image, theta, {24, 24}, filtered), affine_sample(image, theta, {24, 24}, plain));
      }
      check_close(flow_sample(image, jump, filtered), flow_sample(image, jump, plain));
    }
  });
}

TEST_CASE("antialias turns stripes grey in 1 to 3 dimensions and both layouts") {
  for (const Shape& size : {Shape{64}, Shape{32, 64}, Shape{16, 32, 64}}) {
    const auto dims = std::ssize(size);
    std::vector<std::int64_t> shape = {1, 2}, out;
    for (const std::int64_t n : size) shape.push_back(n), out.push_back(n / 5);
    const Tensor stripes = expand(0.5 + 0.5 * cos(std::numbers::pi * arange(64)), shape);
    const Tensor theta = unsqueeze(0.8 * eye(dims, dims + 1), 0);
    const auto channels_last = [](const Tensor& x) { return squeeze(transpose(unsqueeze(x, -1), 1, -1), 1); };
    for (const Padding padding : {Padding::border, Padding::reflection, Padding::circular}) {
      CAPTURE(size, padding);
      const Tensor grey = affine_sample(stripes, theta, out, {.padding = padding, .antialias = true});
      CHECK(max(abs(grey - 0.5)).item() < 0.05);
      check_close(affine_sample(channels_last(stripes), theta, out,
                                {.padding = padding, .layout = Layout::channels_last, .antialias = true}),
                  channels_last(grey), 1e-5);
    }
  }
}

TEST_CASE("antialias of an affine warp is the same fused and composed") {
  std::mt19937 random(4);
  for (int trial = 0; trial < 60; ++trial) {
    const std::int64_t dims = between(random, 1, 3), batch = between(random, 1, 3);
    const SampleOptions options = {.mode = trial % 6 == 1 ? Mode::spline : Mode::linear,
                                   .padding = all_paddings[between(random, 0, 3)],
                                   .fill = trial % 6 == 1 ? 0 : 0.5,
                                   .align_corners = trial % 3 == 0,
                                   .coords = trial % 5 == 0 ? Coords::pixel : Coords::normalized,
                                   .layout = trial % 4 == 0 ? Layout::channels_last : Layout::channels_first,
                                   .antialias = true};
    std::vector<std::int64_t> shape = {trial % 2 == 0 ? batch : 1}, size;
    for (std::int64_t a = 0; a < dims; ++a)
      shape.push_back(between(random, 1, 30)), size.push_back(between(random, 1, 7));
    shape.insert(options.layout == Layout::channels_last ? shape.end() : shape.begin() + 1, 2);
    const double reach = options.coords == Coords::pixel ? 4 : 1;
    const Tensor image = uniform(random, shape, DType::f64),
                 theta = uniform(random, {trial % 7 == 0 ? 1 : batch, dims, dims + 1}, DType::f64, -reach, reach);
    SampleOptions composed = options;
    composed.impl = Impl::composed;
    CAPTURE(trial, shape, size);
    const Tensor cotangent = uniform(random, affine_sample(image, theta, size, options).shape(), DType::f64);
    const auto all_under = [&](const SampleOptions& form) {
      return with_gradients([&](const Tensor& x, const Tensor& t) { return affine_sample(x, t, size, form); }, image,
                            theta, &cotangent);
    };
    const Tensors fused = all_under(options), expected = all_under(composed);
    for (int i = 0; i < 3; ++i) check_close(fused[i], expected[i], 1e-10);
  }
}

TEST_CASE("antialias gives both axes of an identity the same gradient") {
  std::mt19937 random(5);
  const Tensor noise = uniform(random, {1, 1, 32, 32}, DType::f64), theta = track(unsqueeze(eye(2, 3, DType::f64), 0));
  const Tensor slopes =
      grad(sum(square(affine_sample(noise + transpose(noise), theta, {12, 12}, {.antialias = true}))), theta);
  check_close(slopes[{0, 0, 0}], slopes[{0, 1, 1}], 1e-10);
}

TEST_CASE("antialias of an affine warp stores only the levels that it reads") {
  const Tensor plate = zone_plate(512);
  const Stats cost =
      cost_of({affine_sample(plate, evaluated(turned_by(0.5, 0.7, 0.7)), {64, 64}, {.antialias = true})});
  CHECK(cost.peak_bytes < plate.numel() * 4 / 2);
}

TEST_CASE("antialias has first and second derivatives for the image and the positions") {
  std::mt19937 random(2);
  const Tensors inputs = {uniform(random, {1, 1, 13, 11}, DType::f64),
                          cast(turned_by(0.3, 1.1, 0.53) + 0.013, DType::f64)};
  const Function shrunk = [](const Tensors& x) { return affine_sample(x[0], x[1], {3, 3}, {.antialias = true}); };
  CHECK_THAT(shrunk, passes_gradcheck(inputs, {.order = 2}));
}

TEST_CASE("antialias keeps a NaN position to itself, and refuses what has no footprint") {
  std::mt19937 random(3);
  const Tensor image = uniform(random, {1, 1, 32, 32}), is_hole = reshape(equal(arange(36), 14), {1, 6, 6, 1});
  const Tensor grid = mask_fill(affine_grid(turned_by(0.2, 1, 1), {6, 6}), is_hole, not_a_number);
  in_every_form([&](Impl impl) {
    const Tensor result = grid_sample(image, grid, {.impl = impl, .antialias = true});
    check_close(flatten(is_finite(result)), flatten(!is_hole));
  });
  check_error([&] { grid_sample(image, zeros({1, 5, 2}), {.antialias = true}); }, {"grid_sample", "list of points"});
  check_error([&] { grid_sample(image, grid, {.mode = Mode::nearest, .antialias = true}); },
              {"grid_sample", "nearest"});
  check_error([&] { grid_sample(image, grid, {.mode = Mode::lanczos}); }, {"grid_sample", "only resize"});
}

TEST_CASE("antialias spares an axis that does not shrink") {
  const int spared = GENERATE(0, 1, 2), rank = GENERATE(2, 3);
  if (spared >= rank) return;
  std::vector<std::int64_t> from(rank, 48), to(rank, 6), along(rank, 1);
  from[spared] = to[spared] = along[spared] = 6;
  const Tensor layers = reshape(tensor({1, 0, 1, 0, 1, 0}, {6}), image_of(1, 1, along));
  Tensor image = layers;
  for (int axis = 0; axis < rank; ++axis) {
    std::vector<std::int64_t> across(rank, 1);
    across[axis] = 48;
    if (axis != spared) image += reshape(equal(remainder(arange(48), 4), 0) - 0.25, across);
  }
  const Tensor theta = reshape(eye(rank, rank + 1), {1, rank, rank + 1});
  // Near the edges, the mean of the stripes is not 0.
  const auto middle = [&](Tensor x) {
    for (int axis = 0; axis < rank; ++axis) x = axis == spared ? x : slice(x, 2 + axis, 1, -1);
    return x;
  };
  const Tensor expected = middle(expand(layers, image_of(1, 1, to)));
  in_every_form([&](Impl impl) {
    const SampleOptions options = {.impl = impl, .antialias = true};
    check_close(middle(affine_sample(image, theta, to, options)), expected, 0.02);
    check_close(middle(grid_sample(image, affine_grid(theta, to), options)), expected, 0.02);
  });
}

TEST_CASE("antialias of a volume that is turned and shrunk in its plane has a quarter of the error") {
  const Tensor plate = zone_plate(256), volume = stack({plate, 1 - plate, plate}, 2);
  for (const double factor : {2.0, 3.0, 5.5, 8.0}) {
    CAPTURE(factor);
    const auto side = std::llround(0.7 * 256 / factor);
    const double unit = factor * static_cast<double>(side) / 256, c = unit * std::cos(0.5), s = unit * std::sin(0.5);
    const Tensor theta = tensor({c, -s, 0, 0, s, c, 0, 0, 0, 0, 1, 0}, {1, 3, 4});
    const Tensor truth = avg_pool(affine_sample(volume, theta, {3, 16 * side, 16 * side}), {1, 16, 16});
    const auto error = [&](bool antialias) {
      return std::sqrt(mse_loss(affine_sample(volume, theta, {3, side, side}, {.antialias = antialias}), truth).item());
    };
    CHECK(error(true) < error(false) / 4);
  }
}

TEST_CASE("antialias follows a warp that shrinks only a part of a volume") {
  const Tensor stripes = expand(cast(remainder(arange(64), 2), DType::f32), {1, 1, 8, 64, 64});
  const Tensor i = arange(24, DType::f32), along = where(i < 16, i, 16 + 4 * (i - 16));
  const Tensors places = meshgrid({arange(8, DType::f32), along, along});
  const Tensor grid = unsqueeze(stack({places[2], places[1], places[0]}, -1), 0);
  const Tensor small = grid_sample(stripes, grid, {.coords = Coords::pixel, .antialias = true});
  check_close(slice(slice(small, 4, 18), 3, 18), full({1, 1, 8, 6, 6}, 0.5), 0.05);
  check_close(slice(slice(small, 4, 0, 14), 3, 0, 14), slice(slice(stripes, 4, 0, 14), 3, 0, 14));
}

TEST_CASE("antialias of a flat footprint has derivatives, for each item of a batch") {
  std::mt19937 random(7);
  const Tensor theta = eye(3, 4) + 0.1 * uniform(random, {2, 3, 4});
  const Function warp = [](const Tensors& in) { return affine_sample(in[0], in[1], {2, 2, 3}, {.antialias = true}); };
  CHECK_THAT(warp, passes_gradcheck({uniform(random, {1, 1, 3, 9, 8}), theta}, {.directions = 2}));
}

}  // namespace
}  // namespace weft::test
