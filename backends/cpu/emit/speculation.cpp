#include "backends/cpu/emit/speculation.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/emit/maps.hpp"

namespace weft::cpu::jit {
namespace {

using detail::Opcode;

/// minimum or maximum of x and a bound, assuming that it is x.
int unbounded(Opcode opcode, DType dtype, int x, int bound, Builder& builder, Guard& guard) {
  const bool is_real = detail::is_floating(dtype), is_floor = opcode == Opcode::maximum;
  if (const std::optional<double> limit = builder.constant_of(bound, is_real); limit && std::isfinite(*limit)) {
    // Where a zero meets a zero the bound's sign wins. Adding +0 gives that for +0.
    const bool is_zero = is_real && *limit == 0;
    if (!(is_zero && std::signbit(*limit)) &&
        guard.assume_within(x, is_real, is_floor ? *limit : Facts().low, is_floor ? Facts().high : *limit))
      return is_zero ? builder.make(Op::add_real, x, bound) : x;
  }
  const int low = is_floor ? bound : x, high = is_floor ? x : bound;
  const int is_inside =
      lower_map(builder, is_real ? Opcode::less : Opcode::less_equal, dtype, DType::boolean, {low, high, -1});
  return guard.assume(is_inside, true) ? x : lower_map(builder, opcode, dtype, dtype, {x, bound, -1});
}

std::optional<int> unsaturated(int x, Builder& builder, Guard& guard) {
  const auto [base, constant] = builder.as_offset(x, true);
  const int integer = builder.make(Op::to_i32, base);
  if (!guard.assume_within(integer, false, -exact_whole, exact_whole)) return {};
  return builder.make(Op::add_i32, integer, builder.integer(static_cast<std::int32_t>(constant)));
}

}  // namespace

Speculation::Speculation(const std::vector<Statement>& code) : code_(code), feeds_address_(code.size()) {
  for (const Statement& statement : code) {
    Source source = statement.is<op::Load>() ? Source::data : Source::positions;
    for (const int value : statement.operands) source = value < 0 ? source : std::max(source, sources_[value]);
    sources_.push_back(has_columns(statement.level) ? source : Source::uniform);
  }
  for (std::size_t i = code.size(); i-- > 0;) {
    for (int k = 0; k < std::ssize(code[i].operands); ++k) {
      const bool feeds = code[i].is<op::Load, op::Store>() ? k == the_offsets : static_cast<bool>(feeds_address_[i]);
      if (feeds && code[i].operands[k] >= 0) feeds_address_[code[i].operands[k]] = true;
    }
  }
}

bool Speculation::is_candidate(int value) const {
  const Statement& statement = code_[value];
  if (!statement.is<op::Map>() || !feeds_address_[value]) return false;
  const Opcode opcode = statement.as<op::Map>()->opcode;
  if (opcode == Opcode::cast)
    return statement.dtype == DType::i32 && detail::is_floating(code_[statement.operands[0]].dtype);
  return (detail::is_floating(statement.dtype) || statement.dtype == DType::i32) &&
         (opcode == Opcode::clamp || opcode == Opcode::minimum || opcode == Opcode::maximum ||
          opcode == Opcode::select);
}

bool Speculation::is_tested_by(int condition, int value, int depth) const {
  constexpr int deepest = 4;
  if (condition < 0 || !code_[condition].is<op::Map>() || code_[condition].dtype != DType::boolean || depth > deepest)
    return false;
  return std::ranges::any_of(code_[condition].operands,
                             [&](int operand) { return operand == value || is_tested_by(operand, value, depth + 1); });
}

std::optional<int> Speculation::lower(const Statement& map, std::array<int, 3> operands, Builder& builder,
                                      Guard& guard) const {
  const Opcode opcode = map.as<op::Map>()->opcode;
  const auto source = [&](int operand) { return sources_[map.operands[operand]]; };
  if (opcode == Opcode::cast) return unsaturated(operands[0], builder, guard);
  if (opcode == Opcode::select) {
    const auto claim = [&](int arm) {
      return std::pair(source(arm), is_tested_by(map.operands[0], map.operands[arm]));
    };
    const bool truth = claim(1) > claim(2);
    if (claim(1) == claim(2) || !guard.assume(operands[0], truth)) return {};
    return operands[truth ? 1 : 2];
  }
  if (opcode == Opcode::clamp) {
    if (source(0) <= std::max(source(1), source(2))) return {};
    const int raised = unbounded(Opcode::maximum, map.dtype, operands[0], operands[1], builder, guard);
    return unbounded(Opcode::minimum, map.dtype, raised, operands[2], builder, guard);
  }
  if (source(0) <= source(1)) return {};
  return unbounded(opcode, map.dtype, operands[0], operands[1], builder, guard);
}

}  // namespace weft::cpu::jit
