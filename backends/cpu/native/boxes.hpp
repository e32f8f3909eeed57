// Cutting windows and pixels into boxes, which are the units of work of patches, conv and max_pool.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/tasks/interval.hpp"
#include "ops/windows/geometry.hpp"

namespace weft::cpu {

using detail::WindowAxis;
using detail::Windows;

using Box = std::array<Interval, 3>;

inline std::int64_t volume(const Box& box) { return length(box[0]) * length(box[1]) * length(box[2]); }
/// All the pixels (&WindowAxis::size), or all the windows (&WindowAxis::count).
Box whole_box(const Windows& windows, std::int64_t WindowAxis::* field);
/// The row-major position of a box's first element within `whole`, which starts at 0.
inline std::int64_t start_of(const Box& box, const Box& whole) {
  return (box[0].first * whole[1].last + box[1].first) * whole[2].last + box[2].first;
}

/// Those of `candidates` whose element k lies in `pixels`.
Interval windows_reading(const WindowAxis& axis, std::int64_t k, Interval pixels, Interval candidates);
/// The windows that reach into `pixels`, or across them.
Box windows_touching(const Windows& windows, const Box& pixels);
/// The pixels from the first that these windows reach to the last.
Box pixels_under(const Windows& windows, const Box& box);

/// A box in pieces of about equal size and at most `most` elements. Each is contiguous in the box's row-major order.
class BoxCutter {
 public:
  /// Axes after `last_axis` stay whole, whatever that makes the size.
  BoxCutter(const Box& box, std::int64_t most, int last_axis = 2);

  std::int64_t count() const { return counts_[0] * counts_[1] * counts_[2]; }
  std::int64_t largest() const { return steps_[0] * steps_[1] * steps_[2]; }
  Box operator[](std::int64_t piece) const;

 private:
  Box box_;
  std::array<std::int64_t, 3> steps_, counts_;
};

}  // namespace weft::cpu
