#include "support/tensors.hpp"

namespace weft::test {
namespace {

// Bilinear sampling with zero padding, as a user would write it from public ops.
Tensor corner_by_corner(const Tensor& image, const Tensor& grid) {
  const std::int64_t n = image.size(0), c = image.size(1), h = image.size(2), w = image.size(3);
  const Tensor x = unsqueeze(((select(grid, -1, 0) + 1) * w - 1) / 2, 1);
  const Tensor y = unsqueeze(((select(grid, -1, 1) + 1) * h - 1) / 2, 1);
  const Tensor left = floor(x), top = floor(y);
  const auto corner = [&](const Tensor& column, const Tensor& row) {
    const Tensor outside = (column < 0) | (column > w - 1) | (row < 0) | (row > h - 1);
    const Tensor index = cast(clamp(row, 0, h - 1), DType::i64) * w + cast(clamp(column, 0, w - 1), DType::i64);
    const Tensor values = gather(flatten(image, 2), 2, expand(flatten(index, 2), {n, c, -1}));
    return mask_fill(reshape(values, {n, c, grid.size(1), grid.size(2)}), outside, 0);
  };
  const Tensor tx = x - left, ty = y - top;
  return corner(left, top) * ((1 - tx) * (1 - ty)) + corner(left + 1, top) * (tx * (1 - ty)) +
         corner(left, top + 1) * ((1 - tx) * ty) + corner(left + 1, top + 1) * (tx * ty);
}

Tensor composed(const Tensor& image, const Tensor& grid) { return grid_sample(image, grid, {.impl = Impl::composed}); }

TEST_CASE("a composed sampler becomes a few programs, whoever wrote it") {
  const auto sampler = GENERATE(&composed, &corner_by_corner);
  const std::int64_t channels = GENERATE(1, 3);
  std::mt19937 random(5);
  const Tensor image = track(uniform(random, {2, channels, 50, 70}, DType::f64));
  const Tensor grid = track(uniform(random, {2, 60, 40, 2}, DType::f64, -1.1, 1.1));
  const Tensor cotangent = uniform(random, {2, channels, 60, 40}, DType::f64);

  const Tensor output = sampler(image, grid);
  // Each thread that takes part adds its scratch space.
  const int threads = num_threads();
  set_num_threads(1);
  const Stats forward = cost_of({output});
  set_num_threads(threads);
  CHECK(forward.kernels <= 3);
  CHECK(forward.peak_bytes <= 2 * output.numel() * 8);

  const Tensor again = sampler(image, grid);
  const Tensors gradients = vjp(again, {image, grid}, cotangent);
  INFO(explain({again, gradients[0], gradients[1]}));
  const Stats both = cost_of({again, gradients[0], gradients[1]});
  CHECK(both.kernels <= 10);
  CHECK(forward.native_kernels + both.native_kernels == 0);

  const Tensor fused = grid_sample(image, grid);
  check_close(output, fused, 1e-12);
  for (int i = 0; i < 2; ++i) check_close(gradients[i], vjp(fused, {image, grid}, cotangent)[i], 1e-12);
}

TEST_CASE("views, maps, reductions and several outputs share a kernel") {
  std::mt19937 random(6);
  const Tensor x = uniform(random, {40, 30});
  const Tensor y = exp(transpose(slice(x, 0, 1, 31))) * 2;
  const Stats cost = cost_of({y, y + 1, sum(y, 1), max(y, 1)});
  CHECK(cost.kernels == 1);
  CHECK(cost_of({sum(square(x - 1))}).peak_bytes == 4);
  CHECK(cost_of({reshape(x, -1), detach(track(x))}).kernels == 0);
}

TEST_CASE("a blend of gathers is stored for the gathers that read it") {
  std::mt19937 random(8);
  const Tensor image = uniform(random, {1, 1, 20, 30});
  CHECK(cost_of({resize(image, {20, 60}, {.impl = Impl::composed})}).kernels == 1);
  CHECK(cost_of({resize(image, {40, 60}, {.impl = Impl::composed})}).kernels == 2);
}

TEST_CASE("a value whose parts are read apart is not stored for that") {
  std::mt19937 random(9);
  const Tensor points = uniform(random, {50, 3}) * 4, cells = floor(points), fractions = points - cells;
  Tensor total = zeros(50);
  for (int axis = 0; axis < 3; ++axis) total += select(cells, 1, axis) * select(fractions, 1, axis);
  CHECK(cost_of({total}).kernels == 1);
}

TEST_CASE("rows of any length and remainders of any size agree with the reference") {
  std::mt19937 random(10);
  const auto check_against_reference = [](const std::function<Tensor()>& f) {
    const Tensor actual = evaluated(f());
    const BackendScope use(Backend::reference);
    CHECK(actual.to_vector<std::int64_t>() == f().to_vector<std::int64_t>());
  };
  for (const std::int64_t length : {7, 8, 9, 16, 23, 64, 1000}) {
    const Tensor x = evaluated(round(uniform(random, {301, length}) * 1000));
    check_against_reference([&] { return stack({sum(x, 1), max(x, 1), min(x, 1)}); });
    check_against_reference([&] { return sum(cast(x, DType::i32), 1); });
  }
  for (const double reach : {100.0, 0x1p31, 0x1p40}) {
    for (const DType dtype : {DType::i32, DType::i64}) {
      const Tensor x = uniform(random, 500, dtype, -reach, reach), y = uniform(random, 500, dtype, 1, reach);
      check_against_reference(
          [&] { return stack({remainder(x, y), remainder(x, 7), remainder(x, -y), remainder(x * 3, x)}); });
    }
  }
}

TEST_CASE("a zero keeps its sign through negation and ceil") {
  const Tensor x = tensor({0, -0.5}, 2);
  check_values(1 / -x, {-INFINITY, 2});
  check_values(1 / ceil(x), {INFINITY, -INFINITY});
}

TEST_CASE("duplicates are merged and buffers are released early") {
  std::mt19937 random(7);
  // Whole numbers make a product exact, in whichever order a kernel adds its terms.
  const Tensor x = cast(uniform(random, {30, 30}, DType::i32, -9, 9), DType::f32);
  eval({x});
  CHECK(cost_of({matmul(x, x) + matmul(x, x)}).kernels == 2);
  Tensor chain = x;
  for (int i = 0; i < 20; ++i) chain = matmul(chain, x) / 5;
  CHECK(cost_of({chain}).peak_bytes == 2 * 30 * 30 * 4);

  // The first output takes over the product's buffer, and the second still sees the product.
  const Tensor product = matmul(x, x);
  const Tensors outputs = {product + 1, product * 2};
  CHECK(cost_of(outputs).peak_bytes == 2 * 30 * 30 * 4);
  check_close(outputs[1], matmul(x, x) * 2);
  check_close(transpose(matmul(x, x)) + matmul(x, x), transpose(outputs[1] / 2) + outputs[1] / 2);
}

TEST_CASE("explain and to_dot show the plan and run nothing") {
  const Tensor x = tensor({1, 2, 3, 4}, {2, 2});
  const Tensor y = sum(tanh(matmul(x, x)) * x);
  const Stats before = stats();
  CHECK(explain({y}) ==
        "kernel  kind       stores     ops\n"
        "1       matmul     f32[2, 2]  matmul\n"
        "2       program 4  f32[1, 1]  tanh, multiply, sum\n");
  const std::string dot = to_dot({y});
  CHECK(dot.starts_with("digraph"));
  CHECK(dot.find("subgraph cluster_2") != std::string::npos);
  CHECK(dot.find("k1v1 -> k2v2") != std::string::npos);
  CHECK(stats().kernels == before.kernels);
  CHECK(!y.is_evaluated());
}

}  // namespace
}  // namespace weft::test
