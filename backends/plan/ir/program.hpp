// A kernel program: a short, typed register program over one index space, the same for every backend.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "core/graph/primitive.hpp"
#include "core/memory/few.hpp"

namespace weft::plan {

using detail::Few;
using detail::IndexCheck;
using detail::List;
using detail::Opcode;
using detail::Reduction;
using detail::Word;

/// A set of loop axes, bit i for axis i.
using AxisSet = std::uint32_t;
inline constexpr int max_loop_axes = 16;

/// `scale` times an argument or a register.
struct Term {
  int source;
  std::int64_t scale;
  auto operator<=>(const Term&) const = default;
};

/// An element offset: the sum of the four parts. None is ever negative.
struct Address {
  std::int64_t constant = 0;
  Few<std::int64_t, 3> strides;  ///< Times each loop axis's position.
  Few<Term, 1> arguments;        ///< Times the launch's arguments: slice and pad offsets.
  Few<Term, 1> registers;        ///< Times i32 or i64 registers: gather and scatter indices, in range.
  auto operator<=>(const Address&) const = default;
};

enum class Action : std::uint8_t {
  // These give a value: instruction i writes register i.
  constant,     ///< The Word `immediate`.
  argument,     ///< The Word arguments[immediate].
  position,     ///< The address itself, converted to the dtype.
  random,       ///< random_uniform(arguments[immediate], address).
  load,         ///< inputs[buffer][address].
  map,          ///< `opcode` of the operands.
  check_index,  ///< operands[0], plus `immediate` (the axis's size) if negative. If that is out of range the value
                ///< is 0 and the evaluation ends in throw_bad_index(check, operands[0], immediate).
  // These write operands[0] to outputs[buffer][address].
  store,       ///< No two positions share an address.
  accumulate,  ///< Adds to what is there. Addresses collide if they have registers, or no stride on some axis.
  reduce,      ///< Writes `reduction` over the program's reduced axes, on which the address has no stride.
};
constexpr bool is_effect(Action action) {
  return action == Action::store || action == Action::accumulate || action == Action::reduce;
}

struct Instruction {
  Action action = Action::constant;
  DType dtype = DType::f32;  ///< Of the value, or of the buffer written.
  Opcode opcode = Opcode::cast;
  Reduction reduction = Reduction::sum;
  const IndexCheck* check = detail::trusted;
  std::array<int, 3> operands = {-1, -1, -1};
  int buffer = -1;
  Word immediate = 0;
  Address address = {};
  /// The axes along which the value can change. It need be computed only once along the others.
  AxisSet varies = 0;
};

/// Or a mean.
inline bool is_sum(const Instruction& instruction) {
  return instruction.action == Action::reduce && info_of(instruction.reduction).folds_with == Opcode::add;
}

inline bool is_mean(const Instruction& instruction) {
  return instruction.action == Action::reduce && instruction.reduction == Reduction::mean;
}

/// Runs `code` once at every position of `extents`, in any order. No position reads what another writes.
struct Program {
  List<std::int64_t> extents;                    ///< Outermost first. At least one, and none is 0.
  AxisSet reduced = 0;                           ///< The axes that every `reduce` folds.
  List<Instruction> code;                        ///< Operands come before their readers.
  List<std::int64_t> input_sizes, output_sizes;  ///< Of the buffers, in elements.
};

/// The product of those axes' extents.
std::int64_t positions_along(const Program& program, AxisSet axes);
inline std::int64_t positions_of(const Program& program) { return positions_along(program, ~AxisSet{0}); }

/// The same program over `loops`, if each of those lies within one of its own: [6, 10] can become [2, 3, 10].
std::optional<Program> with_loops(const Program& program, std::span<const std::int64_t> loops);
/// Of each position's own element, in a buffer that has one for each.
Address dense_address(std::span<const std::int64_t> loops);

/// A power of two that keeps the sum of a mean's terms in range. It loses the smallest, so it is for a sum that
/// overflows.
double scale_of_mean(const Program& program);

/// Whether each position has read its own element of the input, and no other, by the time that it makes this store.
/// Never in a program with a mean of f64, which may be run again after an overflow.
bool is_spent_at(const Program& program, int input, const Instruction& store);

/// Joins equal instructions, and drops those that no effect needs.
Program tidied(const Program& program);

/// Calls visit(int&) for each register that an instruction reads.
template <class SomeInstruction, class Visit>
void for_each_register(SomeInstruction& instruction, const Visit& visit) {
  for (auto& operand : instruction.operands) {
    if (operand >= 0) visit(operand);
  }
  for (auto& term : instruction.address.registers) visit(term.source);
}

/// These add the same only for equal programs or instructions.
void add_to(detail::Key& key, const Program& program);
void add_to(detail::Key& key, const Instruction& instruction);

}  // namespace weft::plan
