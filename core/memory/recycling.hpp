// A training step frees hundreds of small blocks, and the next asks for as many. malloc's quick cache holds only seven
// of each size.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <utility>
#include <vector>

#include "core/memory/pooling.hpp"

namespace weft::detail {

/// Freed blocks that this thread keeps, wherever they were allocated.
class SpareBlocks {
 public:
  [[gnu::always_inline]] static void* take(std::size_t bytes) {
    if (!is_kept(bytes)) return ::operator new(bytes);
    Shelf& shelf = shelves[shelf_of(bytes)];
    if (shelf.first == nullptr) return allocate(bytes);
    --shelf.count;
    return std::exchange(shelf.first, shelf.first->next);
  }

  [[gnu::always_inline]] static void give(void* block, std::size_t bytes) noexcept {
    Shelf& shelf = shelves[is_kept(bytes) ? shelf_of(bytes) : 0];
    if (!is_kept(bytes) || shelf.count >= shelf.room) return ::operator delete(block);
    ++shelf.count;
    shelf.first = ::new (block) Spare{shelf.first};
  }

  static void free_all() noexcept;

 private:
  struct Spare {
    Spare* next;
  };
  /// It has room from its first use until the thread ends.
  struct Shelf {
    Spare* first;
    int count, room;
  };
  /// In bytes. Sizes go up in steps, and then double.
  static constexpr std::size_t step = 16, most_stepped = 512, largest = 32 << 10;

  static constexpr bool is_kept(std::size_t bytes) { return is_pooling && bytes - 1 < largest; }
  static constexpr std::size_t shelf_of(std::size_t bytes) {
    return bytes <= most_stepped ? (bytes - 1) / step
                                 : most_stepped / step - 1 + std::bit_width((bytes - 1) / most_stepped);
  }
  static void* allocate(std::size_t bytes);

  static inline constinit thread_local std::array<Shelf, most_stepped / step + 6> shelves = {};
};

template <class T>
struct Recycling {
  using value_type = T;
  Recycling() = default;
  template <class Other>
  Recycling(const Recycling<Other>& /*other*/) {}
  bool operator==(const Recycling&) const = default;

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer.
  T* allocate(std::size_t count) { return static_cast<T*>(SpareBlocks::take(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) noexcept {
    SpareBlocks::give(static_cast<void*>(block), count * sizeof(T));
  }
  // NOLINTEND(bugprone-sizeof-expression)
};

/// For the lists that every op, evaluation or pass makes and drops.
template <class T>
using List = std::vector<T, Recycling<T>>;

}  // namespace weft::detail
