// In f64 throughout: among 50,000 classes, a draw of 24 bits would favour the least likely ones.
#include <bit>
#include <cmath>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

// A bad row takes an index out of range, which reports it when the draw is evaluated.
enum class Fault : std::uint8_t { none, bad_weight, too_few };
constexpr IndexCheck multinomial_check = {
    "multinomial", [](std::int64_t fault, std::int64_t) -> std::string {
      return fault == static_cast<int>(Fault::bad_weight)
                 ? "expected finite weights of 0 or more, got one that is not; for logits, take their softmax first"
                 : "expected a weight above 0 in each row, and one for each draw without replacement; got too few";
    }};

/// The first class whose running total is above a uniform share of the whole, by bisection.
Tensor drawn_with_replacement(const Tensor& weights, std::int64_t count) {
  const std::int64_t classes = weights.size(1);
  const Shape shape = {weights.size(0), count};
  const Tensor totals = cumsum(weights, 1);
  const Tensor target =
      rand(shape, DType::f64) * take(totals, 1, constant(static_cast<double>(classes - 1), DType::i64, shape));
  Tensor below = constant(0, DType::i64, shape);
  for (auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(classes))); step > 0;
       step /= 2) {
    const Tensor next = minimum(below + step, classes - 1);
    below = where(take(totals, 1, maximum(next - 1, 0)) <= target, next, below);
  }
  return below;
}

}  // namespace

Tensor multinomial(const Tensor& weights, std::int64_t count, FlagArgument replacement) {
  constexpr auto op = "multinomial";
  const OpScope scope(op);
  const Shape& shape = type_of(op, weights).shape;
  if (shape.empty() || shape[-1] == 0)
    fail(op, "expected weights [..., classes] with at least one class, got {}", shape);
  if (count < 1 || (!replacement && count > shape[-1]))
    fail(op, "expected a count of at least 1, and without replacement at most the {} classes; got {}", shape[-1],
         count);
  const Shape result = with_size(shape, rank_of(shape) - 1, count);
  check_shape(op, result);

  const Tensor given = reshaped(as_dtype(make_leaf(weights, false), DType::f64), {numel(shape) / shape[-1], shape[-1]});
  const Tensor is_sound = all((given >= 0) & (given < HUGE_VAL), 1, true);
  const Tensor has_enough = sum(given > 0, 1, true) >= (replacement ? 1 : count);
  const auto code = [](Fault fault) { return constant(static_cast<int>(fault), DType::i64); };
  const Tensor fault =
      where(is_sound, where(has_enough, code(Fault::none), code(Fault::too_few)), code(Fault::bad_weight));

  const Tensor shares = given / max(given, 1, true);
  // Each class rings after an exponential time, at the rate of its weight. The first to ring are drawn.
  const auto rings = [&] {
    return where(given > 0, log(-log1p(-rand(given.shape(), DType::f64))) - log(given), HUGE_VAL);
  };
  const Tensor drawn =
      replacement || count == 1 ? drawn_with_replacement(shares, count) : topk(rings(), count, 1, false).indices;
  return reshaped(drawn + take(constant(0, DType::i64, {1, 1}), 1, fault, &multinomial_check), result);
}

}  // namespace weft
