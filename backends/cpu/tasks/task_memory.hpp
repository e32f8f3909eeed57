#pragma once

#include <array>
#include <optional>

#include "core/memory/buffer.hpp"

namespace weft::cpu {

/// One task's registers or totals: on the stack when they are few, which spares small kernels an allocation.
class TaskMemory {
 public:
  explicit TaskMemory(std::int64_t bytes) {
    if (bytes > std::ssize(nearby_)) data_ = far_.emplace(bytes).as<std::byte>();
  }
  std::byte* data() const { return data_; }

 private:
  alignas(64) std::array<std::byte, 48 << 10> nearby_;
  std::optional<detail::Scratch> far_;
  std::byte* data_ = nearby_.data();
};

}  // namespace weft::cpu
