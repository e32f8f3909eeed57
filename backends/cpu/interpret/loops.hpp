// The precompiled loops that a nest's statements run as, each over one box's lanes.
#pragma once

#include "backends/cpu/interpret/walk.hpp"
#include "backends/cpu/simd/isa.hpp"
#include "core/graph/primitive.hpp"

namespace weft::cpu {

template <class T>
using LaneOf = std::conditional_t<sizeof(T) == 1, std::int32_t, T>;

/// Bit i of `uniform` marks operand i as one block. Computes the padding too. `out` is none of the operands.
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

/// Touches just the walk's lanes and elements.
using TransferLoop = void (*)(void* to, const void* from, const Walk& walk);
/// Wraps negative indices. Returns the first lane that is out of range, or -1.
using CheckLoop = int (*)(void* out, const void* indices, std::int64_t size, int count);

struct MemoryLoops {
  TransferLoop (*load)(int element_bytes, int lane_bytes);
  TransferLoop (*store)(int element_bytes, int lane_bytes);
  TransferLoop (*accumulate)(DType dtype);
  void (*add_taps)(int real_bytes, void* to, const Taps& taps);
  /// Of positions and a key.
  MapLoop (*random)(DType position, DType result);
  CheckLoop (*check)(DType dtype);
};
WEFT_PER_ISA(MemoryLoops, memory_loops)

/// Totals are f64 for floats, and i64 for the rest.
struct ReduceLoops {
  void (*start)(void* totals, int count);
  /// Each row goes into the totals of the columns.
  void (*add_rows)(void* totals, const void* values, Grid lanes);
  /// Row r goes into total r * step.
  void (*fold_rows)(void* totals, const void* values, Grid lanes, int step);
};

struct ReductionLoops {
  ReduceLoops (*find)(detail::Reduction reduction, DType dtype);
  ReduceLoops (*find_for_bytes)(detail::Reduction reduction);
  bool (*are_finite)(int real_bytes, const void* values, int count);
};
WEFT_PER_ISA(ReductionLoops, reduction_loops)

}  // namespace weft::cpu
