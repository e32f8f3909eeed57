// The precompiled loops that a kernel program's instructions run as, each over one tile's lanes.
//
// A register is an array of lanes, padded to whole blocks. Booleans (0 or 1) and u8 sit in i32 lanes, unless the
// program has nothing but bytes. A register that is uniform over the tile has one block only.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cpu/isa.hpp"
#include "core/graph/primitive.hpp"

namespace weft::cpu {

inline constexpr int block_lanes = 16;

template <class T>
using LaneOf = std::conditional_t<sizeof(T) == 1, std::int32_t, T>;

/// Bit i of `uniform` marks operand i. Computes the padding too. `out` is none of the operands.
using MapLoop = void (*)(void* out, const void* a, const void* b, const void* c, int count, unsigned uniform);

struct MapLoops {
  /// `operand` is the dtype of the last operand.
  MapLoop (*find)(detail::Opcode opcode, DType operand, DType result);
  MapLoop (*find_for_bytes)(detail::Opcode opcode, DType result);
};
WEFT_PER_ISA(MapLoops, map_loops)

/// Those of the maps that have a file of their own.
struct PowerLoops {
  MapLoop pow_f32, pow_f64, remainder_f32, remainder_f64, remainder_i32, remainder_i64;
};
WEFT_PER_ISA(PowerLoops, power_loops)

/// Where a tile's lanes lie in a buffer.
enum class Pattern : std::uint8_t {
  runs,     ///< `run` neighbours from each i64 offset.
  repeats,  ///< `run` times the element at each i64 offset. For loads only.
  spaced,   ///< Every `run`th element, for `run` from 2 to 4: interleaved coordinates or channels.
  narrow,   ///< An i32 offset for each lane.
  wide,     ///< An i64 offset for each lane.
  // As narrow, where the offsets are known to come in runs of `run` lanes.
  narrow_runs,     ///< Neighbours: the rows of a table, or a pixel's channels.
  narrow_repeats,  ///< One element. For loads only.
};
constexpr bool is_narrow(Pattern pattern) {
  return pattern == Pattern::narrow || pattern == Pattern::narrow_runs || pattern == Pattern::narrow_repeats;
}
enum class Transfer : std::uint8_t { load, store, accumulate };

/// Touches memory for exactly `count` lanes. A load sets the padding to 0.
using TransferLoop = void (*)(void* to, const void* from, const void* offsets, int run, int count);
/// From `base` plus each lane's offset, which is i64 if `wide` was asked for and else i32. Computes the padding too.
using PositionLoop = void (*)(void* out, const void* offsets, std::int64_t base, std::uint64_t key, int count);
/// Wraps negative indices. Returns the first lane that is out of range, or -1.
using CheckLoop = int (*)(void* out, const void* indices, std::int64_t size, int count);

inline constexpr int shortest_folded_row = 8;

/// Totals have a lane for each lane of the tile, f64 for floats and i64 for the rest.
struct ReduceLoops {
  void (*start)(void* totals, int count);
  void (*add)(void* totals, const void* values, int count);
  /// [outer, length, inner] -> [outer, inner], in place.
  void (*fold)(void* totals, int outer, int length, int inner);
  /// All three at once, for values that are whole rows of `length`, or one shorter row: a total for each row.
  void (*fold_rows)(void* totals, const void* values, int length, int count);
};

struct ReductionLoops {
  ReduceLoops (*find)(detail::Reduction reduction, DType dtype);
  ReduceLoops (*find_for_bytes)(detail::Reduction reduction);
};
WEFT_PER_ISA(ReductionLoops, reduction_loops)

struct MemoryLoops {
  TransferLoop (*transfer)(Transfer transfer, Pattern pattern, DType dtype);
  TransferLoop (*transfer_bytes)(Transfer transfer, Pattern pattern);
  PositionLoop (*position)(bool is_random, bool wide, DType dtype);
  CheckLoop (*check)(DType dtype);
};
WEFT_PER_ISA(MemoryLoops, memory_loops)

}  // namespace weft::cpu
