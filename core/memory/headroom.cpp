#include "core/memory/headroom.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>

#include "core/memory/pool.hpp"

namespace weft::detail {
namespace {

bool is_limited(decltype(RLIMIT_AS) resource) {
  rlimit limit = {};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool try_mapping(std::size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return block != MAP_FAILED && munmap(block, bytes) == 0;
}

// In pieces, since a heap that small objects have left may be all gaps.
bool try_allocating(std::size_t bytes) {
  std::array<void* volatile, 128> pieces = {};  // Volatile, or the compiler would drop the calls.
  bool is_granted = true;
  for (void* volatile& piece : pieces) {
    piece = std::malloc(bytes / pieces.size());
    is_granted = is_granted && piece != nullptr;
  }
  for (void* piece : pieces) std::free(piece);
  return is_granted;
}

bool has_room(bool (*attempt)(std::size_t), std::size_t bytes) {
  if ((!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA)) || attempt(bytes)) return true;
  free_cached_blocks();
  return attempt(bytes);
}

}  // namespace

bool can_map(std::size_t bytes) { return has_room(try_mapping, bytes); }
bool can_allocate(std::size_t bytes) { return has_room(try_allocating, bytes); }

}  // namespace weft::detail
