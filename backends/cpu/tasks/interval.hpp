#pragma once

#include <cstdint>

namespace weft::cpu {

/// From `first` up to, but without, `last`.
struct Interval {
  std::int64_t first, last;
};
constexpr std::int64_t length(Interval interval) { return interval.last - interval.first; }

}  // namespace weft::cpu
