// What the compiler makes, and which dtypes its lanes hold.
#pragma once

#include <algorithm>

#include "backends/plan/ir/program.hpp"

namespace weft::cpu {

/// Runs over `rows` rows of `count` lanes, at the `places` that the table points to. It may move those on.
using CompiledLoop = void (*)(const void** places, int count, int rows);

// clang's UBSan would look for a signature in the bytes before the code.
#if defined(__clang__)
__attribute__((no_sanitize("function")))
#endif
inline void
run_compiled(CompiledLoop loop, const void** places, int count, int rows) {
  loop(places, count, rows);
}

/// Those of the real type that the program has more of.
inline int lane_bytes_of(const plan::Program& program) {
  const auto count = [&](DType dtype) { return std::ranges::count(program.code, dtype, &plan::Instruction::dtype); };
  return count(DType::f64) > count(DType::f32) ? 8 : 4;
}

constexpr DType real_of(int lane_bytes) { return lane_bytes == 8 ? DType::f64 : DType::f32; }
constexpr bool fits_lane(DType dtype, int lane_bytes) {
  return detail::is_floating(dtype) ? dtype == real_of(lane_bytes) : dtype != DType::i64;
}
/// Whether its elements are loaded into lanes as they are.
constexpr bool fills_lane(DType dtype, int lane_bytes) {
  return dtype == real_of(lane_bytes) || (dtype == DType::i32 && lane_bytes == 4);
}

}  // namespace weft::cpu
