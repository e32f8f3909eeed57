#include "backends/cpu/emit/guard.hpp"

#include <algorithm>
#include <cmath>

namespace weft::cpu::jit {

bool Guard::assume(int mask, bool truth) {
  if (const std::optional<double> bits = builder_.constant_of(mask, false)) return (*bits != 0) == truth;
  if (const std::optional<bool> known = builder_[mask].facts.truth) return *known == truth;
  if (!can_test(mask)) return false;
  const VectorInstruction made = builder_[mask].instruction;
  const int a = made.operands[0], b = made.operands[1];
  if (made.op == (truth ? Op::bit_and : Op::bit_or)) {
    if (!assume(a, truth) || !assume(b, truth)) return false;
  } else if (made.op == Op::bit_xor && builder_.constant_of(b, false) == -1) {
    if (!assume(a, !truth)) return false;
  } else {
    masks_[mask] = truth;
  }
  builder_.facts(mask).truth = truth;
  return true;
}

bool Guard::assume_within(int value, bool is_real, double low, double high) {
  const auto [base, constant] = builder_.as_offset(value, is_real);
  if (builder_.constant_of(base, is_real) || !can_test(base) || std::abs(constant) > safe_integer) return false;
  if (is_real && !builder_[base].facts.is_whole) return false;
  const int integer = is_real ? builder_.make(Op::to_i32, base) : base;
  const double bound = is_real ? exact_whole : safe_integer;
  Facts& facts = builder_.facts(integer);
  low = std::max({std::ceil(low) - constant, facts.low, -bound});
  high = std::min({std::floor(high) - constant, facts.high, bound});
  if (!(low <= high)) return false;
  if (low == facts.low && high == facts.high) return true;
  ranges_[integer] = {facts.low = low, facts.high = high};
  if (const VectorInstruction& made = builder_[integer].instruction; made.op == Op::to_i32) {
    const double slack = builder_[made.operands[0]].facts.is_whole ? 0 : 1;
    learn_of_real(made.operands[0], low - slack, high + slack);
  }
  return true;
}

// From a result back to its operands.
void Guard::learn_of_real(int value, double low, double high) {
  Facts& facts = builder_.facts(value);
  if (builder_.constant_of(value, true) || (facts.is_number && low <= facts.low && high >= facts.high)) return;
  facts.is_number = true;
  facts.low = std::max(facts.low, low);
  facts.high = std::min(facts.high, high);
  const VectorInstruction& made = builder_[value].instruction;
  if (made.op == Op::round_real) return learn_of_real(made.operands[0], low - 1, high + 1);
  const bool is_sum = made.op == Op::add_real || made.op == Op::subtract_real;
  if (!is_sum && made.op != Op::multiply_real && made.op != Op::divide_real) return;
  const auto size_of = [](const Facts& of) { return std::max(-of.low, of.high); };
  const std::array<double, 2> sizes = {size_of(builder_.facts_of(made.operands[0], true)),
                                       size_of(builder_.facts_of(made.operands[1], true))};
  for (const int side : {0, 1}) {
    // Twice, which leaves ample room for rounding.
    const double size = is_sum ? 2 * (size_of(facts) + sizes[1 - side]) : Facts().high;
    learn_of_real(made.operands[side], -size, size);
  }
}

// Nothing here may be folded, since the builder takes it all for true.
std::optional<int> Guard::test() {
  const auto made = [&](Op op, int a, int b) { return builder_.unfolded({op, {a, b, -1}}); };
  const auto wrapped = [&](double number) {
    return builder_.integer(static_cast<std::int32_t>(static_cast<std::int64_t>(number)));
  };
  std::optional<int> all;
  const auto require = [&](int mask) { all = all ? made(Op::bit_and, *all, mask) : mask; };
  for (const auto& [value, range] : ranges_) {
    // Moves the range down to the lowest i32, so that one comparison sees both ends.
    const double shift = std::numeric_limits<std::int32_t>::min() - range.first;
    const int moved = made(Op::add_i32, value, wrapped(shift));
    require(made(Op::greater_i32, wrapped(range.second + shift + 1), moved));
  }
  for (const auto& [mask, truth] : masks_) {
    if (builder_.decide(builder_[mask].instruction) == truth) continue;
    require(truth ? mask : made(Op::bit_xor, mask, builder_.mask(true)));
  }
  return all;
}

}  // namespace weft::cpu::jit
