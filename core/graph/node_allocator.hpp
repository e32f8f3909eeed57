// A training step frees hundreds of nodes, and the next makes as many. malloc's quick cache holds only seven.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "core/memory/pooling.hpp"

namespace weft::detail {

/// Freed blocks, all of a node's size, that this thread keeps wherever they were allocated.
class SpareNodes {
 public:
  static void* take(std::size_t bytes) {
    if (first == nullptr) return ::operator new(bytes);
    ++room;
    return std::exchange(first, first->next);
  }

  static void give(void* block) noexcept {
    if (room == 0) {
      ::operator delete(block);
      return;
    }
    if (first == nullptr) {
      thread_local const AtThreadExit guard;
    }
    --room;
    first = ::new (block) Spare{first};
  }

  static void free_all() noexcept {
    for (; first != nullptr; ++room) ::operator delete(std::exchange(first, first->next));
  }

 private:
  struct Spare {
    Spare* next;
  };
  struct AtThreadExit {
    ~AtThreadExit() {
      free_all();
      room = 0;
    }
  };
  static inline constinit thread_local Spare* first = nullptr;
  static inline constinit thread_local int room = is_pooling ? 4096 : 0;
};

/// Only for std::allocate_shared of a Node, which asks for one block of one size.
template <class T>
struct NodeAllocator {
  using value_type = T;
  NodeAllocator() = default;
  template <class Other>
  NodeAllocator(const NodeAllocator<Other>& /*other*/) {}
  bool operator==(const NodeAllocator&) const = default;

  T* allocate(std::size_t /*one*/) { return static_cast<T*>(SpareNodes::take(sizeof(T))); }
  void deallocate(T* block, std::size_t /*one*/) noexcept { SpareNodes::give(block); }
};

}  // namespace weft::detail
