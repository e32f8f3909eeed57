// A training step frees hundreds of nodes, and the next makes as many. malloc's quick cache holds only seven.
#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "core/memory/pooling.hpp"

namespace weft::detail {

/// For std::allocate_shared. Each thread keeps some freed blocks, wherever they were allocated.
template <class T>
class NodeAllocator {
 public:
  using value_type = T;
  NodeAllocator() = default;
  template <class Other>
  NodeAllocator(const NodeAllocator<Other>& /*other*/) {}
  bool operator==(const NodeAllocator&) const = default;

  T* allocate(std::size_t /*one*/) {
    if (first_ == nullptr) return static_cast<T*>(::operator new(sizeof(T)));
    ++room_;
    return reinterpret_cast<T*>(std::exchange(first_, first_->next));
  }

  void deallocate(T* block, std::size_t /*one*/) noexcept {
    if (room_ <= 0) {
      ::operator delete(block);
      return;
    }
    if (first_ == nullptr) {
      thread_local const AtThreadExit release;
    }
    --room_;
    first_ = ::new (static_cast<void*>(block)) Spare{first_};
  }

 private:
  struct Spare {
    Spare* next;
  };
  struct AtThreadExit {
    ~AtThreadExit() {
      while (first_ != nullptr) ::operator delete(std::exchange(first_, first_->next));
      room_ = 0;
    }
  };
  static inline constinit thread_local Spare* first_ = nullptr;
  static inline constinit thread_local int room_ = is_pooling ? 4096 : 0;
};

}  // namespace weft::detail
