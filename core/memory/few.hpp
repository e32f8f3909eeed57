#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <memory>
#include <type_traits>

#include "core/memory/recycling.hpp"

namespace weft::detail {

/// A vector of plain data with room for `Usual` elements in itself. The planner has several for each value, and would
/// otherwise spend its time waiting for memory.
template <class T, std::uint32_t Usual>
class Few {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  Few() {}  // NOLINT(modernize-use-equals-default): the union leaves its room uninitialised.
  template <std::forward_iterator Iterator>
  Few(Iterator first, Iterator last) {
    reserve(std::distance(first, last));
    for (; first != last; ++first) std::construct_at(data() + size_++, *first);
  }
  Few(std::initializer_list<T> all) : Few(all.begin(), all.end()) {}
  Few(const Few& other) : Few(other.begin(), other.end()) {}
  Few(Few&& other) noexcept { take(other); }
  Few& operator=(Few other) noexcept {
    release();
    take(other);
    return *this;
  }
  ~Few() { release(); }

  T* data() { return capacity_ > Usual ? far_ : near_; }
  const T* data() const { return capacity_ > Usual ? far_ : near_; }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  void clear() { size_ = 0; }
  void resize(std::size_t count) {
    reserve(count);
    while (size_ < count) std::construct_at(data() + size_++);
    size_ = static_cast<std::uint32_t>(count);
  }
  T& emplace_back(T element) {
    reserve(size_ + 1);
    return *std::construct_at(data() + size_++, element);
  }
  void push_back(T element) { emplace_back(element); }
  void insert(const T* place, T element) {
    const auto before = place - data();
    push_back(element);
    std::rotate(begin() + before, end() - 1, end());
  }

  bool operator==(const Few& other) const { return std::ranges::equal(*this, other); }
  std::strong_ordering operator<=>(const Few& other) const {
    return std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end());
  }

 private:
  void reserve(std::size_t count) {
    if (count > capacity_) grow(std::max<std::size_t>(count, std::size_t{2} * capacity_));
  }
  [[gnu::noinline]] void grow(std::size_t capacity) {
    T* const larger = Recycling<T>().allocate(capacity);
    std::uninitialized_copy_n(data(), size_, larger);
    release();
    far_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }
  void release() noexcept {
    if (capacity_ > Usual) Recycling<T>().deallocate(far_, capacity_);
  }
  void take(Few& other) noexcept {
    std::memcpy(static_cast<void*>(this), static_cast<const void*>(&other), sizeof(Few));
    other.size_ = 0;
    other.capacity_ = Usual;
  }

  union {
    T near_[Usual];
    T* far_;
  };
  std::uint32_t size_ = 0, capacity_ = Usual;
};

}  // namespace weft::detail
