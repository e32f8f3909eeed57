// Ordinary results that are reached through numbers out of range.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor diagonal_of(const Tensor& entries) { return where(eye(entries.size(0), entries.size(0)) > 0, entries, 0); }
Tensor first_half(std::int64_t count, double first, double second, DType dtype) {
  return concat({full({count / 2}, first, dtype), full({count / 2}, second, dtype)});
}

TEST_CASE("det and its gradient do not overflow on the way") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  check_values(det(diagonal_of(tensor({1e15, 1e-15, 1e15, 1e-15, 1e-15, 1e-15}, {6}))), {1e-30}, 1e-5);
  check_values(det(diagonal_of(tensor({1e-20, 1e20, 1e20}, {3}))), {1e20}, 1e-5);
  check_values(det(tensor({1e30, 1e-30, 1e30, 2e-30}, {2, 2})), {1}, 1e-5);
  check_values(det(diagonal_of(first_half(6, 1e200, 1e-200, DType::f64))), {1}, 1e-12);
  check_values(det(tensor({1e250, 0, 0, 1e250, 1e-250, 0, 0, 0, 1}, {3, 3}, DType::f64)), {1}, 1e-12);
  check_values(det(tensor({1e30, 0, 0, 0, 1e30, 1e-30, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, {4, 4})), {1}, 1e-5);
  check_values(det(full({2, 2}, 1e160, DType::f64)), {0});
  check_values(det(diagonal_of(full({8}, -1e30))), {INFINITY});
  check_values(det(diagonal_of(first_half(8, 1e30, 0, DType::f32))), {0});

  const Tensor entries = first_half(20, 1e4, 1e-4, DType::f32), triangle = track(diagonal_of(entries));
  check_values(det(triangle + triu(full({20, 20}, 1e-4), 1)), {1}, 1e-4);
  check_close(grad(det(triangle), {triangle})[0] * entries, eye(20, 20), 1e-4);

  std::mt19937 random(1);
  for (const std::int64_t size : {2, 4, 6}) {
    const Tensor plain = uniform(random, {5, size, size}), scales = first_half(size, 1e25, 1e-25, DType::f32);
    check_close(det(plain * scales), det(plain), 1e-4);
    check_close(det(plain * unsqueeze(scales, 1)), det(plain), 1e-4);
  }
}

TEST_CASE("products are the same on every backend, and do not overflow on the way") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  check_values(prod(tensor({0, INFINITY}, {2})), {NAN});
  check_values(cumprod(tensor({2, INFINITY, 3, 0, 1}, {5}), 0), {2, INFINITY, INFINITY, NAN, NAN});
  check_values(prod(tensor({1e200, 1e200, 0, 1e200, 1e200}, {5}, DType::f64)), {0});
  check_values(prod(tensor({1, 1e-30, 1e30, 1e30}, {4})), {1e30}, 1e-6);
  for (const double first : {0x1p14, 0x1p-14}) {
    const Tensor x = track(first_half(200, first, 1 / first, DType::f32)), product = prod(x);
    check_values(product, {1});
    check_close(grad(product, {x})[0] * x, ones({200}));
  }
}

TEST_CASE("einsum's plain sums are those of sum") {
  check_close(einsum("ij->i", {ones({2, 3}, DType::boolean)}), full({2}, 3, DType::i64));
  const Tensor bytes = full({20, 20}, 255, DType::u8);
  check_close(einsum("ij->", {bytes}), full({}, 102000, DType::i64));
  check_close(einsum("ii", {bytes}), full({}, 5100, DType::i64));
  check_close(einsum("ij,k->k", {bytes, full({2}, 2, DType::u8)}), full({2}, 204000, DType::i64));
  check_close(einsum("ij->ji", {bytes}), bytes);
}

TEST_CASE("einsum takes stages with more axes than a tensor has") {
  std::mt19937 random(2);
  constexpr std::int64_t sites = 10, bond = 32;
  Tensors cores;
  for (std::int64_t i = 0; i < 2 * sites; ++i) {
    const Shape shape = {i % sites == 0 ? 1 : bond, 2, i % sites == sites - 1 ? 1 : bond};
    cores.push_back(uniform(random, shape, DType::f64));
  }
  Tensor carried = ones({1, 1}, DType::f64);
  for (std::int64_t i = 0; i < sites; ++i) carried = einsum("xy,xsa,ysb->ab", {carried, cores[i], cores[sites + i]});
  check_close(einsum("YaA,AbB,BcC,CdD,DeE,EfF,FgG,GhH,HiI,IjZ,YaK,KbL,LcM,MdN,NeO,OfP,PgQ,QhR,RiS,SjZ->", cores),
              sum(carried), 1e-9);

  // Every pair gives ten axes, which the third tensor takes in another order.
  const Shape twos = {2, 2, 2, 2, 2, 2, 2, 2};
  const Tensor a = uniform(random, twos), b = uniform(random, twos), c = uniform(random, twos);
  const auto at = [](const Tensor& x, int i, int j) { return select(select(x, 0, i), 0, j); };
  Tensors parts;
  for (int i = 0; i < 64; ++i)
    parts.push_back(einsum("abcdef,gahbic,idhegf->",
                           {at(a, i / 32, i / 16 % 2), at(b, i / 8 % 2, i / 4 % 2), at(c, i / 2 % 2, i % 2)}));
  check_close(einsum("uvabcdef,wxgahbic,yzidhegf->uvwxyz", {a, b, c}), reshape(stack(parts), {2, 2, 2, 2, 2, 2}), 1e-5);
}

TEST_CASE("randint is uniform over a huge range") {
  manual_seed(3);
  for (const std::int64_t third : {std::int64_t{1} << 61, (std::int64_t{1} << 42) + 5}) {
    const Tensor draws = evaluated(randint(-7, 3 * third - 7, {200'000}) + 7);
    CHECK(mean(draws < third).item() == Approx(1 / 3.0).epsilon(0.02));
    CHECK(mean(remainder(draws, 2)).item() == Approx(0.5).epsilon(0.02));
    CHECK(all((draws >= 0) & (draws < 3 * third)).item() == 1);
  }
}

}  // namespace
}  // namespace weft::test
