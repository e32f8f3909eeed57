// Matrix products, in every layout that their sizes can lead to.
#include <set>

#include "backends/gpu/products/layout.hpp"
#include "backends/gpu/products/matmul.hpp"
#include "gpu/devices.hpp"

namespace weft::test {
namespace {

gpu::ProductLayout layout_of(std::int64_t m, std::int64_t k, std::int64_t n) {
  return gpu::lay_out(gpu::matmul_product({DType::f32, {}, m, n, k, {k, 1}, {n, 1}}, {gpu::Slot::output}));
}

Tensor product_of(const Tensors& x) { return matmul(x[0], x[1]); }

TEST_CASE("small products, transposed, broadcast and long", "[products]") {
  on_each_device([](Backend) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      if (dtype == DType::f64 && !runs_in_full()) continue;
      for (const Shape& size : {Shape{1, 1, 1}, {17, 3, 15}, {65, 33, 130}, {300, 900, 1}, {3, 90000, 2}}) {
        INFO("m, k, n = " << size);
        check_on_whole_numbers(product_of, {{size[0], size[1]}, {size[1], size[2]}}, dtype);
        check_on_whole_numbers([](const Tensors& x) { return matmul(x[0], transpose(x[1])); },
                               {{2, 1, size[0], size[1]}, {3, size[2], size[1]}}, dtype);
      }
    }
  });
}

TEST_CASE("products at the edges of their tiles", "[products]") {
  on_each_device([](Backend) {
    std::vector<Shape> sizes = {{1021, 67, 2039}, {150, 9001, 140}};
    if (runs_in_full()) {
      sizes.insert(sizes.end(), {{63, 99, 32001},
                                 {32001, 99, 63},
                                 {31, 99, 32001},
                                 {32001, 99, 31},
                                 {15, 99, 32001},
                                 {32001, 99, 15},
                                 {7, 99, 32001},
                                 {701, 99, 703},
                                 {15, 200, 8001},
                                 {351, 200, 349}});
    }
    std::set<std::pair<std::int64_t, std::int64_t>> tiles;
    for (const Shape& size : sizes) {
      INFO("m, k, n = " << size);
      const gpu::Tile tile = layout_of(size[0], size[1], size[2]).tile.value_or(gpu::Tile{1, 0, 0});
      tiles.emplace(tile.rows(), tile.columns());
      check_on_whole_numbers(product_of, {{size[0], size[1]}, {size[1], size[2]}});
    }
    CHECK_FALSE(tiles.contains({0, 0}));
    CHECK(tiles.size() == (runs_in_full() ? 11 : 2));
  });
}

TEST_CASE("a large product keeps 8 x 8 sums in a thread, and a thin one fills its tiles") {
  const gpu::Tile large = layout_of(4096, 4096, 4096).tile.value_or(gpu::Tile{});
  CHECK(large.work_rows * large.work_columns == 64);
  for (const std::int64_t thin : {16, 32, 64}) {
    CHECK(layout_of(thin, 1024, 1 << 18).tile.value_or(large).rows() == thin);
    CHECK(layout_of(1 << 18, 1024, thin).tile.value_or(large).columns() == thin);
  }
  CHECK_FALSE(layout_of(4096, 4096, 1).tile.has_value());
  CHECK(layout_of(1 << 20, 256, 1).lanes >= 32);
  CHECK(layout_of(32, 1 << 20, 32).parts > 1);
}

TEST_CASE("a product's epilogue may keep the product, check indices and give other dtypes", "[products]") {
  on_each_device([](Backend) {
    for (const Shape& size : {Shape{5, 7}, {700, 650}}) {
      std::mt19937 random(1);
      const Tensor a = uniform(random, {size[0], 40}), b = uniform(random, {40, size[1]});
      const Tensor table = uniform(random, 9), picks = uniform(random, size[1], DType::i64, -9, 8);
      check_against_reference(
          [&](Impl) -> Tensors {
            const Tensor product = matmul(a, b);
            return {product, tanh(product * 0.5 + gather(table, 0, picks)), cast(product, DType::f64)};
          },
          1e-5);
      check_error([&] { eval({matmul(a, b) + gather(table, 0, picks + 20)}); }, {"gather"});
    }
  });
}

}  // namespace
}  // namespace weft::test
