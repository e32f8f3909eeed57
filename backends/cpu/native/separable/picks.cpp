#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/native/separable/special_cases.hpp"
#include "backends/cpu/simd/block_loops.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {
namespace {

using detail::AxisFilter;
using detail::ImageShape;
using detail::Separable;
using std::int64_t;

template <class T>
plan::Launch prepare_picks_of(const Separable& filter, const ImageShape& image) {
  const int64_t channels = image.layout == Layout::channels_last ? image.channels : 1;
  std::array<std::vector<int64_t>, 3> offsets = {{{0}, {0}, {0}}};
  int64_t plane_size = channels;
  for (std::size_t back = 1; back <= filter.axes.size(); ++back) {
    const AxisFilter& along = filter.axes[filter.axes.size() - back];
    offsets[3 - back] = taps_of(along).indices;
    for (int64_t& offset : offsets[3 - back]) offset *= plane_size;
    plane_size *= along.inputs;
  }
  const int64_t planes = image.batch * image.channels / channels;
  // In bytes, if the loop for small pixels can take them.
  std::vector<std::int32_t> columns;
  const int64_t pixel_bytes = channels * int64_t{sizeof(T)};
  if (is_picked_pixel(pixel_bytes) && std::in_range<std::int32_t>(filter.axes.back().inputs * pixel_bytes)) {
    for (const int64_t offset : offsets[2]) columns.push_back(static_cast<std::int32_t>(offset * sizeof(T)));
  }
  const int64_t held_bytes = plan::bytes_held_by(offsets[0], offsets[1], offsets[2], columns);
  auto run = [=, offsets = std::move(offsets)](const plan::Bindings& bindings) {
    const T* from = bindings.inputs[0]->as<T>();
    T* to = bindings.outputs[0]->as<T>();
    const int64_t depth = std::ssize(offsets[0]);
    const int64_t height = std::ssize(offsets[1]);
    const int64_t row_size = std::ssize(offsets[2]) * channels;
    const int64_t rows = planes * depth * height;
    parallel_for(rows, cycles_of(row_size, element_cycles), [&, channels](Interval own) {
      const T* previous = nullptr;
      for (int64_t row = own.first; row < own.last; ++row) {
        const int64_t slice = row / height;
        const T* source = from + slice / depth * plane_size + offsets[0][slice % depth] + offsets[1][row % height];
        T* target = to + row * row_size;
        if (std::exchange(previous, source) == source) {
          std::copy_n(target - row_size, row_size, target);
        } else if (!columns.empty()) {
          block_loops().pick_pixels(pixel_bytes, source, columns.data(), std::ssize(columns), nullptr, target);
        } else {
          for (const int64_t offset : offsets[2]) target = std::copy_n(source + offset, channels, target);
        }
      }
    });
  };
  return {std::move(run), held_bytes};
}

}  // namespace

bool picks_whole_pixels(const plan::NativeRequest& request) {
  const auto& filter = static_cast<const Separable&>(*request.definition);
  return is_frame_filter(request) && filter.only_picks() && request.strides.empty() &&
         request.inputs[0].dtype == request.result.dtype && filter.layout == Layout::channels_last &&
         request.result.shape[-1] > 2;
}

plan::Launch prepare_picks(const plan::NativeRequest& request) {
  const auto& filter = static_cast<const Separable&>(*request.definition);
  const ImageShape image = detail::image_shape(request.inputs[0].shape, filter.layout);
  return detail::visit_dtype(request.result.dtype, [&]<class T>(T) { return prepare_picks_of<T>(filter, image); });
}

}  // namespace weft::cpu
