// The ops that run along an axis. They see their input as [outer, length, inner], and work along its axis 1.
#pragma once

#include <cstdint>
#include <string>

#include "core/graph/definition.hpp"
#include "core/graph/types.hpp"

namespace weft::detail {

inline Shape around_axis(const Shape& shape, int axis) {
  return {numel(part(shape, 0, axis)), shape[axis], numel(part(shape, axis + 1))};
}

/// Running sums or products, in i64, f32 or f64.
struct Cumulative final : Definition {
  explicit Cumulative(bool multiplies) : multiplies(multiplies) {}

  std::string name() const override { return multiplies ? "cumprod" : "cumsum"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override { key.add(multiplies); }
  bool is_linear() const override { return !multiplies; }
  bool is_per_sample() const override { return true; }

  bool multiplies;
};

/// Any dtype -> i64 [outer, count, inner]: where the first `count` values of a stable sort come from. NaN is largest.
struct Ordering final : Definition {
  Ordering(std::int64_t count, bool descends) : count(count), descends(descends) {}

  std::string name() const override { return "argsort"; }
  Tensor decompose(const Tensors& inputs) const override;
  void add_options(Key& key) const override { key.add(count, descends); }
  bool is_per_sample() const override { return true; }

  std::int64_t count;
  bool descends;
};

}  // namespace weft::detail
