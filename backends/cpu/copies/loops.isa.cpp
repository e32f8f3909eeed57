// Copying rows of picked elements.
#include "backends/cpu/copies/loops.hpp"

#include <cstddef>

namespace weft::cpu::WEFT_ISA {
namespace {

// For short runs, calling memcpy takes longer than the copy.
constexpr std::size_t piece_bytes = 32, longest_inline_bytes = 512;

template <class T>
[[gnu::always_inline]] inline void copy_rising(T* __restrict to, const T* from, std::int64_t length) {
  constexpr std::int64_t piece = piece_bytes / sizeof(T);
  if (length < piece || length * sizeof(T) > longest_inline_bytes) {
    __builtin_memcpy(to, from, length * sizeof(T));
    return;
  }
  for (std::int64_t i = 0; i < length - piece; i += piece) {
    __builtin_memcpy(to + i, from + i, piece_bytes);
    asm("");  // Or the compiler would make a call of the loop again.
  }
  // The last piece overlaps the one before it.
  __builtin_memcpy(to + length - piece, from + length - piece, piece_bytes);
}

template <class T, class CopyRow>
[[gnu::always_inline]] inline void for_each_picked_row(const PickedRows picked, const CopyRow& copy_row) {
  constexpr std::int64_t rows_ahead = 16;
  const auto source = [&](std::int64_t row) {
    return static_cast<const T*>(picked.from) + row * picked.from_row + picked.starts[row * picked.starts_row];
  };
  for (std::int64_t row = 0; row < picked.rows; ++row) {
    // The CPU cannot guess where the next rows are.
    if (row + rows_ahead < picked.rows) __builtin_prefetch(source(row + rows_ahead));
    copy_row(static_cast<T*>(picked.to) + row * picked.to_row, source(row));
  }
}

template <class T>
void copy_picked(const PickedRows& picked) {
  const std::int64_t width = picked.width;
  if (picked.run_count == 0) {
    return for_each_picked_row<T>(picked, [width, offsets = picked.offsets](T* __restrict to, const T* from) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < width; ++i) to[i] = from[offsets[i]];
    });
  }
  if (picked.run_count == 1 && !picked.runs->falls) {
    return for_each_picked_row<T>(
        picked, [width, first = picked.runs->first](T* to, const T* from) { copy_rising(to, from + first, width); });
  }
  for_each_picked_row<T>(picked, [&](T* __restrict to, const T* row) {
    for (const PickedRun* run = picked.runs; run < picked.runs + picked.run_count; ++run) {
      const T* const from = row + run->first;
      const std::int64_t length = run->count;
      if (run->falls) {
        for (std::int64_t i = 0; i < length; ++i) to[i] = from[-i];
      } else {
        copy_rising(to, from, length);
      }
      to += length;
    }
  });
}

PickLoops::Copy find_picked_copy(std::int64_t element_bytes) {
  if (element_bytes == 1) return copy_picked<std::uint8_t>;
  return element_bytes == 4 ? copy_picked<std::uint32_t> : copy_picked<std::uint64_t>;
}

}  // namespace

const PickLoops pick_loops = {find_picked_copy};

}  // namespace weft::cpu::WEFT_ISA
