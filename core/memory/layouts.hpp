// The cache of weights: a buffer's elements as some kernel wants them laid out. Each lives in its buffer, and so dies
// with it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace weft::detail {

/// All that a layout depends on besides the elements.
struct LayoutKey {
  enum class Reader : std::uint8_t { product, convolution, winograd };
  bool operator==(const LayoutKey&) const = default;

  Reader reader;
  std::array<std::int64_t, 6> sizes;
};

class Layouts {
 public:
  /// `make` writes that many bytes. The result is null the first time that a key is asked for, since most buffers are
  /// never read again, and whenever the cache is full. Older layouts make way, to keep the total within `most_bytes`.
  std::shared_ptr<const void> find(const LayoutKey& key, std::int64_t bytes, std::int64_t most_bytes,
                                   const std::function<void(void*)>& make);
  /// For the buffer's only holder, before it writes.
  void forget() { entries_.clear(); }

 private:
  struct Entry {
    LayoutKey key;
    std::shared_ptr<const void> elements;
    std::int64_t bytes;
  };
  std::vector<Entry> entries_;  // The oldest first. Guarded by Lock::layouts.
};

std::int64_t layout_bytes();

}  // namespace weft::detail
