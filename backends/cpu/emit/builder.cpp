#include "backends/cpu/emit/builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::cpu::jit {
namespace {

std::uint32_t bits_of(double integer) { return static_cast<std::uint32_t>(static_cast<std::int32_t>(integer)); }

std::optional<bool> decide_less(const Facts& a, const Facts& b) {
  if (a.high < b.low) return true;
  return a.low >= b.high ? std::optional(false) : std::nullopt;
}

std::optional<bool> opposite(std::optional<bool> truth) { return truth ? std::optional(!*truth) : std::nullopt; }

}  // namespace

std::size_t Builder::Hash::operator()(const VectorInstruction& instruction) const {
  auto hash = static_cast<std::size_t>(instruction.op);
  hash += static_cast<std::size_t>(instruction.immediate);
  for (const int field : {instruction.operands[0], instruction.operands[1], instruction.place})
    hash = hash * 8191 + static_cast<std::size_t>(field);
  return hash;
}

std::int64_t lane_of_integer(std::int32_t number, int lane_bytes) {
  const std::uint64_t bits = static_cast<std::uint32_t>(number);
  return static_cast<std::int64_t>(lane_bytes == 4 ? bits : bits << 32 | bits);
}

std::int64_t lane_of_real(double number, int lane_bytes) {
  return lane_bytes == 4 ? std::bit_cast<std::uint32_t>(static_cast<float>(number))
                         : std::bit_cast<std::int64_t>(number);
}

bool Builder::is(int value, std::int32_t number) const {
  return constant_of(value, false) && nodes_[value].instruction.immediate == lane_of_integer(number, lane_bytes_);
}

int Builder::unfolded(const VectorInstruction& instruction, Depth depth) {
  const auto [entry, is_new] = numbers_.try_emplace(instruction, size());
  if (!is_new) return entry->second;
  const Op op = instruction.op;
  const std::array<int, 3>& operands = instruction.operands;
  Node node = {instruction, depth, op == Op::gather, {}};
  for (const int operand : operands) {
    if (operand < 0) continue;
    node.depth = std::max(node.depth, nodes_[operand].depth);
    node.follows_gather = node.follows_gather || nodes_[operand].follows_gather;
  }
  node.facts.is_whole = op == Op::round_real;
  if (op == Op::to_real) node.facts = of_converted_integer;
  if (op == Op::add_real || op == Op::subtract_real || op == Op::multiply_real)
    node.facts.is_whole = facts_of(operands[0], true).is_whole && facts_of(operands[1], true).is_whole;
  nodes_.push_back(node);
  return entry->second;
}

std::optional<double> Builder::constant_of(int value, bool is_real) const {
  if (value < 0 || nodes_[value].instruction.op != Op::constant) return {};
  const std::int64_t lane = nodes_[value].instruction.immediate;
  if (is_real && lane_bytes_ == 8) return std::bit_cast<double>(lane);
  const auto bits = static_cast<std::int32_t>(lane);
  return is_real ? static_cast<double>(std::bit_cast<float>(bits)) : bits;
}

Offset Builder::as_offset(int value, bool is_real) const {
  Offset offset = {value, 0};
  for (;;) {
    const Node& node = nodes_[offset.base];
    const std::optional<double> term = constant_of(node.instruction.operands[1], is_real);
    if (node.instruction.op != (is_real ? Op::add_real : Op::add_i32) || !term) return offset;
    if (is_real && !(node.facts.is_whole && std::abs(offset.constant + *term) <= exact_whole)) return offset;
    offset = {node.instruction.operands[0], offset.constant + *term};
    if (!is_real) return offset;  // Sums of constants are folded already.
  }
}

Facts Builder::facts_of(int value, bool is_real) const {
  if (const std::optional<double> number = constant_of(value, is_real))
    return std::isnan(*number) ? Facts() : Facts{*number, *number, true, *number == std::floor(*number)};
  const auto [base, constant] = as_offset(value, is_real);
  Facts facts = nodes_[base].facts;
  if (!facts.is_within(is_real ? exact_whole : safe_integer) || std::abs(constant) > safe_integer)
    return nodes_[value].facts;
  facts.low += constant;
  facts.high += constant;
  return facts;
}

std::optional<bool> Builder::decide(const VectorInstruction& comparison) const {
  const Op op = comparison.op;
  const bool is_real =
      op == Op::less_real || op == Op::less_equal_real || op == Op::equal_real || op == Op::unequal_real;
  if (!is_real && op != Op::equal_i32 && op != Op::greater_i32) return {};
  const int left = comparison.operands[0], right = comparison.operands[1];
  const Facts a = facts_of(left, is_real), b = facts_of(right, is_real);
  if (is_real && !(a.is_number && b.is_number)) return {};
  if (op == Op::less_real) return decide_less(a, b);
  if (op == Op::greater_i32) return decide_less(b, a);
  if (op == Op::less_equal_real) return opposite(decide_less(b, a));
  const Offset x = as_offset(left, is_real), y = as_offset(right, is_real);
  std::optional<bool> is_equal;
  if (a.high < b.low || b.high < a.low) is_equal = false;
  if (left == right || (x.base == y.base && (!is_real || nodes_[x.base].facts.is_within(exact_whole))))
    is_equal = x.constant == y.constant;
  return op == Op::unequal_real ? opposite(is_equal) : is_equal;
}

