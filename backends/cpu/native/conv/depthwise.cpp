#include "backends/cpu/native/conv/depthwise.hpp"

#include <algorithm>

#include "backends/cpu/native/conv/depthwise_loops.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Results at a time: their pixels and masks stay in L1.
constexpr int64_t strip_elements = 2048;
/// Results that go to an epilogue together.
constexpr int64_t finished_elements = 8 << 10;
constexpr int64_t widest_depthwise_row = 512, widest_depthwise_window = 32;

class Depthwise {
 public:
  explicit Depthwise(const Correlation& work)
      : rows_(work.windows.axes[1]),
        columns_(work.windows.axes[2]),
        width_(columns_.size),
        strip_(divide_up(rows_.count, divide_up(rows_.count, strip_elements / width_)) * width_),
        reach_((rows_.window - 1) * rows_.dilation * width_ + (columns_.window - 1) * columns_.dilation),
        masks_(columns_.window * (strip_ + stencil_overrun)) {
    for (int64_t x = 0; x < columns_.window; ++x) {
      const Interval inside = windows_reading(columns_, x, {0, width_}, {0, width_});
      for (int64_t row = 0; row < strip_ && length(inside) > 0; row += width_)
        std::fill_n(&masks_[x * (strip_ + stencil_overrun) + row + inside.first], length(inside), -1);
    }
  }

  int64_t strip() const { return strip_; }
  int64_t room() const { return strip_ + reach_ + stencil_overrun; }

  void correlate(const float* plane, const float* taps, Interval own, float* results, float* room) const {
    const int64_t first = own.first - rows_.before * width_ - columns_.before, count = length(own) + reach_;
    const int64_t above = std::clamp<int64_t>(-first, 0, count);
    const int64_t below = std::clamp(rows_.size * width_ - first, above, count);
    std::fill_n(room, above, 0.0F);
    if (below > above) std::copy_n(plane + (first + above), below - above, room + above);
    std::fill(room + below, room + count, 0.0F);
    depthwise_loops().apply({length(own), rows_.window, columns_.window, rows_.dilation * width_, columns_.dilation,
                             taps, room, masks_.data(), strip_ + stencil_overrun, results + own.first});
  }

 private:
  WindowAxis rows_, columns_;
  int64_t width_, strip_, reach_;
  std::vector<std::int32_t> masks_;
};

}  // namespace

bool suits_depthwise(const Correlation& work) {
  const auto& [slices, rows, columns] = work.windows.axes;
  const bool is_flat = slices.size == 1 && slices.window == 1 && slices.count == 1 && slices.before == 0;
  return work.channels == 1 && work.filters == 1 && is_flat && rows.stride == 1 && columns.stride == 1 &&
         work.windows.total(&WindowAxis::count) == work.target_plane() && columns.count == columns.size &&
         columns.size <= widest_depthwise_row && columns.window <= widest_depthwise_window;
}

void correlate_depthwise(const Correlation& work, const float* source, const float* weight, float* target,
                         const Finish& finish) {
  const Depthwise depthwise(work);
  // An item is several whole planes of one image, or several strips of one plane.
  const int64_t size = work.target_plane(), strip = depthwise.strip();
  const int64_t bundles = divide_up(work.groups, std::max<int64_t>(finished_elements / size, 1));
  const int64_t bundle = divide_up(work.groups, bundles), part = finished_elements / strip * strip;
  const int64_t parts = divide_up(size, part), items = work.batch * divide_up(work.groups, bundle) * parts;
  parallel_for(items, work.cycles() / static_cast<double>(items), [&](Interval own) {
    const detail::Scratch room(depthwise.room() * int64_t{sizeof(float)});
    std::fill_n(room.as<float>(), depthwise.room(), 0.0F);
    for (int64_t item = own.first; item < own.last; ++item) {
      const int64_t per_image = items / work.batch, image = item / per_image, group = item % per_image / parts * bundle;
      const Interval groups = {group, std::min(group + bundle, work.groups)};
      const Interval pixels = {item % parts * part, std::min((item % parts + 1) * part, size)};
      for (int64_t i = groups.first; i < groups.last; ++i) {
        const int64_t plane = image * work.groups + i;
        for (int64_t first = pixels.first; first < pixels.last; first += strip) {
          depthwise.correlate(source + plane * work.source_plane(), weight + i * work.depth(),
                              {first, std::min(first + strip, size)}, target + plane * size, room.as<float>());
        }
      }
      if (finish) finish(image, groups, pixels);
    }
  });
}

}  // namespace weft::cpu
