#include <cmath>
#include <sstream>

#include "support/primitives.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

// A tensor of the shape that is a dense array, a transposed one, a strided window or a broadcast.
Tensor viewed(std::mt19937& random, const Shape& shape, DType dtype) {
  const double reach = dtype < DType::f32 ? 100 : 4;
  const auto data = [&](const Shape& sizes) {
    return dtype == DType::boolean ? uniform(random, sizes) > 0 : uniform(random, sizes, dtype, -reach, reach);
  };
  switch (between(random, 0, 3)) {
    case 0: return data(shape);
    case 1: return transpose(data({shape[0], shape[2], shape[1]}));
    case 2: return slice(data({shape[0], shape[1], 2 * shape[2] + 1}), 2, 1, to_end, 2);
    default: return expand(data({shape[0], 1, shape[2]}), shape);
  }
}

TEST_CASE("every primitive agrees between reference and cpu") {
  std::mt19937 random(2);
  for (const PrimitiveCase& primitive : primitive_cases()) {
    for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
      if (dtype == DType::boolean && !primitive.takes_booleans) continue;
      for (const std::int64_t longest : {3, 40, 700}) {
        const Shape shape = {between(random, 1, 3), between(random, 1, 5), between(random, 1, longest)};
        const Tensor a = viewed(random, shape, dtype);
        const Tensor b = viewed(random, shape, dtype);
        const Tensor expected = primitive.apply(a, b);
        {
          const BackendScope use(Backend::reference);
          eval({expected});
        }
        INFO(primitive.name << " of dtype " << static_cast<int>(dtype) << " and shape " << shape);
        const DType result = expected.dtype();
        check_close(primitive.apply(a, b), expected, result == DType::f64 ? 1e-12 : (result == DType::f32 ? 1e-5 : 0));
      }
    }
  }
}

TEST_CASE("random graphs agree between reference and cpu") { check_random_graphs(Backend::cpu, 0, 800); }

TEST_CASE("sums, scatters and products have the same bits for any number of threads") {
  std::mt19937 random(3);
  const Tensor x = uniform(random, {600, 700});
  const Tensor index = uniform(random, 600 * 700, DType::i64, 0, 1000);
  const auto with_threads = [&](int count) {
    set_num_threads(count);
    Tensors results = {sum(exp(x)), sum(x, 0), scatter_add(zeros(1000), 0, index, flatten(x)), matmul(x, transpose(x))};
    eval(results);
    return results;
  };
  const Tensors alone = with_threads(1);
  const Tensors together = with_threads(8);
  for (std::size_t i = 0; i < alone.size(); ++i) check_close(together[i], alone[i]);
  check_error([] { set_num_threads(0); }, {"set_num_threads", "0"});
}

TEST_CASE("large products agree, whichever side is cut") {
  std::mt19937 random(4);
  const Tensor a = uniform(random, {2, 70, 400}, DType::f64);
  const Tensor b = uniform(random, {90, 70}, DType::f64);
  const auto products = [&] { return Tensors{matmul(b, a), matmul(transpose(a), transpose(b))}; };
  const Tensors actual = products();
  eval(actual);
  const BackendScope use(Backend::reference);
  const Tensors expected = products();
  for (std::size_t i = 0; i < actual.size(); ++i) check_close(actual[i], expected[i], 1e-12);
}

TEST_CASE("kernel programs address more than 2^31 elements") {
  constexpr std::int64_t rows = 3'000'000'000;
  const Tensor positions = reshape(arange(2 * rows), {rows, 2});
  check_values(index_select(positions, 0, tensor({1, -1}, 2, DType::i32)), {2, 3, 2 * rows - 2, 2 * rows - 1});
}

TEST_CASE("the elementary functions agree with the C library's over the whole range of both dtypes") {
  using Unary = Tensor (*)(const Tensor&);
  const std::vector<std::pair<const char*, Unary>> functions = {
      {"exp", exp},           {"log", log},         {"sqrt", sqrt},   {"sin", sin},   {"cos", cos},    {"tanh", tanh},
      {"softplus", softplus}, {"sigmoid", sigmoid}, {"floor", floor}, {"ceil", ceil}, {"round", round}};
  std::vector<double> values = {0, INFINITY, NAN, 87.5, 88.4, 88.7, 88.8, 95, 103, 708.9, 709.5, 709.9, 720, 744};
  for (int power = -1074; power < 1024; ++power) values.push_back(std::ldexp(1.37, power));
  const Tensor positive = from_data(values, values.size());
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensor x = cast(concat({positive, -positive}), dtype);
    const std::vector<double> arguments = x.to_vector<double>();
    const double relative = dtype == DType::f32 ? 2e-6 : 1e-14, least_step = dtype == DType::f32 ? 0x1p-149 : 0x1p-1074;
    for (const auto& [name, function] : functions) {
      const std::vector<double> actual = function(x).to_vector<double>();
      const BackendScope use(Backend::reference);
      const std::vector<double> expected = function(x).to_vector<double>();
      std::ostringstream wrong;
      for (std::size_t i = 0; i < actual.size(); ++i) {
        const double a = actual[i], e = expected[i];
        const bool is_right = std::isfinite(e) ? std::abs(a - e) <= relative * std::abs(e) + least_step
                                               : a == e || (std::isnan(a) && std::isnan(e));
        if (!is_right) wrong << name << '(' << arguments[i] << ") = " << a << ", not " << e << "; ";
      }
      INFO(dtype << ' ' << wrong.str().substr(0, 400));
      CHECK(wrong.str().empty());
    }
  }
}

}  // namespace
}  // namespace weft::test
