// The numerical rules, on the inputs that other frameworks have got wrong.
#include <cmath>

#include "sampling/forms.hpp"

using namespace weft;
using namespace weft::test;

namespace {

/// An image of `rank` axes whose rows are all [10, 20, 40, 80], sampled at each x on a row in its middle.
/// Gives the values, the image's gradient summed over the rows, and the slopes along x.
Tensors on_ramp(int rank, const std::vector<double>& xs, const SampleOptions& options, DType dtype = DType::f32) {
  std::vector<std::int64_t> shape(rank + 2, 5);
  shape[0] = shape[1] = 1, shape.back() = 4;
  std::vector<double> points;
  for (const double x : xs) {
    points.push_back(x);
    points.insert(points.end(), rank - 1, options.coords == Coords::pixel ? 2 : 0);
  }
  const Tensors all = with_gradients(grid_sampler(options), expand(tensor({10, 20, 40, 80}, {4}, dtype), shape),
                                     cast(from_data(points, {1, xs.size(), rank}), dtype));
  return {all[0], sum(reshape(all[1], {-1, 4}), {0}), select(all[2], -1, 0)};
}

TEST_CASE("affine_inside_mask leaves out the mirrored image beyond a horizon") {
  const Tensor theta = tensor({0.3, 0, 0, 0, 0.1, 0.2, 0, 1, 0.1}, {1, 3, 3}), grid = affine_grid(theta, {20, 16});
  const Tensor in_range = inside_mask(grid, {8, 8}), is_in_front = reshape(arange(20) >= 9, {20, 1});
  CHECK(any(in_range & !is_in_front).item() == 1);
  check_close(affine_inside_mask(theta, {20, 16}, {8, 8}), in_range & is_in_front);
  const Tensor affine = slice(theta, 1, 0, 2) * 4;
  check_close(affine_inside_mask(affine, {20, 16}, {8, 8}), inside_mask(affine_grid(affine, {20, 16}), {8, 8}));
  check_error([&] { affine_inside_mask(theta, {20, 16}, {8}); }, {"affine_inside_mask", "image_size"});
}

}  // namespace

TEST_CASE("a NaN coordinate gives NaN there alone and sends no gradient") {
  const int rank = GENERATE(1, 2, 3);
  in_every_form([&](Impl impl) {
    std::mt19937 random(1);
    const Tensor image = uniform(random, std::vector<std::int64_t>(rank + 2, 4));
    const Tensor grid = uniform(random, {4, 3, rank}), is_lost = reshape(equal(arange(3), 1), {3, 1});
    const Tensor with_nan = mask_fill(grid, is_lost & equal(arange(rank), rank - 1), not_a_number);
    const auto cotangent = [&](double lost) { return mask_fill(ones({4, 4, 3}), flatten(is_lost), lost); };
    for (const Mode mode : all_modes) {
      for (const Padding padding : all_paddings) {
        CAPTURE(rank, mode, padding);
        const auto sample = grid_sampler({.mode = mode, .padding = padding, .impl = impl});
        const Tensor ignored = cotangent(0);
        const Tensors expected = with_gradients(sample, image, grid, &ignored);
        for (const Tensor& weights : {cotangent(1), cotangent(not_a_number)}) {
          const Tensors actual = with_gradients(sample, image, with_nan, &weights);
          check_close(actual[0], mask_fill(expected[0], flatten(is_lost), not_a_number), 1e-6);
          check_close(actual[1], expected[1], 1e-6);
          check_close(actual[2], expected[2], 1e-6);
        }
      }
    }
  });
}

TEST_CASE("a huge or infinite coordinate is a far one") {
  const int rank = GENERATE(1, 2, 3);
  in_every_form([&](Impl impl) {
    for (const Mode mode : interpolating_modes) {
      for (const Padding padding : all_paddings) {
        CAPTURE(rank, mode, padding);
        const Tensors all = on_ramp(rank, {3e38, -3e38, infinity, -infinity, 3e9, -1e7},
                                    {.mode = mode, .padding = padding, .fill = 5, .impl = impl});
        if (padding == Padding::zeros) check_values(all[0], {5, 5, 5, 5, 5, 5});
        if (padding == Padding::border) check_values(all[0], {80, 10, 80, 10, 80, 10});
        if (padding != Padding::zeros) CHECK(all_true((all[0] >= 10) & (all[0] <= 80)));
        CHECK(all_true(is_finite(all[1])));
        CHECK(all_true(is_finite(all[2])));
      }
    }
  });
}

