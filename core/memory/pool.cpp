#include "core/memory/pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>

#include <weft/tensor.hpp>

#include "core/locks.hpp"
#include "core/memory/pooling.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t most_cached_bytes = std::size_t{512} << 20;
constexpr std::size_t huge_page = std::size_t{2} << 20;

// Eight sizes for each power of two, so a block wastes at most an eighth. Middling blocks have only two, so that
// batches of many lengths share them and need no fresh pages.
struct SizeClass {
  explicit SizeClass(std::int64_t wanted) {
    constexpr std::size_t least_middling = 128 << 10, most_middling = 16 << 20;
    auto last = static_cast<std::size_t>(std::max<std::int64_t>(wanted, 64) - 1);
    const auto shift = static_cast<std::size_t>(std::bit_width(last)) - 4;
    if (last >= least_middling && last < most_middling) last |= std::size_t{3} << shift;
    index = shift * 8 + (last >> shift & 7);
    bytes = is_pooling ? ((last >> shift) + 1) << shift : static_cast<std::size_t>(std::max<std::int64_t>(wanted, 1));
  }
  std::size_t index, bytes;
};

// Lives in the freed block itself, so that returning one cannot fail.
struct FreeBlock {
  FreeBlock* next;
  std::size_t bytes;
};

constinit std::array<FreeBlock*, 512> free_lists = {};
constinit std::size_t cached_bytes = 0;

constexpr std::int64_t most_kept_scratch_bytes = 4 << 20;
// Not thread_local itself, so that any thread can empty it and nothing is left to do when its own ends.
// Threads past the 128th share with earlier ones.
struct alignas(64) KeptScratch {
  std::atomic<FreeBlock*> block = nullptr;
};
constinit std::array<KeptScratch, 128> kept_scratch = {};

std::atomic<FreeBlock*>& own_scratch() {
  static constinit std::atomic<std::size_t> threads = 0;
  static constinit thread_local KeptScratch* own = nullptr;
  if (own == nullptr) own = &kept_scratch[threads++ % kept_scratch.size()];
  return own->block;
}

void* pop(FreeBlock*& list) {
  FreeBlock* block = list;
  list = block->next;
  cached_bytes -= block->bytes;
  return block;
}

void trim_to(std::size_t bytes) {
  for (auto list = free_lists.rbegin(); list != free_lists.rend() && cached_bytes > bytes; ++list) {
    while (*list != nullptr && cached_bytes > bytes) std::free(pop(*list));
  }
}

void* allocate(std::size_t bytes, [[maybe_unused]] std::size_t wanted) {
  // The kernel may grant more than the machine has, and kill the process once it is written.
  static const auto installed = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const bool is_huge = bytes >= 2 * huge_page;
  void* block = nullptr;
  if (bytes > installed || posix_memalign(&block, is_huge ? huge_page : 64, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // A huge page is resident whole, however little of it is wanted.
  if (is_huge) madvise(block, wanted / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  return block;
}

}  // namespace

void free_cached_blocks() {
  for (KeptScratch& kept : kept_scratch) std::free(kept.block.exchange(nullptr));
  const std::lock_guard lock(mutex_of(Lock::pool));
  trim_to(0);
}

void* take_block(std::int64_t bytes) {
  const SizeClass size(bytes);
  {
    const std::lock_guard lock(mutex_of(Lock::pool));
    if (free_lists[size.index] != nullptr) return pop(free_lists[size.index]);
  }
  if (void* block = allocate(size.bytes, bytes)) return block;
  free_cached_blocks();
  if (void* block = allocate(size.bytes, bytes)) return block;
  throw_out_of_memory("allocate", static_cast<std::size_t>(bytes));
}

void return_block(void* block, std::int64_t bytes) noexcept {
  const SizeClass size(bytes);
  if (!is_pooling || size.bytes > most_cached_bytes) return std::free(block);
  const std::lock_guard lock(mutex_of(Lock::pool));
  trim_to(most_cached_bytes - size.bytes);
  free_lists[size.index] = new (block) FreeBlock{free_lists[size.index], size.bytes};
  cached_bytes += size.bytes;
}

ScratchBlock take_scratch(std::int64_t bytes) {
  if (FreeBlock* kept = bytes <= most_kept_scratch_bytes ? own_scratch().exchange(nullptr) : nullptr) {
    const auto kept_bytes = static_cast<std::int64_t>(kept->bytes);
    if (kept_bytes >= bytes) return {kept, kept_bytes};
    return_block(kept, kept_bytes);
  }
  return {take_block(bytes), bytes};
}

void return_scratch(ScratchBlock block) noexcept {
  if (!is_pooling || block.bytes > most_kept_scratch_bytes) return return_block(block.memory, block.bytes);
  FreeBlock* other = own_scratch().exchange(new (block.memory) FreeBlock{nullptr, SizeClass(block.bytes).bytes});
  if (other != nullptr) return_block(other, static_cast<std::int64_t>(other->bytes));
}

}  // namespace weft::detail
