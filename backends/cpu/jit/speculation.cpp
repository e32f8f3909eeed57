#include "backends/cpu/jit/speculation.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/jit/maps.hpp"

namespace weft::cpu::jit {
namespace {

using detail::Opcode;
using Kind = LoopCall::Kind;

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

Speculation::Speculation(const std::vector<LoopCall>& calls, const Segmentation& segmentation)
    : calls_(calls), feeds_address_(calls.size()) {
  for (const LoopCall& call : calls) {
    Source source = call.kind == Kind::load ? Source::data : Source::positions;
    for (const int value : registers_read(call)) source = std::max(source, sources_[value]);
    sources_.push_back(call.width == Width::block ? Source::uniform : source);
  }
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) {
    if (call->kind == Kind::load || call->kind == Kind::store || call->kind == Kind::queue) {
      feeds_address_[call->operands[1]] = true;
    } else if (feeds_address_[call->result]) {
      for (const int value : registers_read(*call)) feeds_address_[value] = true;
    }
  }
  std::ptrdiff_t most = 0;
  for (int i = 0; i < std::ssize(segmentation.segments); ++i) {
    // Later segments follow its choice vector by vector, so they must have the same vectors.
    if (segmentation.segments[i].width != Width::current) continue;
    const auto count =
        std::ranges::count_if(segmentation.segments[i].calls, [&](int call) { return is_candidate(calls[call]); });
    if (count > most) segment_ = i;
    most = std::max(most, count);
  }
}

bool Speculation::is_candidate(const LoopCall& call) const {
  if (call.kind != Kind::map || !feeds_address_[call.result]) return false;
  if (call.opcode == Opcode::cast)
    return call.dtype == DType::i32 && detail::is_floating(calls_[call.operands[0]].dtype);
  return (detail::is_floating(call.dtype) || call.dtype == DType::i32) &&
         (call.opcode == Opcode::clamp || call.opcode == Opcode::minimum || call.opcode == Opcode::maximum ||
          call.opcode == Opcode::select);
}

bool Speculation::is_tested_by(int condition, int value, int depth) const {
  constexpr int deepest = 4;
  const LoopCall& call = calls_[condition];
  if (call.kind != Kind::map || call.dtype != DType::boolean || depth > deepest) return false;
  return std::ranges::any_of(call.operands,
                             [&](int operand) { return operand == value || is_tested_by(operand, value, depth + 1); });
}

std::optional<int> Speculation::lower(const LoopCall& map, std::array<int, 3> operands, Builder& builder,
                                      Guard& guard) const {
  if (!is_candidate(map)) return {};
  const auto source = [&](int operand) { return sources_[map.operands[operand]]; };
  if (map.opcode == Opcode::cast) return unsaturated(operands[0], builder, guard);
  if (map.opcode == Opcode::select) {
    const auto claim = [&](int arm) {
      return std::pair(source(arm), is_tested_by(map.operands[0], map.operands[arm]));
    };
    const bool truth = claim(1) > claim(2);
    if (claim(1) == claim(2) || !guard.assume(operands[0], truth)) return {};
    return operands[truth ? 1 : 2];
  }
  if (map.opcode == Opcode::clamp) {
    if (source(0) <= std::max(source(1), source(2))) return {};
    const int raised = unbounded(Opcode::maximum, map.dtype, operands[0], operands[1], builder, guard);
    return unbounded(Opcode::minimum, map.dtype, raised, operands[2], builder, guard);
  }
  if (source(0) <= source(1)) return {};
  return unbounded(map.opcode, map.dtype, operands[0], operands[1], builder, guard);
}

}  // namespace weft::cpu::jit
