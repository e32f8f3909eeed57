// The compiler's own form: straight-line code on one vector, an instruction for about each of the machine's. All lanes
// of a loop have one width, that of its reals: f32 or f64. A boolean is a mask, with all of a lane's bits set or none.
// In a lane of 64 bits an i32 stands twice, so that masks and integers need no instructions of their own.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::cpu::jit {

enum class Op : std::uint8_t {
  // These three are in memory already, so they need no vector register.
  constant,      ///< The bits of `immediate`.
  load,          ///< This vector's lanes of `place`, or those `part` vectors on.
  load_uniform,  ///< The first lanes of `place`.
  /// The running total numbered `immediate`, which has a vector register to itself.
  total,
  broadcast,    ///< The element of `immediate` bytes at `place`, throughout.
  load_narrow,  ///< As load, from elements of 32 bits to lanes of 64.
  masked_load,  ///< As load, but reads only where the operand is set, and gives 0 elsewhere.
  /// For each lane, `run` neighbours from `place` + operand + `immediate`. Those fill `run` vectors, and this is
  /// number `part` of them: see pair_loads.
  gather,
  live_lanes,  ///< The mask of the lanes that are not padding.
  first_lane,  ///< The operand's first lane, in all.
  add_real,
  subtract_real,
  multiply_real,
  multiply_add,  ///< a * b + c, rounded once.
  scale,         ///< a 2^b. Only AVX-512 has it.
  divide_real,
  min_real,  ///< a < b ? a : b, so b if either is NaN.
  max_real,
  sqrt_real,
  round_real,  ///< By the Rounding in `immediate`.
  less_real,
  less_equal_real,
  equal_real,
  unequal_real,
  to_i32,  ///< Towards zero. NaN and what is out of range give the lowest i32.
  to_real,
  add_i32,
  subtract_i32,
  multiply_i32,
  shift_left,  ///< By `immediate`.
  shift_real,  ///< Likewise, the bits of a whole lane.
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
  swap,  ///< Exchanges neighbouring blocks of `immediate` bytes.
  // These give no value.
  store,          ///< The reverse of load.
  store_narrow,   ///< The reverse of load_narrow.
  masked_store,   ///< (value, the live lanes).
  store_uniform,  ///< To the first lanes of `place`.
  set_total,      ///< Replaces the running total numbered `immediate`.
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
constexpr bool is_effect(Op op) { return op >= Op::store && op <= Op::guard; }

struct VectorInstruction {
  Op op;
  std::array<int, 3> operands = {-1, -1, -1};
  std::int64_t immediate = 0;
  int place = -1;  ///< One of the loop's.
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
Code pair_loads(const Code& code, int lane_bytes);

/// Where gathers with the same offsets read several rows of an image, the next boxes mostly want the rows below. The
/// last row's gather asks for those.
Code add_prefetches(Code code);

/// Takes turns between the runs of instructions that stop at `ends`, as far as their operands allow. The CPU looks too
/// few instructions ahead to overlap long chains by itself.
Code interleaved(const Code& code, const std::vector<std::size_t>& ends);

/// Memory that a loop reads or writes.
struct Place {
  enum class Base : std::uint8_t {
    table,    ///< Where entry `number` of the table of pointers points.
    scratch,  ///< `number` bytes from that table.
  };
  Base base;
  int number;
  bool has_pitch = false;     ///< Whether it has the lanes of all rows, a pitch apart.
  std::int64_t row_step = 0;  ///< Or else: the bytes that it moves on with each row.
  int row_offsets = -1;       ///< Or else: a place with an i64 for each row, in elements.
  bool is_stream = false;     ///< If so, what follows is prefetched.
  auto operator<=>(const Place&) const = default;
};

/// A loop over the vectors of a row. Each takes one of two versions, which give the same bits.
struct Pass {
  Code fast = {};
  Code general = {};  ///< For a last vector that is partly padding, and those that fail the guard.
};

/// The code for a box.
struct VectorLoop {
  int lane_bytes = 4;
  std::vector<Place> places = {};
  Code once = {}, before_row = {}, after_row = {};
  Pass columns = {}, elements = {};  ///< The first runs before the rows, if it has any code.
  /// If there is a column pass, a place. The pass notes each vector's version there, and the rows follow it.
  int versions = -1;
  bool has_general = false;  ///< If not, every vector is whole and there is no guard.
  /// If there is any, it takes `at_once` vectors, a power of two, for as long as there are that many whole ones.
  Code unrolled = {};
  int at_once = 1;
  int totals = 0;      ///< How many running ones the code has.
  int held_bytes = 0;  ///< The scratch space that it needs after the table, for what it passes to inner loops.

  /// With their titles.
  std::array<std::pair<const char*, const Code*>, 8> parts() const;
};

/// What follows an instruction's operands in its text.
std::string attributes_of(const VectorInstruction& instruction);
std::string to_text(const Code& code);
std::string to_text(const VectorLoop& loop);

}  // namespace weft::cpu::jit
