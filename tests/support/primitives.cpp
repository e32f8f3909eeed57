#include "support/primitives.hpp"

namespace weft::test {
namespace {

using X = const Tensor&;

// Repeats some positions along the last axis, and skips others.
Tensor jumbled(X like) { return expand(remainder(square(arange(like.size(-1))), like.size(-1)), like.shape()); }
Tensor positive(X x) { return abs(x) + 0.5; }

}  // namespace

const std::vector<PrimitiveCase>& primitive_cases() {
  static const std::vector<PrimitiveCase> cases = {
      {"cast to boolean", [](X a, X) { return cast(a, DType::boolean); }},
      {"cast to u8", [](X a, X) { return cast(a, DType::u8); }},
      {"cast to i32", [](X a, X) { return cast(a, DType::i32); }},
      {"cast to i64", [](X a, X) { return cast(a, DType::i64); }},
      {"cast to f64", [](X a, X b) { return cast(a, DType::f64) * b; }},
      {"negate", [](X a, X b) { return -a * b; }, false},
      {"abs", [](X a, X b) { return abs(a) * b; }},
      {"floor", [](X a, X b) { return floor(a) * b; }},
      {"ceil", [](X a, X b) { return ceil(a) * b; }},
      {"round", [](X a, X b) { return round(a) * b; }},
      {"sqrt", [](X a, X) { return sqrt(positive(a)); }},
      {"exp", [](X a, X) { return exp(a / 8); }},
      {"log", [](X a, X) { return log(positive(a)); }},
      {"sin", [](X a, X) { return sin(a); }},
      {"cos", [](X a, X) { return cos(a); }},
      {"tanh", [](X a, X) { return tanh(a); }},
      {"sigmoid", [](X a, X) { return sigmoid(a); }},
      {"expm1", [](X a, X) { return expm1(a / 8); }},
      {"erf", [](X a, X) { return erf(a); }},
      {"atan2", [](X a, X b) { return atan2(a, positive(b)); }},
      {"gelu", [](X a, X) { return gelu(a); }},
      {"softplus", [](X a, X) { return softplus(a); }},
      {"relu", [](X a, X b) { return relu(a) * leaky_relu(b); }},
      {"add", [](X a, X b) { return square(a + b); }},
      {"subtract", [](X a, X b) { return square(a - b); }, false},
      {"multiply", [](X a, X b) { return a * b; }},
      {"divide", [](X a, X b) { return a / positive(b); }},
      {"pow", [](X a, X b) { return pow(positive(a), b / 64); }},
      {"remainder", [](X a, X b) { return square(remainder(a, b)); }, false},
      {"minimum", [](X a, X b) { return square(minimum(a, b)); }},
      {"maximum", [](X a, X b) { return square(maximum(a, b)); }},
      {"clamp", [](X a, X b) { return square(clamp(a, b, flip(b, -1))); }},
      {"compare", [](X a, X b) { return ((a < b) | equal(a, 1)) & !((a >= 2) & not_equal(a, b)); }},
      {"select", [](X a, X b) { return square(where(a <= b, a, b)); }},
      {"reshape", [](X a, X b) { return flatten(a) * flatten(transpose(b)); }},
      {"permute", [](X a, X) { return square(transpose(a, 0, -1)); }},
      {"broadcast", [](X a, X b) { return a * slice(b, -2, 0, 1) * slice(b, -1, 0, 1); }},
      {"slice", [](X a, X) { return square(slice(a, -1, 1, to_end, 2)); }},
      {"pad", [](X a, X) { return square(pad(a, {1, 0}, {0, 2}, Padding::zeros, 1)); }},
      {"concat", [](X a, X b) { return square(concat({a, b, a}, -1)); }},
      {"gather", [](X a, X b) { return gather(a, -1, jumbled(a)) * b; }},
      {"scatter_add", [](X a, X b) { return square(scatter_add(a, -1, jumbled(a), b)); }},
      {"sum", [](X a, X b) { return sum(a * b, 0) * sum(a); }},
      {"min", [](X a, X) { return square(min(a, -1)); }},
      {"max", [](X a, X) { return square(max(a, 0)); }},
      {"softmax", [](X a, X b) { return softmax(a, 0) * log_softmax(b); }},
      {"matmul", [](X a, X b) { return matmul(a, transpose(b)); }},
  };
  return cases;
}

}  // namespace weft::test
