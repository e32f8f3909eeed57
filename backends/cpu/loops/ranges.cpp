#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/loops/rewrites.hpp"

namespace weft::plan {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Range everything = {-infinity, infinity};
// Beyond this, doubles skip whole numbers.
constexpr double largest_exact = 0x1p52;

Range hull(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
Range smaller(Range a, Range b) { return {std::min(a.low, b.low), std::min(a.high, b.high)}; }
Range larger(Range a, Range b) { return {std::max(a.low, b.low), std::max(a.high, b.high)}; }

// A plan may run in another rounding mode than it was made in, so an end that is not exact moves outwards.
Range around(double rounded, bool is_exact) {
  return is_exact ? Range{rounded, rounded}
                  : Range{std::nextafter(rounded, -infinity), std::nextafter(rounded, infinity)};
}

Range sum(Range a, Range b) {
  const auto at = [](double x, double y) { return around(x + y, x + y - x == y && x + y - y == x); };
  return {at(a.low, b.low).low, at(a.high, b.high).high};
}

Range product(Range a, Range b) {
  Range all = {infinity, -infinity};
  for (const double x : {a.low, a.high}) {
    for (const double y : {b.low, b.high}) {
      if (std::isnan(x * y)) return everything;
      all = hull(all, around(x * y, std::fma(x, y, -(x * y)) == 0));
    }
  }
  return all;
}

/// The nearest T that is not above `end`, even if denormals are flushed.
template <class T>
double rounded_down(double end) {
  using Limits = std::numeric_limits<T>;
  if (end < Limits::lowest()) return -infinity;
  if (std::abs(end) < Limits::min()) return end < 0 ? -Limits::min() : 0;
  const auto near = static_cast<T>(std::min<double>(end, Limits::max()));
  return near > end ? std::nextafter(near, -Limits::infinity()) : near;
}

// An integer that may wrap can be anything.
Range as_stored(Range range, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) -> Range {
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(range.low) || std::isnan(range.high)) return everything;
      return {rounded_down<T>(range.low), -rounded_down<T>(-range.high)};
    } else {
      const Range all = {static_cast<double>(std::numeric_limits<T>::min()),
                         static_cast<double>(std::numeric_limits<T>::max())};
      const bool fits =
          range.low >= std::max(all.low, -largest_exact) && range.high <= std::min(all.high, largest_exact);
      return fits && dtype != DType::boolean ? range : all;
    }
  });
}

Range range_of_map(const Instruction& map, const Program& program, const std::vector<Range>& ranges) {
  const auto operand = [&](int i) { return map.operands[i] >= 0 ? ranges[map.operands[i]] : everything; };
  const Range a = operand(0), b = operand(1), c = operand(2);
  const Opcode opcode = map.opcode;
  if (opcode == Opcode::cast) {
    const bool truncates = detail::is_floating(program.code[map.operands[0]].dtype) && !detail::is_floating(map.dtype);
    return truncates ? hull({std::trunc(a.low), std::trunc(a.high)}, {0, 0}) : a;  // NaN gives 0.
  }
  if (opcode == Opcode::floor || opcode == Opcode::ceil || opcode == Opcode::round)
    return {std::floor(a.low), opcode == Opcode::floor ? std::floor(a.high) : std::ceil(a.high)};
  if (opcode == Opcode::negate) return {-a.high, -a.low};
  if (opcode == Opcode::abs) return {0, std::max(-a.low, a.high)};
  if (opcode == Opcode::add) return sum(a, b);
  if (opcode == Opcode::subtract) return sum(a, {-b.high, -b.low});
  if (opcode == Opcode::multiply) return product(a, b);
  if (opcode == Opcode::remainder && b.low > 0) return {0, b.high - (detail::is_floating(map.dtype) ? 0 : 1)};
  if (opcode == Opcode::minimum) return smaller(a, b);
  if (opcode == Opcode::maximum) return larger(a, b);
  if (opcode == Opcode::clamp) return smaller(larger(a, b), c);
  return opcode == Opcode::select ? hull(b, c) : everything;
}

Range range_of(const Instruction& instruction, const Program& program, const std::vector<Range>& ranges) {
  const Address& address = instruction.address;
  if (instruction.action == Action::map) return range_of_map(instruction, program, ranges);
  if (instruction.action == Action::check_index) return {0, static_cast<double>(instruction.immediate - 1)};
  if (instruction.action == Action::constant) {
    const double value = detail::is_floating(instruction.dtype) ? std::bit_cast<double>(instruction.immediate)
                                                                : static_cast<double>(instruction.immediate);
    return {value, value};
  }
  if (instruction.action != Action::position || !address.arguments.empty() || !address.registers.empty())
    return everything;
  std::int64_t last = address.constant;
  for (std::size_t axis = 0; axis < address.strides.size(); ++axis)
    last += address.strides[axis] * (program.extents[axis] - 1);
  return {static_cast<double>(address.constant), static_cast<double>(last)};
}

}  // namespace

std::vector<Range> find_ranges(const Program& program) {
  std::vector<Range> ranges;
  ranges.reserve(program.code.size());
  for (const Instruction& instruction : program.code)
    ranges.push_back(as_stored(range_of(instruction, program, ranges), instruction.dtype));
  return ranges;
}

}  // namespace weft::plan
