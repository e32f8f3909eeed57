// A vector whose operators add instructions to a builder, so that an elementary function's own code compiles it.
#pragma once

#include <tuple>

#include "backends/cpu/emit/builder.hpp"
#include "backends/cpu/loops/elementary.hpp"

namespace weft::cpu {
namespace jit {

/// A node, or a number that becomes one when it meets a node.
class Symbol {
 public:
  explicit Symbol(double number = 0) : number_(number) {}
  Symbol(Builder& builder, int node) : builder_(&builder), node_(node) {}

  bool can_scale() const { return builder_->can_scale(); }
  int node() const { return node_; }

  /// One of the operands must be a node.
  template <class... Symbols>
  static Symbol of(Op op, const Symbols&... operands) {
    Builder* builder = nullptr;
    ((builder = operands.builder_ != nullptr ? operands.builder_ : builder), ...);
    const std::array nodes = {(operands.builder_ != nullptr ? operands.node_ : builder->real(operands.number_))...};
    return {*builder, std::apply([&](auto... each) { return builder->make(op, each...); }, nodes)};
  }
  Symbol shifted_left(int bits) const {
    return {*builder_, builder_->unfolded({Op::shift_real, {node_, -1, -1}, bits})};
  }

  friend Symbol operator+(Symbol a, Symbol b) { return of(Op::add_real, a, b); }
  friend Symbol operator-(Symbol a, Symbol b) { return of(Op::subtract_real, a, b); }
  friend Symbol operator*(Symbol a, Symbol b) { return of(Op::multiply_real, a, b); }
  friend Symbol operator/(Symbol a, Symbol b) { return of(Op::divide_real, a, b); }
  friend Symbol operator&(Symbol a, Symbol b) { return of(Op::bit_and, a, b); }
  friend Symbol operator|(Symbol a, Symbol b) { return of(Op::bit_or, a, b); }
  friend Symbol operator^(Symbol a, Symbol b) { return of(Op::bit_xor, a, b); }
  friend Symbol operator<(Symbol a, Symbol b) { return of(Op::less_real, a, b); }
  friend Symbol operator>(Symbol a, Symbol b) { return b < a; }
  friend Symbol select(Symbol mask, Symbol if_set, Symbol if_clear) { return of(Op::blend, mask, if_clear, if_set); }
  friend Symbol abs(Symbol x) {
    const std::uint64_t sign = std::uint64_t{1} << (8 * x.builder_->lane_bytes() - 1);
    return x & Symbol(*x.builder_, x.builder_->bits(static_cast<std::int64_t>(sign - 1)));
  }

 private:
  Builder* builder_ = nullptr;
  int node_ = -1;
  double number_ = 0;
};

}  // namespace jit

template <>
struct Vectors<jit::Symbol> {
  using Symbol = jit::Symbol;
  static Symbol multiply_add(Symbol a, Symbol b, Symbol c) { return Symbol::of(jit::Op::multiply_add, a, b, c); }
  static bool can_scale(Symbol x) { return x.can_scale(); }
  static Symbol scaled(Symbol x, Symbol n) { return Symbol::of(jit::Op::scale, x, n); }
  static Symbol shifted_left(Symbol x, int bits) { return x.shifted_left(bits); }
};

}  // namespace weft::cpu
