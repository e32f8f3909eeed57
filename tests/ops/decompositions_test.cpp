// Large, singular and badly scaled matrices, and long transforms. The oracle has small ones with their derivatives.
#include <weft/eigen.hpp>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor identity_like(const Tensor& a) { return eye(a.size(-1), a.size(-1), a.dtype()); }
Tensor gram(const Tensor& a) { return matmul(transpose(a), a); }

TEST_CASE("the factors of large matrices multiply back") {
  std::mt19937 random(1);
  for (const auto& [dtype, tolerance] : {std::pair(DType::f32, 2e-4), std::pair(DType::f64, 1e-11)}) {
    const Tensor tall = uniform(random, {301, 270}, dtype), definite = gram(tall) + identity_like(tall),
                 b = uniform(random, {270, 300}, dtype);
    const Tensor lower = cholesky(definite), shuffled = flip(definite, 0);
    check_close(gram(transpose(lower)), definite, tolerance);
    check_close(matmul(shuffled, solve(shuffled, b)), b, tolerance);
    check_close(matmul(lower, solve_triangular(lower, b, false)), b, tolerance);
    check_close(slogdet(shuffled).logabsdet, 2 * sum(log(diagonal(lower))), tolerance);
    const auto [values, vectors] = eigh(definite);
    check_close(matmul(vectors * values, transpose(vectors)), definite, tolerance);
    for (const Tensor& a : {tall, transpose(tall)}) {
      const auto [q, r] = qr(a);
      check_close(matmul(q, r), a, tolerance);
      check_close(gram(q), identity_like(q), tolerance);
      const auto [u, s, vh] = svd(a);
      check_close(matmul(u * s, vh), a, tolerance);
      check_close(gram(u), identity_like(u), tolerance);
    }
    check_close(lstsq(tall, matmul(tall, b)), b, tolerance);
  }
}

