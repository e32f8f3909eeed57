#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensor counting(const Shape& shape) { return reshape(arange(zeros(shape).numel(), DType::f32), shape); }
Tensor list(std::initializer_list<double> values) { return tensor(values, values.size(), DType::i64); }

TEST_CASE("creation") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  check_values(eye(2, 3), {1, 0, 0, 0, 1, 0});
  check_values(linspace(-1, 1, 5), {-1, -0.5, 0, 0.5, 1});
  check_values(linspace(3, 9, 1), {3});
  check_values(full(2, 2.5, DType::i32), {2, 2});
  check_error([] { return rand(2, DType::i32); }, {"rand", "i32"});
  check_error([] { return tensor({1, 2}, 3); }, {"tensor", "3", "2"});
}

TEST_CASE("views pick the right elements") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor x = counting({2, 3});
  CHECK(reshape(x, {-1, 2}).shape() == Shape{3, 2});
  CHECK(flatten(counting({2, 3, 4}), 1).shape() == Shape{2, 12});
  CHECK(squeeze(unsqueeze(x, -1), 2).shape() == x.shape());
  check_values(transpose(x), {0, 3, 1, 4, 2, 5});
  check_values(permute(counting({2, 1, 2}), {2, 0, -2}), {0, 2, 1, 3});
  check_values(expand(counting({2, 1}), {-1, 2}), {0, 0, 1, 1});
  check_values(flip(x, {0, 1}), {5, 4, 3, 2, 1, 0});
  check_values(slice(x, 1, -2), {1, 2, 4, 5});
  check_values(slice(x, 1, -99, 99, 2), {0, 2, 3, 5});
  check_values(slice(x, 1, 1, to_end, to_end), {1, 4});
  CHECK(slice(x, 1, 2, 1).shape() == Shape{2, 0});
  check_values(select(x, 0, -1), {3, 4, 5});
  check_values(diff(square(x)), {1, 3, 7, 9});
  check_error([&] { return reshape(x, {4, -1}); }, {"reshape", "[2, 3]", "[4, -1]"});
  check_error([&] { return permute(x, {0, 0}); }, {"permute", "[0, 0]"});
  check_error([&] { return expand(x, {4, 3}); }, {"expand", "[4, 3]"});
  check_error([&] { return slice(x, 2, 0); }, {"slice", "axis", "2"});
  check_error([&] { return slice(x, 0, 0, 1, 0); }, {"slice", "step"});
  check_error([&] { return select(x, 1, 3); }, {"select", "3"});
}

TEST_CASE("joining and padding") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor x = list({1, 2, 3});
  check_values(concat({x, zeros(0), full(1, 0.5)}), {1, 2, 3, 0.5});
  check_values(stack({x, -x}, 1), {1, -1, 2, -2, 3, -3});
  check_values(pad(x, 2, 1, Padding::zeros, 9), {9, 9, 1, 2, 3, 9});
  check_values(pad(x, 2, 1, Padding::border), {1, 1, 1, 2, 3, 3});
  check_values(pad(x, 2, 1, Padding::reflection), {3, 2, 1, 2, 3, 2});
  check_values(pad(x, 2, 1, Padding::circular), {2, 3, 1, 2, 3, 1});
  check_values(pad(x, -1, 1), {2, 3, 0});
  check_values(pad(x, 1, -3), {0});
  check_values(pad(ones({1, 1}), {1, 0}, {0, 1}), {0, 0, 1, 0});
  check_error([&] { return pad(x, 3, 0, Padding::reflection); }, {"pad", "3"});
  check_error([&] { return pad(x, {1, 1}, {1, 1}); }, {"pad", "[1, 1]"});
  check_error([] { return concat({ones({2, 3}), ones({2, 2})}); }, {"concat", "[2, 3]", "[2, 2]"});
  check_error([] { return stack({}); }, {"stack", "none"});
}

TEST_CASE("gathers and scatters count negative indices from the end, and name a bad one") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor x = counting({2, 3});
  const Tensor index = reshape(list({2, -3}), {1, 2});
  check_values(gather(x, 1, index), {2, 0});
  check_values(index_select(x, 1, list({-1, 0})), {2, 0, 5, 3});
  check_values(scatter_add(x, 1, index, full({2, 2}, 10)), {10, 1, 12, 3, 4, 5});
  check_values(x, {0, 1, 2, 3, 4, 5});
  check_error([&] { eval({gather(x, 1, index + 5)}); }, {"gather", "7", "size 3"});
  check_error([&] { eval({scatter_add(x, 1, index - 1, x)}); }, {"scatter_add", "-4", "size 3"});
  check_error([&] { eval({index_select(x, 0, list({2}))}); }, {"index_select", "2", "size 2"});
  for (const Tensor& source : {ones({2, 3}), expand(counting(3), {2, 3}), counting({1, 3})}) {
    check_error([&] { eval({index_select(source, 0, list({0, 9}))}); }, {"index_select", "9"});
  }
  check_error([&] { return gather(x, 1, x); }, {"gather", "f32"});
  check_error([&] { return gather(x, 1, zeros({3, 1}, DType::i64)); }, {"gather", "[3, 1]"});
}

TEST_CASE("reductions and products") {
  const BackendScope use(GENERATE(Backend::reference, Backend::cpu));
  const Tensor x = counting({2, 3});
  check_values(sum(x, 0), {3, 5, 7});
  check_close(sum(x, {}), x);
  CHECK(mean(x, -1, true).shape() == Shape{2, 1});
  check_values(mean(list({1, 2})), {1.5});
  check_values(min(x, 1), {0, 3});
  check_values(max(tensor({1, NAN, 2}, 3)), {NAN});
  check_values(argmax(tensor({1, 3, 3, 0, NAN, 5}, {2, 3}), 1), {1, 1});
  check_values(sum(zeros({0, 2}), 0), {0, 0});
  check_values(softmax(tensor({1000, 1000}, 2)), {0.5, 0.5});
  check_values(log_softmax(tensor({0, -1000}, 2)), {0, -1000});
  check_values(matmul(x, transpose(x)), {5, 14, 14, 50});
  check_values(matmul(list({1, 2}), cast(x, DType::i32)), {6, 9, 12});
  check_values(matmul(ones({2, 0}), ones({0, 1})), {0, 0});
  CHECK(matmul(ones({5, 1, 2, 3}), ones({4, 3, 6})).shape() == Shape{5, 4, 2, 6});
  check_error([] { return max(zeros({0, 2}), 0); }, {"max", "[0, 2]"});
  check_error([&] { return sum(x, {0, -2}); }, {"sum", "once"});
  check_error([&] { return matmul(x, x); }, {"matmul", "[2, 3]"});
}

TEST_CASE("a hundred million f32 ones sum exactly") {
  CHECK(sum(ones(100'000'000)).item() == 1e8);
  check_values(sum(ones({20'000'000, 3}), 0), {2e7, 2e7, 2e7});
}

}  // namespace
}  // namespace weft::test
