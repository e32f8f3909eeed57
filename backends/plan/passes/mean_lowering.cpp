#include <bit>
#include <cmath>
#include <limits>

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

// sum(x) / n where that is finite. Elsewhere the same of x times a power of two that keeps the sum in range, which
// would not do everywhere: it loses the smallest numbers.
int append_mean(Graph& graph, int x, const TensorType& result) {
  const TensorType source = graph[x].type, flags = {result.shape, DType::boolean};
  const auto number = [&](double value, const TensorType& type) {
    const double rounded = type.dtype == DType::f32 ? static_cast<float>(value) : value;
    return graph.append({prim::Scalar{std::bit_cast<Word>(rounded), true}, type});
  };
  const auto apply = [&](Opcode opcode, const TensorType& type, Few<int, 3> inputs) {
    return graph.append({prim::Map{opcode}, type, std::move(inputs)});
  };
  const auto sum_over = [&](int terms, double divisor) {
    const int total = graph.append({prim::Reduce{Reduction::sum}, result, {terms}});
    return apply(Opcode::divide, result, {total, number(divisor, result)});
  };
  const std::int64_t terms = detail::numel(source.shape) / std::max<std::int64_t>(detail::numel(result.shape), 1);
  const auto count = static_cast<double>(terms);
  const double scale = std::ldexp(1.0, -static_cast<int>(std::bit_width(static_cast<std::uint64_t>(terms))));
  const int plain = sum_over(x, count);
  const int scaled = sum_over(apply(Opcode::multiply, source, {x, number(scale, source)}), count * scale);
  const int magnitude = apply(Opcode::abs, result, {plain});
  const int is_finite =
      apply(Opcode::less, flags, {magnitude, number(std::numeric_limits<double>::infinity(), result)});
  return apply(Opcode::select, result, {is_finite, plain, scaled});
}

}  // namespace

Graph lower_means(Graph graph) {
  return rewrite(std::move(graph), [&](Graph& into, Value&& value, int) {
    const auto* reduce = value.as<prim::Reduce>();
    const bool is_mean = reduce != nullptr && reduce->reduction == Reduction::mean;
    if (!is_mean) return into.append(std::move(value));
    return append_mean(into, value.inputs[0], value.type);
  });
}

}  // namespace weft::plan
