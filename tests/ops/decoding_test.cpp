// What a language model needs: grouped heads, causal masks with a cache, and draws of a class.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("consecutive query heads share a head of the keys") {
  std::mt19937 random(1);
  const Tensor q = uniform(random, {2, 9, 5, 4}), k = track(uniform(random, {2, 3, 7, 4})),
               v = uniform(random, {3, 7, 6});
  const Tensor owners = cast(arange(9) / 3, DType::i64);
  for (const Tensor& mask :
       {Tensor(), uniform(random, {9, 5, 7}) > -0.5, uniform(random, {2, 1, 1, 7}), uniform(random, 7)}) {
    const Tensor shared = attention(q, k, v, {.mask = mask});
    const Tensor repeated = attention(q, index_select(k, 1, owners), index_select(v, 0, owners), {.mask = mask});
    check_close(shared, repeated, 1e-6);
    check_close(grad(sum(square(shared)), {k})[0], grad(sum(square(repeated)), {k})[0], 1e-5);
  }
  check_error([&] { attention(q, ones({2, 7, 4}), ones({2, 7, 4})); }, {"attention", "heads", "divides"});
  check_error([&] { attention(q, k, v, {.mask = ones({3, 5, 7})}); }, {"attention", "mask", "[9, 5, 7]"});
}

TEST_CASE("a causal mask at the last key continues the square one") {
  std::mt19937 random(2);
  const Tensor x = uniform(random, {2, 6, 4}), whole = attention(x, x, x, {.causal = true});
  for (const std::int64_t first : {0, 2, 5})
    check_close(attention(slice(x, 1, first), x, x, {.causal = Causal::last_key}), slice(whole, 1, first), 1e-6);
  check_close(attention(slice(x, 1, 0, 2), x, x, {.causal = Causal::first_key}), slice(whole, 1, 0, 2), 1e-6);
  const Tensor late = slice(x, 1, 4);
  check_close(attention(x, late, late, {.causal = Causal::last_key}),
              concat({zeros({2, 4, 4}), attention(late, late, late, {.causal = true})}, 1), 1e-6);
  check_error([&] { attention(late, x, x, {.causal = true}); },
              {"attention", "2 and 6", "Causal::last_key", "Causal::first_key"});
  const nn::MultiheadAttention layer(4, 2, {.batch_first = true});
  check_close(layer(late, x, x, {.causal = Causal::last_key}), slice(layer(x, {.causal = true}), 1, 4), 1e-5);
  check_error([&] { layer(late, x, x, {.causal = true}); }, {"MultiheadAttention", "Causal::last_key"});
}

Tensor shares_among(const Tensor& draws, std::int64_t classes) {
  return mean(cast(one_hot(flatten(draws), classes), DType::f64), 0);
}

TEST_CASE("multinomial draws each class by its share") {
  manual_seed(3);
  const Tensor weights = tensor({0, 2, 0, 5, 1, 2, 0}, 7), rows = expand(weights, {40000, 7});
  for (const Tensor& draws :
       {multinomial(weights, 40000, true), multinomial(rows), select(multinomial(rows, 3), 1, 0)}) {
    const Tensor shares = shares_among(draws, 7);
    check_values(shares, {0, 0.2, 0, 0.5, 0.1, 0.2, 0}, 0.02);
    CHECK(sum(shares * equal(weights, 0)).item() == 0);
  }
  check_close(sort(multinomial(rows, 4)), expand(cast(tensor({1, 3, 4, 5}, 4), DType::i64), {40000, 4}));
  check_values(shares_among(multinomial(full(2, 1e308, DType::f64), 40000, true), 2), {0.5, 0.5}, 0.02);
  CHECK(multinomial(ones({2, 3, 1}), 5, true).shape() == Shape{2, 3, 5});
}

TEST_CASE("multinomial refuses weights that are no distribution") {
  for (const double bad : {-1.0, HUGE_VAL, std::nan("")})
    check_error([&] { eval({multinomial(tensor({1, bad, 1}, 3))}); }, {"multinomial", "finite weights"});
  check_error([] { eval({multinomial(zeros({2, 3}))}); }, {"multinomial", "above 0"});
  check_error([] { eval({multinomial(tensor({1, 0, 0}, 3), 2)}); }, {"multinomial", "too few"});
  check_error([] { multinomial(ones(3), 4); }, {"multinomial", "3 classes"});
  check_error([] { multinomial(ones({})); }, {"multinomial", "classes"});
}

}  // namespace
}  // namespace weft::test
