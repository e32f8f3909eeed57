#include <array>
#include <numeric>
#include <sstream>

#include "support/limits.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

template <class T>
std::string printed(const T& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

TEST_CASE("a shape is a checked list of at most 8 sizes") {
  const std::size_t n = 2;
  const Shape shape = {n, 3};
  CHECK(shape.size() == 2);
  CHECK(shape[-1] == 3);
  CHECK(Shape(5) == Shape{5});
  CHECK(Shape{}.empty());
  CHECK(printed(shape) == "[2, 3]");
  check_error([&] { return shape[2]; }, {"Shape", "[2, 3]", "2"});
  check_error([] { return Shape(std::vector<std::int64_t>(9, 1)); }, {"8", "9"});
}

TEST_CASE("a tensor knows its type at once and its data when read") {
  const Tensor x = tensor({1, 2, 3, 4, 5, 6}, {2, 3}) * 2;
  CHECK(x.shape() == Shape{2, 3});
  CHECK(x.size(-1) == 3);
  CHECK(!x.is_evaluated());
  CHECK(x.data<float>()[4] == 10);
  CHECK(x.is_evaluated());
  CHECK(cost_of({x}).kernels == 0);
  CHECK(x.to_vector<int>() == std::vector{2, 4, 6, 8, 10, 12});
  check_error([&] { return x.data<double>(); }, {"data", "f32", "f64"});
  check_error([&] { return x.item(); }, {"item", "[2, 3]"});
}

TEST_CASE("a tensor that holds nothing is refused by name") {
  const Tensor nothing;
  check_error([&] { return nothing.shape(); }, {"shape", "nothing"});
  check_error([&] { return nothing + 1; }, {"operator+", "nothing"});
  check_error([&] { return sum(nothing); }, {"sum", "nothing"});
  check_error([&] { return concat({ones(1), nothing}); }, {"concat", "nothing"});
  check_error([&] { eval({nothing}); }, {"eval", "nothing"});
}

TEST_CASE("from_data copies, and borrow keeps the owner for as long as it is needed") {
  auto values = std::make_shared<std::array<double, 3>>(std::array{1.0, 2.0, 3.0});
  const std::weak_ptr<void> watch = values;
  const Tensor copy = from_data(*values, 3);
  const std::span view(*values);
  Tensor borrowed = borrow(view, 3, std::move(values));
  CHECK(borrowed.data<double>().data() == view.data());
  CHECK(copy.data<double>().data() != view.data());
  const Tensor doubled = borrowed * 2;
  borrowed = Tensor();
  CHECK(!watch.expired());
  check_values(doubled, {2, 4, 6});
  CHECK(watch.expired());
  check_error([] { return from_data(std::vector<float>(5), {2, 3}); }, {"from_data", "6", "5"});
}

TEST_CASE("tensors print as NumPy's do") {
  CHECK(printed(tensor({1, 2.5, -3, 4}, {2, 2})) == "[[ 1.   2.5]\n [-3.   4. ]]");
  CHECK(printed(tensor({1e-6, 1.25}, 2, DType::f64)) == "[1.00e-06 1.25e+00]");
  CHECK(printed(tensor({0, 1}, 2) / 0) == "[nan inf]");
  CHECK(printed(arange(3) > 0) == "[False  True  True]");
  CHECK(printed(full({}, 2)) == "2.0");
  CHECK(printed(zeros({0, 3})) == "[]");
  CHECK(printed(arange(2000)) == "[   0    1    2 ... 1997 1998 1999]");
  CHECK(printed(reshape(arange(4), {2, 1, 2})) == "[[[0 1]]\n\n [[2 3]]]");
}

TEST_CASE("a shape that overflows, or memory that is not there, throws and leaves the library usable") {
  constexpr std::int64_t large = std::int64_t{1} << 40;
  check_error([] { return zeros({large, large}); }, {"zeros", "2^56"});
  check_error([] { return zeros({large, 0, large}); }, {"zeros", "2^56"});
  check_error([] { return zeros({large, 1}) + zeros({1, large}); }, {"operator+", "2^56"});
  check_error([] { return zeros({-1}); }, {"zeros", "[-1]"});
  const Tensor small = ones(3) * 2;
  const std::int64_t live = stats().live_bytes;
  check_error([&] { eval({small, ones({large, 1024})}); }, {"out of memory"});
  CHECK(stats().live_bytes == live);
  check_values(small, {2, 2, 2});

  const rlim_t in_use = address_space_in_use();
  if (in_use == 0) return;
  const ResourceLimit limit(RLIMIT_AS, in_use + 200'000'000);
  check_error([] { eval({ones(400'000'000)}); }, {"out of memory", "1600000000"});
  check_error([] { return linspace(0, 1, 400'000'000); }, {"out of memory"});
  check_values(small + 1, {3, 3, 3});
}

TEST_CASE("iterators from two calls of shape() make one range") {
  const Tensor x = zeros({1, 3, 4, 5});
  CHECK(std::vector<std::int64_t>(x.shape().begin() + 2, x.shape().end()) == std::vector<std::int64_t>{4, 5});
  const Parameter p(zeros({2, 7}));
  CHECK(std::accumulate(p.shape().begin(), p.shape().end(), std::int64_t{0}) == 9);
  CHECK(zeros({}).shape().begin() == zeros({}).shape().end());
}

TEST_CASE("a dtype prints its name") {
  std::ostringstream text;
  text << DType::boolean << ' ' << ones(1).dtype();
  CHECK(text.str() == "boolean f32");
}

}  // namespace
}  // namespace weft::test
