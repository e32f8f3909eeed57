// A bounded cache of freed host blocks. Fresh pages cost a fault each, which outweighs most kernels.
#pragma once

#include <cstdint>

namespace weft::detail {

/// Aligned to 64 bytes, and never null. Throws an Error if the system has no more.
void* take_block(std::int64_t bytes);
void return_block(void* block, std::int64_t bytes) noexcept;

struct ScratchBlock {
  void* memory;
  std::int64_t bytes;
};
/// A block of at least `bytes`. Each thread keeps the last one that it returned, so tasks do not queue for the pool.
ScratchBlock take_scratch(std::int64_t bytes);
void return_scratch(ScratchBlock block) noexcept;

/// Gives every cached block back to the system.
void free_cached_blocks();

}  // namespace weft::detail
