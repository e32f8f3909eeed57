// x[...] and the other short spellings. The expected values follow NumPy.
#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor counted() { return reshape(arange(24), {2, 3, 4}); }
Tensor whole_numbers(std::initializer_list<PlainNumber> values) { return tensor(values, values.size(), DType::i64); }

void check_part(const Tensor& part, const Shape& shape, const std::vector<double>& values) {
  CHECK(part.shape() == shape);
  check_values(part, values);
}

static_assert(!std::is_assignable_v<decltype(counted()[0]), Tensor>);

TEST_CASE("brackets take positions, slices, an ellipsis and new axes") {
  const Tensor x = counted();
  check_part(x[1][-1][0], {}, {20});
  check_part(x[{-1, Slice(0, 2), 3}], {2}, {15, 19});
  check_part(x[{0, Slice({}, {}, -1), Slice(3, 0, -2)}], {3, 2}, {11, 9, 7, 5, 3, 1});
  check_part(x[{new_axis, ellipsis, 1, Slice(-1, 99), new_axis}], {1, 2, 1, 1}, {7, 19});
  check_part(x[{0, 0, Slice(99, -99, -to_end)}], {1}, {3});
  check_part(x[Slice(2, 1)], {0, 3, 4}, {});
  check_part(x[std::vector<TensorIndex>{1, 2}], {4}, {20, 21, 22, 23});
}

TEST_CASE("index tensors broadcast, and move to the front if something parts them") {
  const Tensor x = counted();
  check_part(x[{Slice(), whole_numbers({2, -3}), whole_numbers({1, 0})}], {2, 2}, {9, 0, 21, 12});
  check_part(x[{whole_numbers({1, 0}), Slice(0, 1), whole_numbers({1, 2})}], {2, 1}, {13, 2});
  check_part(x[{1, Slice({}, {}, -1), whole_numbers({0, 1})}], {2, 3}, {20, 16, 12, 21, 17, 13});
  check_part(x[{0, unsqueeze(whole_numbers({0, 2}), 1), whole_numbers({0, 3})}], {2, 2}, {0, 3, 8, 11});
  check_part(x[x % 10 == 0], {3}, {0, 10, 20});
  check_part(x[{Slice(), x[0] > 9}], {2, 2}, {10, 11, 22, 23});
  check_part(x[x < 0], {0}, {});
}

TEST_CASE("index_put replaces what the same indices read") {
  const Tensor x = reshape(arange(6), {2, 3});
  check_values(index_put(x, {1, Slice({}, {}, -2)}, whole_numbers({7, 8})), {0, 1, 2, 8, 4, 7});
  check_values(index_put(x, x % 2 != 0, -1), {0, -1, 2, -1, 4, -1});
  check_values(index_put(x, {Slice({}, {}, -1), whole_numbers({2, 0, 2})}, 10 + x), {14, 1, 15, 11, 4, 12});
  check_values(index_put(x, {0}, NAN), {0, 0, 0, 3, 4, 5});
  check_values(index_put(x, {x > 9}, 1), {0, 1, 2, 3, 4, 5});
  std::mt19937 random(1);
  const Function f = [](const Tensors& in) {
    return square(
        index_put(in[0], {whole_numbers({1, 1, 0}), Slice(1)}, in[1]))[{Slice({}, {}, -1), whole_numbers({2, 0, 2})}];
  };
  CHECK_THAT(f, passes_gradcheck({uniform(random, {2, 3}), uniform(random, {3, 1})}, {.order = 2}));
}

TEST_CASE("bad indices are named") {
  const Tensor x = counted();
  check_error([&] { x[{0, 3}]; }, {"operator[]", "axis 1", "got 3"});
  check_error([&] { eval(x[{whole_numbers({0}), whole_numbers({3})}]); }, {"operator[]", "got 3"});
  check_error([&] { x[{0, 0, 0, 0}]; }, {"operator[]", "[2, 3, 4]"});
  check_error([&] { x[{ellipsis, ellipsis}]; }, {"one ellipsis"});
  check_error([&] { x[Slice(0, 1, 0)]; }, {"step"});
  check_error([&] { x[ones(1)]; }, {"f32"});
  check_error([&] { x[ones(3) > 0]; }, {"mask", "[2]"});
  check_error([&] { eval(index_put(x, {0}, ones(3))); }, {"index_put", "[3, 4]"});
}

TEST_CASE("short spellings of counting, diagonals and statistics") {
  check_part(arange(5, -1, -2), {3}, {5, 3, 1});
  check_part(arange(0, 1, 0.25), {4}, {0, 0.25, 0.5, 0.75});
  CHECK(arange(2, 4).dtype() == DType::i64);
  CHECK(arange(0.0, 4).dtype() == DType::f32);
  check_error([] { arange(0, 1, 0); }, {"arange", "steps"});
  CHECK(arange(to_end - 2, to_end)[1].item<std::int64_t>() == to_end - 1);
  check_part(diagonal(counted(), 1, -2, -1), {2, 3}, {1, 6, 11, 13, 18, 23});
  check_part(diagonal(counted(), -1), {4, 1}, {12, 13, 14, 15});
  check_part(diagonal(counted()[0], 9), {0}, {});
  check_part(diag_embed(tensor({NAN, 2}, 2), -1), {3, 3}, {0, 0, 0, NAN, 0, 0, 0, 2, 0});
  check_values(argmax(counted() % 7), {6});
  check_values(normalize(tensor({3, 4, 0, 0}, {2, 2})), {0.6, 0.8, 0, 0}, 1e-7);
  check_values(stddev(tensor({1, 3, 5}, 3)), {2}, 1e-7);
  const Parameter flat(ones({2, 3}));
  CHECK(flat.size(-1) * 2 == flat.numel());
  check_part(grad(stddev(flat), flat), {2, 3}, {0, 0, 0, 0, 0, 0});
  const Tensor x = track(ones(2));
  static_assert(std::is_same_v<decltype(grad(x, {x})), Tensors> && std::is_same_v<decltype(grad(x, {flat})), Tensors>);
  const Tensor slope = grad(3 * x[1], x), other = flat[{0, 1}];
  eval(slope, other);
  CHECK((slope.is_evaluated() && other.is_evaluated()));
  check_values(slope, {0, 3});
}

TEST_CASE("vmap and checkpoint take functions with several results") {
  std::mt19937 random(2);
  const Tensor x = track(uniform(random, {3, 4})), weight = track(uniform(random, 4));
  const auto f = [&](const Tensors& in) {
    const Tensor hidden = tanh(in[0] * weight);
    return Tensors{sum(hidden, -1), argmax(hidden, -1), hidden, exp(hidden), hidden};
  };
  const auto loss = [](const Tensors& out) { return sum(square(out[0])) + sum(out[3] * out[4]); };
  const Tensors expected = f({x}), slopes = grad(loss(expected), {x, weight});
  for (const Tensors& results : {vmap(f)({x}), checkpoint(f)({x}), vmap(checkpoint(f), {0})({x})}) {
    for (std::size_t i = 0; i < expected.size(); ++i) check_close(results.at(i), expected[i], 1e-6);
    const Tensors found = grad(loss(results), {x, weight});
    for (const int i : {0, 1}) check_close(found[i], slopes[i], 1e-6);
  }
}

}  // namespace
}  // namespace weft::test
