// The compiler's own form: straight-line code on one vector of 32-bit lanes, an instruction for about each of the
// machine's. A boolean is a mask, with all of a lane's bits set or none.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::cpu::jit {

enum class Op : std::uint8_t {
  // These three are in memory already, so they need no vector register.
  constant,      ///< The bits of `immediate`.
  load,          ///< This vector's lanes of `place`.
  load_uniform,  ///< The first lanes of `place`.
  /// For each lane, `run` neighbours from `place` + operand + `immediate`. Those fill `run` vectors, and this is
  /// number `part` of them: see pair_loads.
  gather,
  // These look at one lane's offset only: the first's if `part` is 0, and else the last's.
  load_one,         ///< That lane's element, in all.
  load_run,         ///< That lane's element, with its neighbours in the others.
  masked_load_run,  ///< (offsets, mask). Likewise, but reads only where the mask is set, and gives 0 elsewhere.
  live_lanes,       ///< The mask of the lanes that are not padding.
  first_lane,       ///< The operand's first lane, in all.
  add_f32,
  subtract_f32,
  multiply_f32,
  divide_f32,
  min_f32,  ///< a < b ? a : b, so b if either is NaN.
  max_f32,
  sqrt_f32,
  round_f32,  ///< By the Rounding in `immediate`.
  less_f32,
  less_equal_f32,
  equal_f32,
  unequal_f32,
  to_i32,  ///< Towards zero. NaN and what is out of range give the lowest i32.
  to_f32,
  add_i32,
  subtract_i32,
  multiply_i32,
  shift_left,  ///< By `immediate`.
  min_i32,
  max_i32,
  abs_i32,
  equal_i32,
  greater_i32,
  bit_and,
  and_not,  ///< ~a & b.
  bit_or,
  bit_xor,
  blend,  ///< (mask, if_clear, if_set).
  // Within each four lanes, as x86's shufps, unpcklps and unpckhps.
  shuffle,
  unpack_low,
  unpack_high,
  // These give no value.
  store,          ///< To this vector's lanes of `place`.
  add_to_totals,  ///< To this vector's lanes of `place`, which are f64.
  guard,          ///< Leaves for the general version unless the mask is set in every lane.
  move,           ///< Between a vector register and memory. Only the allocator makes these.
};

/// As x86 numbers them.
enum Rounding : std::uint8_t { to_even, down, up };

struct OpInfo {
  const char* name;
  int arity;
  bool commutes = false;
};
OpInfo info_of(Op op);
constexpr bool is_in_memory(Op op) { return op == Op::constant || op == Op::load || op == Op::load_uniform; }
/// Its first operand has offsets into `place`.
constexpr bool is_lookup(Op op) {
  return op == Op::gather || op == Op::load_one || op == Op::load_run || op == Op::masked_load_run;
}
constexpr bool is_effect(Op op) { return op == Op::store || op == Op::add_to_totals || op == Op::guard; }

struct VectorInstruction {
  Op op;
  std::array<int, 3> operands = {-1, -1, -1};
  std::int32_t immediate = 0;
  int place = -1;  ///< One of the routine's registers.
  int run = 1, part = 0;
  std::int32_t prefetch = 0;  ///< Unless 0: a gather also asks for what lies so far past its first lane's element.
  auto operator<=>(const VectorInstruction&) const = default;
};

/// Instruction i gives value i, and operands come before their readers.
using Code = std::vector<VectorInstruction>;

inline int append(Code& code, const VectorInstruction& instruction) {
  code.push_back(instruction);
  return static_cast<int>(code.size()) - 1;
}
/// With each operand replaced by its entry in `values`.
VectorInstruction renumbered(VectorInstruction instruction, const std::vector<int>& values);

/// Joins gathers from neighbouring addresses. With x[i] and x[i + 1] for eight lanes, one 64-bit load for each lane
/// gives the two parts (x[i0], x[i0 + 1], x[i1], x[i1 + 1] | lanes 4 and 5) and (lanes 2 and 3 | lanes 6 and 7), and
/// one shuffle picks either result from those. Four neighbours take a 128-bit load for each lane, and a transpose.
Code pair_loads(const Code& code);

/// Where gathers with the same offsets read several rows of an image, the next tiles mostly want the rows below. The
/// last row's gather asks for those.
Code add_prefetches(Code code);

/// Makes code safe for a vector that is partly padding: such lanes gather what the first does, and add nothing.
Code mask_padding(const Code& code);

/// What follows an instruction's operands in its text.
std::string attributes_of(const VectorInstruction& instruction);
std::string to_text(const Code& code);

}  // namespace weft::cpu::jit