TEST_CASE("ties, edges and kinks") {
  const int rank = GENERATE(1, 2, 3);
  CAPTURE(rank);
  in_every_form([&](Impl impl) {
    check_values(on_ramp(rank, {1e10 + 2.25}, {.padding = Padding::reflection, .impl = impl}, DType::f64)[0], {20});

    const Tensors ties = on_ramp(rank, {0.5, 1.5, 2.5}, {.mode = Mode::nearest, .coords = Coords::pixel, .impl = impl});
    check_values(ties[0], {10, 40, 40});
    check_values(ties[1], {1, 0, 2, 0});
    check_values(ties[2], {0, 0, 0});

    const Tensors edges = on_ramp(rank, {3.5, -0.5, -1, 3, 4}, {.coords = Coords::pixel, .impl = impl});
    check_values(edges[0], {40, 5, 0, 80, 0});
    check_values(edges[2], {-80, 10, 10, -80, 0});

    SampleOptions options{.padding = Padding::border, .coords = Coords::pixel, .impl = impl};
    check_values(on_ramp(rank, {0, 1, 3}, options)[2], {0, 20, 0});
    options.padding = Padding::reflection;
    check_values(on_ramp(rank, {0, 1, 3, -2, 5}, options)[2], {0, 20, 0, -20, -40});
    options.padding = Padding::circular;
    check_values(on_ramp(rank, {3.5, -1, 9}, options)[0], {45, 80, 20});
  });
}

TEST_CASE("a pixel that is no tap has no effect") {
  in_every_form([](Impl impl) {
    const Tensor image = track(tensor({infinity, 1, 2, 3}, {1, 1, 2, 2})), grid = track(full({1, 1, 1, 2}, -5));
    const Tensor value = sum(grid_sample(image, grid, {.impl = impl}));
    const Tensors first = grad(value, {image, grid}), second = grad(sum(first[0]) + sum(first[1]), {image, grid});
    for (const Tensor& zero : {value, first[0], first[1], second[0], second[1]}) check_close(zero, zeros(zero.shape()));

    // Beside each edge of a row, poison the nearest pixel that is not a tap.
    for (const Mode mode : all_modes) {
      for (const Padding padding : {Padding::zeros, Padding::border, Padding::reflection}) {
        CAPTURE(mode, padding);
        const auto sample = grid_sampler({.mode = mode, .padding = padding, .coords = Coords::pixel, .impl = impl});
        const int reach = mode == Mode::cubic || mode == Mode::bspline ? 3 : 1;
        const Tensor clean = reshape(arange(81, DType::f32), {1, 1, 9, 9}), points = tensor({8, 8, 8.25, 8}, {1, 2, 2});
        const Tensor is_tap = (arange(9) > 8 - reach) & unsqueeze(arange(9) > 8 - reach, 1);
        const Tensors expected = with_gradients(sample, clean, points);
        const Tensors actual = with_gradients(sample, mask_fill(clean, !is_tap, not_a_number), points);
        for (int i = 0; i < 3; ++i) check_close(actual[i], expected[i]);
        const Tensor poison = full({1, 1, 2}, not_a_number);
        check_close(mask_fill(with_gradients(sample, clean, points, &poison)[1], is_tap, 0), zeros(clean.shape()));
      }
    }
    const Tensor centre = tensor({0}, {1, 1, 1});
    check_values(grid_sample(tensor({1, not_a_number}, {1, 1, 2}), centre, {.coords = Coords::pixel, .impl = impl}),
                 {not_a_number});
  });
}

