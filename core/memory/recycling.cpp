#include "core/memory/recycling.hpp"

namespace weft::detail {

void* SpareBlocks::allocate(std::size_t bytes) {
  static_assert(shelf_of(largest) + 1 == std::tuple_size_v<decltype(shelves)>);
  constexpr std::size_t bytes_on_small_shelf = 1 << 20, bytes_on_large_shelf = 128 << 10;
  static constinit thread_local bool has_ended = false;
  struct AtThreadExit {
    ~AtThreadExit() {
      free_all();
      shelves = {};
      has_ended = true;
    }
  };
  const bool is_small = bytes <= most_stepped;
  const std::size_t rounded = is_small ? (shelf_of(bytes) + 1) * step : std::bit_ceil(bytes);
  if (int& room = shelves[shelf_of(bytes)].room; room == 0 && !has_ended) {
    thread_local const AtThreadExit guard;
    room = static_cast<int>((is_small ? bytes_on_small_shelf : bytes_on_large_shelf) / rounded);
  }
  return ::operator new(rounded);
}

void SpareBlocks::free_all() noexcept {
  for (Shelf& shelf : shelves) {
    for (; shelf.first != nullptr; --shelf.count) ::operator delete(std::exchange(shelf.first, shelf.first->next));
  }
}

}  // namespace weft::detail
