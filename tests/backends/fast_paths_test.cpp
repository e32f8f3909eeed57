// The interpreter's fast paths, at sizes that reach them, against the reference backend.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

void check_like_reference(const std::function<Tensors()>& build) {
  Tensors actual = build();
  for (const Tensor& alone : actual) eval({alone});
  const BackendScope use(Backend::reference);
  const Tensors expected = build();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CAPTURE(i);
    check_close(actual[i], expected[i]);
  }
}

TEST_CASE("programs of bytes wrap and compare as wider lanes do") {
  std::mt19937 random(1);
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 21}, Shape{70, 1001}}) {
    CAPTURE(shape);
    const Tensor a = uniform(random, shape, DType::u8, 0, 256), b = uniform(random, shape, DType::u8, 0, 256);
    const Tensor row = uniform(random, shape[1], DType::u8, 0, 256), flags = evaluated(a < b);
    check_like_reference([&] {
      return Tensors{a + b,
                     a * b - row,
                     maximum(a, row),
                     clamp(a, 9, 200),
                     remainder(a, b),
                     a + b < a,
                     where(flags, a, 7),
                     flags & !equal(a, row),
                     cast(a, DType::boolean),
                     cast(flags, DType::u8),
                     max(a, 1),
                     min(a, 0),
                     max(flags),
                     transpose(a) + 1};
    });
  }
}

TEST_CASE("sums and extremes of rows are right at any length, and find a NaN anywhere") {
  std::mt19937 random(2);
  for (const std::int64_t length : {7, 8, 9, 31, 49, 64, 100, 1000, 3073, 20'001}) {
    for (const DType dtype : {DType::f32, DType::f64, DType::i32, DType::i64}) {
      CAPTURE(length, dtype);
      Tensor x = cast(uniform(random, {37, length}, DType::i32, -99, 99), dtype);
      if (dtype == DType::f32 || dtype == DType::f64)
        x = where(equal(arange(length), uniform(random, {37, 1}, DType::i64, 0, 2.0 * static_cast<double>(length))),
                  NAN, x);
      eval({x});
      check_like_reference([&] { return Tensors{sum(x, 1), max(x, 1), min(x, 1), max(x)}; });
    }
  }
}

TEST_CASE("picked rows and columns are copied whole, and their indices checked") {
  std::mt19937 random(3);
  for (const std::int64_t width : {8, 9, 33, 127, 700}) {
    for (const DType dtype : {DType::u8, DType::f32, DType::f64}) {
      CAPTURE(width, dtype);
      const Tensor x = uniform(random, {2, 300, width}, dtype, 0, 200),
                   rows = uniform(random, 411, DType::i64, -300, 300);
      const Tensor columns = uniform(random, 20, DType::i32, -8, 8);
      check_like_reference([&] {
        return Tensors{index_select(x, 1, rows), index_select(x, 2, columns), flip(x, 2), flip(x, 1),
                       index_select(index_select(slice(x, 0, 1, 2), 1, rows), 2, columns)};
      });
      CHECK_THROWS_AS(eval({index_select(x, 1, concat({rows, full({1}, 300, DType::i64)}, 0))}), Error);
      CHECK_THROWS_AS(eval({index_select(x, 2, columns + width)}), Error);
    }
  }
}

TEST_CASE("results that are made in place leave their neighbours alone") {
  std::mt19937 random(4);
  for (const std::int64_t width : {17, 1000, 1030, 2063}) {
    for (const DType dtype : {DType::f32, DType::f64}) {
      CAPTURE(width, dtype);
      const Tensor x = uniform(random, {301, width}, dtype), row = uniform(random, width, dtype);
      check_like_reference([&] {
        // The flip is stored for the maximum, and then overwritten.
        const Tensor spent = concat({flip(x, 0), x}, 0);
        return Tensors{x + row, concat({x * row, x - row}, 1), concat({x * row, x - row}, 0),
                       (spent - max(spent, 0, true)) * spent};
      });
    }
  }
}

}  // namespace
}  // namespace weft::test