TEST_CASE("identity warps") {
  std::mt19937 random(2);
  const Tensor image = uniform(random, {1, 2, 23, 37});
  in_every_form([&](Impl impl) {
    for (const Mode mode : interpolating_modes) {
      for (const Padding padding : all_paddings) {
        CAPTURE(mode, padding);
        const SampleOptions options{.mode = mode, .padding = padding, .coords = Coords::pixel, .impl = impl};
        check_close(affine_sample(image, unsqueeze(eye(2, 3), 0), {23, 37}, options), image);
        check_close(flow_sample(image, zeros({1, 2, 23, 37}), options), image);
      }
    }
  });

  // On stripes, a sample that lands in the other cell has a slope of the other sign.
  const Tensor stripes = expand(remainder(arange(100, DType::f32), 2), {1, 1, 7, 100});
  const Tensor theta = unsqueeze(eye(2, 3), 0);
  for (const bool align_corners : {false, true}) {
    const Tensor grid = affine_grid(theta, {7, 100}, {.align_corners = align_corners, .impl = Impl::composed});
    const Tensors expected =
        with_gradients(grid_sampler({.align_corners = align_corners, .impl = Impl::composed}), stripes, grid);
    in_every_form([&](Impl impl) {
      const SampleOptions options{.align_corners = align_corners, .impl = impl};
      const AffineGridOptions grid_options{.align_corners = align_corners, .impl = impl};
      check_close(affine_grid(theta, {7, 100}, grid_options), grid);
      check_close(with_gradients(grid_sampler(options), stripes, grid)[2], expected[2], 1e-6);
      const auto one_step = [&](const Tensor& x, const Tensor& t) { return affine_sample(x, t, {7, 100}, options); };
      const auto two_steps = [&](const Tensor& x, const Tensor& t) {
        return grid_sample(x, affine_grid(t, {7, 100}, grid_options), options);
      };
      check_close(with_gradients(one_step, stripes, theta)[2], with_gradients(two_steps, stripes, theta)[2], 1e-5);
    });
  }
}

TEST_CASE("axes of size 1") {
  in_every_form([](Impl impl) {
    const Tensor pixel = tensor({7}, {1, 1, 1}), far = tensor({5, infinity, not_a_number}, {1, 3, 1});
    check_values(grid_sample(pixel, far, {.impl = impl}), {0, 0, not_a_number});
    const Tensors aligned = with_gradients(grid_sampler({.align_corners = true, .impl = impl}), pixel, far);
    check_values(aligned[0], {7, 7, not_a_number});
    check_values(aligned[2], {0, 0, 0});
    const Tensor identity = unsqueeze(eye(2, 3), 0);
    check_values(affine_grid(identity, {1, 2}, {.impl = impl}), {-0.5, 0, 0.5, 0});
    check_values(affine_grid(identity, {1, 2}, {.align_corners = true, .impl = impl}), {-1, 0, 1, 0});
  });
}

TEST_CASE("a homography's horizon sends no gradient") {
  in_every_form([](Impl impl) {
    // x / (x - 1) at x = 0, 1, 2.
    const Tensor theta = track(tensor({1, 0, 1, -1}, {1, 2, 2}));
    const Tensor grid = affine_grid(theta, {3}, {.coords = Coords::pixel, .impl = impl});
    check_values(grid, {0, infinity, 2});
    check_values(vjp(grid, {theta}, ones({1, 3, 1}))[0], {2, 0, -4, -2});
    const Tensor values =
        affine_sample(tensor({10, 20, 40, 80}, {1, 1, 4}), theta, {3}, {.coords = Coords::pixel, .impl = impl});
    check_values(values, {10, 0, 40});
    check_values(grad(sum(values), {theta})[0], {80, 30, -160, -80});
  });
}

TEST_CASE("dtypes") {
  in_every_form([](Impl impl) {
    const Tensor points = tensor({0.25, 1, 7, not_a_number}, {1, 4, 1});
    SampleOptions options{.fill = 9, .coords = Coords::pixel, .impl = impl};
    for (const DType dtype : {DType::u8, DType::i32, DType::i64}) {
      const Tensor image = tensor({100, 200}, {1, 1, 2}, dtype);
      options.mode = Mode::linear;
      check_close(grid_sample(image, points, options), tensor({125, 200, 9, not_a_number}, {1, 1, 4}));
      check_close(grid_sample(image, cast(points, DType::f64), options),
                  tensor({125, 200, 9, not_a_number}, {1, 1, 4}, DType::f64));
      options.mode = Mode::nearest;
      check_close(grid_sample(image, points, options), tensor({100, 200, 9, 9}, {1, 1, 4}, dtype));
    }
    check_close(grid_sample(tensor({0, 1}, {1, 1, 2}, DType::boolean), points, options),
                tensor({0, 1, 1, 1}, {1, 1, 4}, DType::boolean));
    const std::vector<std::int64_t> labels = {(std::int64_t{1} << 60) + 1, -3};
    CHECK(grid_sample(from_data(labels, {1, 1, 2}), points, options).to_vector<std::int64_t>() ==
          std::vector<std::int64_t>{labels[0], -3, 9, 9});
  });
}

