#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <span>
#include <utility>

#include <weft/tensor.hpp>

#include "core/memory/recycling.hpp"

namespace weft::detail {

/// A node's list of inputs. One or two lie in the node itself, so making and walking it touches no other memory.
class Inputs {
 public:
  Inputs() = default;
  template <class... Each>
    requires(std::same_as<std::remove_cvref_t<Each>, Tensor> && ...)
  Inputs(Each&&... each) : count_(sizeof...(Each)) {
    if constexpr (sizeof...(Each) > few) many_.resize(count_);
    Tensor* next = sizeof...(Each) > few ? many_.data() : few_.data();
    ((*next++ = std::forward<Each>(each)), ...);
  }
  Inputs(Tensors all) : count_(all.size()) {
    if (count_ > few) many_.resize(count_);
    std::ranges::move(all, begin());
  }
  Inputs(std::span<const Tensor> first, const Tensor& last) : count_(first.size() + 1) {
    if (count_ > few) many_.resize(count_);
    *std::ranges::copy(first, begin()).out = last;
  }
  Inputs(Inputs&& other) noexcept
      : few_(std::move(other.few_)), many_(std::move(other.many_)), count_(std::exchange(other.count_, 0)) {}

  const Tensor* begin() const { return count_ > few ? many_.data() : few_.data(); }
  const Tensor* end() const { return begin() + count_; }
  Tensor* begin() { return count_ > few ? many_.data() : few_.data(); }
  Tensor* end() { return begin() + count_; }
  std::size_t size() const { return count_; }
  bool empty() const { return count_ == 0; }
  const Tensor& operator[](std::size_t i) const { return begin()[i]; }
  void clear() {
    for (Tensor& input : *this) input = {};
    count_ = 0;
  }
  Tensors to_vector() const { return {begin(), end()}; }

 private:
  static constexpr std::size_t few = 2;
  std::array<Tensor, few> few_;
  List<Tensor> many_;
  std::size_t count_ = 0;
};

}  // namespace weft::detail
