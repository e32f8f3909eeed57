// The precompiled loops that a kernel program's instructions run as, each over one tile's lanes.
//
// A register is an array of lanes, padded to whole blocks. Booleans (0 or 1) and u8 sit in i32 lanes. A register
// that is uniform over the tile has one block only.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cpu/isa.hpp"
#include "core/primitive.hpp"

namespace weft::cpu {

inline constexpr int block_lanes = 16;

template <class T>
using LaneOf = std::conditional_t<sizeof(T) == 1, std::int32_t, T>;

/// Bit i of `uniform` marks operand i. Computes the padding too. `out` is none of the operands.
using MapLoop = void (*)(void* out, const void* a, const void* b, const void* c, int count, unsigned uniform);

struct MapLoops {
  /// `operand` is the dtype of the last operand.
  MapLoop (*find)(detail::Opcode opcode, DType operand, DType result);
};
WEFT_PER_ISA(MapLoops, map_loops)

/// Where a tile's lanes lie in a buffer.
enum class Pattern : std::uint8_t {
  runs,     ///< `run` neighbours from each i64 offset.
  repeats,  ///< `run` times the element at each i64 offset. For loads only.
  spaced,   ///< Every `run`th element, for `run` from 2 to 4: interleaved coordinates or channels.
  narrow,   ///< An i32 offset for each lane.
  wide,     ///< An i64 offset for each lane.
};
enum class Transfer : std::uint8_t { load, store, accumulate };

/// Touches memory for exactly `count` lanes. A load sets the padding to 0.
using TransferLoop = void (*)(void* to, const void* from, const void* offsets, int run, int count);
/// From `base` plus each lane's offset, which is i64 if `wide` was asked for and else i32. Computes the padding too.
using PositionLoop = void (*)(void* out, const void* offsets, std::int64_t base, std::uint64_t key, int count);
/// Wraps negative indices. Returns the first lane that is out of range, or -1.
using CheckLoop = int (*)(void* out, const void* indices, std::int64_t size, int count);

/// Totals have a lane for each lane of the tile, f64 for floats and i64 for the rest.
struct ReduceLoops {
  void (*start)(void* totals, int count);
  void (*add)(void* totals, const void* values, int count);
  /// [outer, length, inner] -> [outer, inner], in place.
  void (*fold)(void* totals, int outer, int length, int inner);
};

struct MemoryLoops {
  TransferLoop (*transfer)(Transfer transfer, Pattern pattern, DType dtype);
  PositionLoop (*position)(bool is_random, bool wide, DType dtype);
  CheckLoop (*check)(DType dtype);
  ReduceLoops (*reduce)(detail::Reduction reduction, DType dtype);
};
WEFT_PER_ISA(MemoryLoops, memory_loops)

}  // namespace weft::cpu
