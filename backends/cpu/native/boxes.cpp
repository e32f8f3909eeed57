#include "backends/cpu/native/boxes.hpp"

#include <algorithm>

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// The first window whose element k lies at `pixel` or past it.
int64_t first_window_from(const WindowAxis& axis, int64_t k, int64_t pixel) {
  const int64_t distance = std::max<int64_t>(pixel - axis.position(0, k), 0);
  return axis.stride == 1 ? distance : divide_up(distance, axis.stride);
}

Interval clipped(Interval interval, Interval bounds) {
  const int64_t first = std::clamp(interval.first, bounds.first, bounds.last);
  return {first, std::clamp(interval.last, first, bounds.last)};
}

}  // namespace

Box whole_box(const Windows& windows, int64_t WindowAxis::* field) {
  return {{{0, windows.axes[0].*field}, {0, windows.axes[1].*field}, {0, windows.axes[2].*field}}};
}

Interval windows_reading(const WindowAxis& axis, int64_t k, Interval pixels, Interval candidates) {
  return clipped({first_window_from(axis, k, pixels.first), first_window_from(axis, k, pixels.last)}, candidates);
}

Box windows_touching(const Windows& windows, const Box& pixels) {
  Box box;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = windows.axes[i];
    box[i] =
        clipped({first_window_from(axis, axis.window - 1, pixels[i].first), first_window_from(axis, 0, pixels[i].last)},
                {0, axis.count});
  }
  return box;
}

Box pixels_under(const Windows& windows, const Box& box) {
  Box pixels;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = windows.axes[i];
    pixels[i] =
        clipped({axis.position(box[i].first, 0), axis.position(box[i].last - 1, axis.window - 1) + 1}, {0, axis.size});
  }
  return pixels;
}

BoxCutter::BoxCutter(const Box& box, int64_t most, int last_axis) : box_(box), steps_(), counts_() {
  if (volume(box) == 0) return;
  for (int axis = 2; axis >= 0; --axis) {
    const int64_t size = length(box[axis]);
    counts_[axis] = axis > last_axis ? 1 : divide_up(size, std::max<int64_t>(most, 1));
    steps_[axis] = divide_up(size, counts_[axis]);
    most /= size;
  }
}

Box BoxCutter::operator[](int64_t piece) const {
  Box box = box_;
  for (int axis = 2; axis >= 0; --axis) {
    if (counts_[axis] == 1) continue;
    box[axis].first += piece % counts_[axis] * steps_[axis];
    box[axis].last = std::min(box[axis].first + steps_[axis], box[axis].last);
    piece /= counts_[axis];
  }
  return box;
}

}  // namespace weft::cpu
