// The cache of weights: a buffer's elements as some kernel wants them laid out. Each lives in its buffer, and so dies
// with it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace weft::detail {

/// All that a layout depends on besides the elements, such as sizes and strides.
using LayoutKey = std::array<std::int64_t, 8>;

class Layouts {
 public:
  /// `make` writes that many bytes. The result is null the first time that a key is asked for, since most buffers are
  /// never read again, and whenever the cache is full.
  std::shared_ptr<const void> find(const LayoutKey& key, std::int64_t bytes, const std::function<void(void*)>& make);
  /// For the buffer's only holder, before it writes.
  void forget() { entries_.clear(); }

 private:
  struct Entry {
    LayoutKey key;
    std::shared_ptr<const void> elements;
  };
  std::vector<Entry> entries_;  // Guarded by Lock::layouts.
};

std::int64_t layout_bytes();

}  // namespace weft::detail