TEST_CASE("an empty batch, channel list or grid gives an empty result") {
  in_every_form([](Impl impl) {
    const auto sample = grid_sampler({.impl = impl});
    check_close(with_gradients(sample, ones({0, 2, 3, 3}), ones({1, 4, 2}))[2], zeros({1, 4, 2}));
    check_close(with_gradients(sample, ones({1, 0, 3, 3}), ones({2, 4, 2}))[2], zeros({2, 4, 2}));
    check_close(with_gradients(sample, ones({1, 2, 3, 3}), ones({1, 0, 2}))[1], zeros({1, 2, 3, 3}));
    check_close(sample(ones({1, 2, 3, 3}), ones({0, 4, 2})), zeros({0, 2, 4}));
    check_close(flow_sample(ones({1, 2, 3}), ones({1, 1, 0}), {.impl = impl}), zeros({1, 2, 0}));
    check_close(affine_sample(ones({1, 2, 3, 3}), ones({1, 2, 3}), {0, 4}, {.impl = impl}), zeros({1, 2, 0, 4}));
    check_close(affine_grid(ones({0, 3, 3}), {2, 2}, {.impl = impl}), zeros({0, 2, 2, 2}));
  });
}

TEST_CASE("bad calls name the op, what was expected and what came") {
  const Tensor image = ones({2, 3, 4, 5}), grid = ones({2, 6, 2}), theta = ones({2, 2, 3}), flow = ones({2, 2, 4, 5});
  const auto grid_error = [](const Tensor& x, const Tensor& g, const SampleOptions& options, const char* words) {
    check_error([&] { grid_sample(x, g, options); }, {"grid_sample: ", words});
  };
  grid_error(Tensor(), grid, {}, "");
  grid_error(image, Tensor(), {}, "");
  grid_error(ones({4, 5}), grid, {}, "1 to 3 spatial axes, got shape [4, 5]");
  grid_error(ones({1, 1, 2, 2, 2, 2}), grid, {}, "1 to 3 spatial axes");
  grid_error(ones({2, 3, 0, 5}), grid, {}, "empty spatial axis");
  grid_error(image, ones({2, 6, 3}), {}, "got shape [2, 6, 3]");
  grid_error(image, ones({6, 2}), {}, "[N, *out, 2]");
  grid_error(image, ones({3, 6, 2}), {}, "batch");
  grid_error(image, cast(grid, DType::i32), {}, "f32 or f64, got i32");
  grid_error(image, grid, {.mode = static_cast<Mode>(9)}, "mode");
  grid_error(image, grid, {.padding = static_cast<Padding>(-1)}, "padding");
  grid_error(image, grid, {.coords = static_cast<Coords>(2)}, "coords");
  grid_error(image, grid, {.layout = static_cast<Layout>(2)}, "layout");
  grid_error(image, grid, {.impl = static_cast<Impl>(7)}, "7");

  check_error([&] { flow_sample(image, ones({2, 4, 5, 2})); }, {"flow_sample: ", "[N, 2, *out]", "[2, 4, 5, 2]"});
  check_error([&] { flow_sample(image, flow, {.layout = Layout::channels_last}); }, {"flow_sample: ", "[N, *out, 2]"});
  check_error([&] { flow_sample(image, Tensor()); }, {"flow_sample: "});
  check_error([&] { affine_sample(image, theta, {4}); }, {"affine_sample: ", "2 entries"});
  check_error([&] { affine_sample(image, theta, {4, -5}); }, {"affine_sample: ", "-5"});
  check_error([&] { affine_sample(image, ones({2, 3}), {4, 5}); }, {"affine_sample: ", "[N, 2, 3]", "[2, 3]"});
  check_error([&] { affine_sample(image, theta, {1 << 28, 1 << 28}); }, {"affine_sample: "});
  check_error([&] { affine_grid(theta, {}); }, {"affine_grid: ", "1 to 3 entries"});
  check_error([&] { affine_grid(theta, {2, 3, 4}); }, {"affine_grid: ", "[N, 3, 4]"});
  check_error([&] { affine_grid(theta, {to_end, to_end}); }, {"affine_grid: "});
  check_error([&] { affine_grid(theta, {4, 5}, {.coords = static_cast<Coords>(2)}); }, {"affine_grid: ", "coords"});
}