int Builder::with_truth(int value) {
  const std::optional<bool> truth = value < 0 ? std::nullopt : nodes_[value].facts.truth;
  return truth ? mask(*truth) : value;
}

int Builder::plus(int value, std::uint32_t constant) {
  if (constant == 0) return value;
  return unfolded({Op::add_i32, {value, integer(static_cast<std::int32_t>(constant)), -1}});
}

// Constants move outwards, as in (y + 1) * 512 + (x + 1) = (y * 512 + x) + 513, so that gathers come to share offsets.
std::optional<int> Builder::fold_integers(Op op, int a, int b) {
  if (op != Op::add_i32 && op != Op::subtract_i32 && op != Op::multiply_i32) return {};
  const std::optional<double> constant = constant_of(b, false);
  const Offset x = as_offset(a, false), y = constant ? Offset{-1, *constant} : as_offset(b, false);
  const std::uint32_t first = bits_of(x.constant), second = bits_of(y.constant);
  if (op != Op::multiply_i32) {
    const int base = constant ? x.base : unfolded({op, {x.base, y.base, -1}});
    return plus(base, op == Op::add_i32 ? first + second : first - second);
  }
  if (!constant) return {};
  if (second == 1) return a;
  const int product = std::has_single_bit(second)
                          ? unfolded({Op::shift_left, {x.base, -1, -1}, std::countr_zero(second)})
                          : unfolded({op, {x.base, b, -1}});
  return plus(product, first * second);
}

std::optional<int> Builder::fold_masks(Op op, int a, int b, int c) {
  if (op == Op::bit_and && (a == b || is(b, -1) || is(a, 0))) return a;
  if (op == Op::bit_and && (is(b, 0) || is(a, -1))) return b;
  if (op == Op::bit_or && (a == b || is(b, 0) || is(a, -1))) return a;
  if (op == Op::bit_or && (is(b, -1) || is(a, 0))) return b;
  if (op == Op::bit_xor && is(b, -1) && (is(a, 0) || is(a, -1))) return mask(is(a, 0));
  if (op != Op::blend) return {};
  if (b == c || is(a, 0)) return b;
  if (is(a, -1)) return c;
  const VectorInstruction condition = nodes_[a].instruction;
  if (condition.op == Op::bit_xor && is(condition.operands[1], -1)) return make(op, condition.operands[0], c, b);
  if (condition.op == Op::less_real && condition.operands == std::array{c, b, -1}) return make(Op::min_real, c, b);
  if (is(b, 0)) return make(Op::bit_and, a, c);
  if (is(c, 0)) return make(Op::and_not, a, b);
  return {};
}

int Builder::make(Op op, int a, int b, int c) {
  a = with_truth(a);
  b = with_truth(b);
  c = with_truth(c);
  if (info_of(op).commutes && constant_of(a, false)) std::swap(a, b);
  if (const std::optional<double> term = constant_of(b, true); term && op == Op::subtract_real && !std::isnan(*term))
    return make(Op::add_real, a, real(-*term));
  if (const std::optional<int> folded = fold_integers(op, a, b)) return *folded;
  if (const std::optional<int> folded = fold_masks(op, a, b, c)) return *folded;
  const VectorInstruction instruction = {op, {a, b, c}};
  if (const std::optional<bool> outcome = decide(instruction)) return mask(*outcome);
  return with_truth(unfolded(instruction));
}

void Listing::add_operands_of(const VectorInstruction& effect) {
  const auto is_missing = [&](int operand) { return operand >= 0 && values_[operand] < 0; };
  for (std::vector<int> path(effect.operands.rbegin(), effect.operands.rend()); !path.empty();) {
    const int node = path.back();
    if (!is_missing(node)) {
      path.pop_back();
      continue;
    }
    const VectorInstruction& instruction = graph_[node].instruction;
    const auto* missing = std::ranges::find_if(instruction.operands, is_missing);
    if (const std::optional<VectorInstruction> fetch = is_in_memory(instruction.op) ? std::nullopt : elsewhere_(node)) {
      values_[node] = append(code, *fetch);
    } else if (missing != instruction.operands.end()) {
      path.push_back(*missing);
    } else {
      values_[node] = append(code, renumbered(instruction, values_));
    }
  }
}

void Listing::add(const VectorInstruction& effect) {
  add_operands_of(effect);
  append(code, renumbered(effect, values_));
}

}  // namespace weft::cpu::jit