TEST_CASE("matrices that are singular to working precision throw with their place, and badly scaled ones do not") {
  std::mt19937 random(2);
  for (const DType dtype : {DType::f32, DType::f64}) {
    check_error([&] { eval(inverse(reshape(arange(1, 10, 1, dtype), {3, 3}))); }, {"inverse:", "singular"});
    for (const std::int64_t n : {2, 3, 4, 5, 12, 70}) {
      CAPTURE(dtype, n);
      const Tensor regular = uniform(random, {n, n}, dtype) + n * eye(n, n, dtype), b = uniform(random, {n, 1}, dtype);
      const Tensor flat = cast(gram(uniform(random, {n - 1, n}, DType::f64)), dtype),
                   both = stack({regular, regular, flat});
      check_error([&] { eval(solve(both, b)); }, {"solve:", "singular", "matrix 2"});
      check_error([&] { eval(cholesky(stack({gram(regular), -gram(regular)}))); }, {"cholesky:", "matrix 1"});
      const Tensor scales = pow(10, linspace(-9, 9, n, dtype)), column = unsqueeze(scales, 1);
      check_close(solve(regular * scales * flip(column, 0), b * flip(column, 0)) * column, solve(regular, b), 1e-4);
      CHECK(is_nan(solve(index_put(regular, {0, 0}, NAN), b)[0]).item<bool>());
    }
  }
  check_error([] { solve(zeros({20'000, 20'000}), zeros(20'000)); }, {"solve:", "16384"});
  check_error([] { svd(zeros({5000, 5000})); }, {"svd:", "4096"});
}

TEST_CASE("singular matrices have determinants with derivatives, and shortest solutions") {
  std::mt19937 random(3);
  for (const std::int64_t rank : {5, 4, 3, 1}) {
    const Tensor a = matmul(round(uniform(random, {6, rank}, DType::f64, -2, 2)),
                            round(uniform(random, {rank, 6}, DType::f64, -2, 2)));
    const Tensor x = track(a), direction = uniform(random, {6, 6}, DType::f64);
    // The determinant along a line is a polynomial of degree 6, whose coefficients 7 values give.
    const Tensor steps = arange(-3.5, 3, 1, DType::f64) / 2;
    const Tensor coefficients =
        solve(pow(unsqueeze(steps, 1), arange(7, DType::f64)), det(a + reshape(steps, {7, 1, 1}) * direction));
    Tensor derivative = det(x);
    for (int order = 1; order <= 3; ++order) {
      derivative = sum(grad(derivative, x) * direction) / order;
      CAPTURE(rank, order);
      check_close(derivative, coefficients[order], 1e-8, max(abs(coefficients)).item());
    }
  }
  const auto [sign, logarithm] = slogdet(ones({6, 6}));
  check_values(stack({sign, logarithm}), {0, -HUGE_VAL});
  check_values(lstsq(ones({3, 2}), tensor({1, 2, 3}, 3)), {1, 1}, 1e-6);
  check_values(lstsq(zeros({2, 2}), ones(2)), {0, 0});
}

TEST_CASE("mixed units do no harm to tiny systems or to least squares") {
  check_values(solve(tensor({2, 2e10, 1, 1}, {2, 2}), tensor({2e10, 2}, 2)), {1, 1}, 1e-6);
  check_values(solve(tensor({1e10, 2e20, 1e20, 1, 1, 0, 1, 0, 1}, {3, 3}), tensor({3e20, 2, 2}, 3)), {1, 1, 1}, 1e-6);
  check_values(solve(tensor({1e-20, 1, 0, 1e-20}, {2, 2}), tensor({1e-20, 0}, 2)), {1, 0});
  const Tensor x = arange(0.0, 4000, 20), powers = stack({ones_like(x), x, x * x}, 1),
               truth = tensor({5, 1e-3, 1e-6}, 3);
  check_values(lstsq(powers, matmul(powers, truth)) / truth, {1, 1, 1}, 1e-4);
  check_values(matmul(lstsq(transpose(powers), 1 / truth), powers) * truth, {1, 1, 1}, 1e-2);
}

TEST_CASE("singular vectors are orthonormal where many values are 0") {
  for (std::int64_t n = 16; n < 64; ++n) {
    const Tensor i = arange(n),
                 a = cast(i % (2 + n % 4) == unsqueeze(i, 1) % (2 + n % 4), n % 3 == 0 ? DType::f64 : DType::f32);
    const auto [u, s, vh] = svd(a);
    CAPTURE(n);
    for (const Tensor& vectors : {u, vh}) check_close(gram(vectors), identity_like(a), 5e-5);
    check_close(matmul(u * s, vh), a, 5e-5);
  }
}

TEST_CASE("repeated values leave the gradient of the values alone") {
  const Tensor a = track(diag_embed(tensor({2, 2, 0, 0}, 4))), tall = track(concat({a, zeros({1, 4})}));
  check_close(grad(sum(square(eigh(a).values)), a), 2 * a, 1e-6);
  check_close(grad(sum(square(svd(tall).s)), tall), 2 * tall, 1e-6);
  const auto [values, vectors] = eigh(a);
  CHECK(any(is_nan(grad(sum(matmul(vectors * values, transpose(vectors))), a))).item<bool>());
}

TEST_CASE("decompositions run inside the transforms, on empty and spoilt matrices, and on the reference") {
  std::mt19937 random(4);
  const Tensor a = track(uniform(random, {3, 6, 6}) + 4 * eye(6, 6)), b = uniform(random, 6);
  const Function f = [&](const Tensors& in) {
    return solve(in[0], b) * svd(in[0]).s + diagonal(cholesky(gram(in[0])), 0, -2, -1);
  };
  const Tensor expected = f({a}), slope = grad(sum(expected), a);
  const CustomOp op(
      {.name = "f", .composed = [](const Tensors& in) { return inverse(in[0]); }, .captures_nothing = true});
  check_close(op({a}), inverse(a));
  const BackendScope use(GENERATE(Backend::cpu, Backend::reference));
  const auto turn = [&](const Tensors&, const Tensors& in) { return Scanned{{}, {f(in)}}; };
  for (const Tensor& result : {vmap(f)({a}), checkpoint(f)({a}), scan(turn, {}, {a}).outputs[0]}) {
    check_close(result, expected, 1e-5);
    check_close(grad(sum(result), a), slope, 1e-4);
  }
  check_values(lstsq(zeros({0, 2}), zeros({0, 1})), {0, 0});
  CHECK(evaluated(svd(zeros({2, 0, 3})).vh).shape() == Shape{2, 0, 3});
  check_values(eigh(full({2, 2}, NAN)).values, {NAN, NAN});
  check_values(qr(full({2, 1}, 1e30)).r, {-1e30 * std::sqrt(2.0)}, 1e-6);
}

TEST_CASE("long Fourier transforms of any length find a tone, and come back") {
  std::mt19937 random(5);
  for (const std::int64_t n : {4096, 1000, 10'007, 2 * 3 * 257, 37 * 41}) {
    CAPTURE(n);
    const Tensor phase = arange(n) * 77 % n,
                 tone = cast(cos(cast(phase, DType::f64) * (2 * M_PI / static_cast<double>(n))), DType::f32);
    check_close(rfft(tone) * 2 / n, index_put(zeros({n / 2 + 1, 2}), {77, 0}, 1), 2e-6);
    const Tensor x = uniform(random, {2, n});
    check_close(irfft(rfft(x), n), x, 5e-6);
  }
  check_error([] { fft(zeros(8)); }, {"fft:", "rfft"});
  check_error([] { irfft(zeros({3, 2}), 0); }, {"irfft:", "got 0"});
}

TEST_CASE("Eigen's matrices come and go in either storage order") {
  Eigen::Matrix<double, 2, 3> by_columns;
  by_columns << 1, 2, 3, 4, 5, 6;
  const Tensor x = from_eigen(by_columns);
  check_values(x, {1, 2, 3, 4, 5, 6});
  check_values(from_eigen(by_columns.array().transpose() * 2), {2, 8, 4, 10, 6, 12});
  CHECK(from_eigen(by_columns.row(1)).shape() == Shape{3});
  CHECK(to_eigen<float>(x)(0, 2) == 3);
  CHECK(eigen_view<double>(x).data() == x.data<double>().data());
  CHECK(eigen_view<double>(x)(1, 0) == 4);
  check_error([] { to_eigen<float>(ones({1, 1, 1})); }, {"to_eigen", "got 3"});
}

}  // namespace
}  // namespace weft::test
