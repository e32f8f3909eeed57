// The cpu backend's matrix products, each way of them.
#include <array>

#include "backends/cpu/tasks/threads.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Whole numbers from -2 to 2, whose sums are exact in any order. The last two axes are stored either way round.
Tensor draw_matrices(std::mt19937& random, const Shape& batch, std::int64_t rows, std::int64_t columns, DType dtype) {
  const bool is_transposed = between(random, 0, 1) == 1;
  std::vector<std::int64_t> sizes(batch.begin(), batch.end());
  sizes.insert(sizes.end(), {is_transposed ? columns : rows, is_transposed ? rows : columns});
  const Tensor stored = evaluated(round(2 * uniform(random, sizes, dtype)));
  return is_transposed ? transpose(stored) : stored;
}

void check_product(const Tensor& a, const Tensor& b) {
  CAPTURE(a.shape(), b.shape(), a.dtype());
  check_close(matmul(a, b), sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2));
}

TEST_CASE("products are exact on whole numbers, at sizes around every block") {
  constexpr std::array sides = {1, 2, 3, 5, 6, 7, 8, 9, 13, 16, 17, 31, 33, 64, 65, 130, 257, 400, 1100};
  std::mt19937 random(1);
  const auto side = [&] { return std::int64_t{sides[between(random, 0, sides.size() - 1)]}; };
  for (int draw = 0; draw < 600; ++draw) {
    const std::int64_t m = side(), n = side(), k = side();
    if (m * n * k > 4'000'000) continue;
    const DType dtype = draw % 3 == 0 ? DType::f64 : DType::f32;
    const Shape batch = draw % 5 == 0 ? Shape{3} : Shape{};
    const Tensor a = draw_matrices(random, batch, m, k, dtype);
    check_product(a, draw_matrices(random, batch, k, n, dtype));
  }
}

TEST_CASE("batches of tiny matrices are exact, broadcast or not") {
  std::mt19937 random(2);
  for (int draw = 0; draw < 100; ++draw) {
    const std::int64_t m = between(random, 1, 9), n = between(random, 1, 9), k = between(random, 1, 9);
    const DType dtype = draw % 2 == 0 ? DType::f64 : DType::f32;
    const Tensor a = draw_matrices(random, {draw % 3 == 0 ? 1 : 3, 211}, m, k, dtype);
    check_product(a, draw_matrices(random, {3, draw % 5 == 0 ? 1 : 211}, k, n, dtype));
  }
}

TEST_CASE("a product's bits do not depend on how many threads it is cut for") {
  std::mt19937 random(3);
  for (const Shape& sides : {Shape{500, 300, 700}, Shape{3, 5000, 600}, Shape{5000, 2, 600}, Shape{40, 40, 30'000}}) {
    const Tensor a = uniform(random, {sides[0], sides[2]}), b = uniform(random, {sides[2], sides[1]});
    const auto cut_for = [&](int threads) {
      cpu::TaskProbe probe = {threads};
      cpu::task_probe = &probe;
      const Tensor product = evaluated(matmul(a, b));
      cpu::task_probe = nullptr;
      return product;
    };
    check_close(cut_for(1), cut_for(64));
  }
}

}  // namespace
}  // namespace weft::test
