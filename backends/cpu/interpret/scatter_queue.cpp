#include "backends/cpu/interpret/scatter_queue.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::cpu {

ScatterQueue::ScatterQueue(DType dtype, int bands, std::int64_t capacity)
    : accumulate_(memory_loops().accumulate(dtype)),
      bands_(bands),
      lane_bytes_(detail::visit_dtype(dtype, []<class T>(T) { return std::int64_t{sizeof(LaneOf<T>)}; })),
      offsets_(std::make_shared<detail::Buffer>(capacity * std::int64_t{sizeof(std::int32_t)})),
      lanes_(std::make_shared<detail::Buffer>(capacity * lane_bytes_)) {}

void ScatterQueue::clear() {
  size_ = 0;
  runs_.clear();
}

void ScatterQueue::push(std::int64_t start, const void* lanes, const Walk& walk) {
  std::int32_t* next = offsets_->as<std::int32_t>() + size_;
  for_each_lane(walk, [&](std::int64_t, std::int64_t offset) { *next++ = static_cast<std::int32_t>(start + offset); });
  for (int row = 0; row < walk.lanes.rows; ++row, size_ += walk.lanes.columns) {
    std::memcpy(lanes_->as<std::byte>() + size_ * lane_bytes_,
                static_cast<const std::byte*>(lanes) + row * walk.lanes.pitch * lane_bytes_,
                walk.lanes.columns * lane_bytes_);
  }
}

void ScatterQueue::push(std::int64_t start, const Taps& taps) {
  const auto push_all = [&]<class T>(T* lanes) {
    std::int32_t* const offsets = offsets_->as<std::int32_t>();
    for_each_stretch(taps.walk.lanes, [&](int row, int first, int count) {
      const auto line = static_cast<std::int32_t>(start + start_of_row(taps.walk, row));
      visit_lanes(count, [&](int i) {
        for (int k = 0; k < Taps::count; ++k, ++size_) {
          offsets[size_] = line + taps.offsets[k][row * taps.walk.offsets_pitch + first + i];
          lanes[size_] = static_cast<const T*>(taps.updates[k])[row * taps.walk.lanes.pitch + first + i];
        }
      });
    });
  };
  lane_bytes_ == 4 ? push_all(lanes_->as<float>()) : push_all(lanes_->as<double>());
}

// A smooth warp's updates need not be moved.
bool ScatterQueue::find_long_runs() {
  constexpr std::int64_t shortest_mean_run = 32;
  const std::int32_t* offsets = offsets_->as<std::int32_t>();
  for (std::int64_t first = 0, end = 0; first < size_; first = end) {
    if (std::ssize(runs_) * shortest_mean_run > size_) return false;
    const int band = band_of(offsets[first]);
    while (end < size_ && band_of(offsets[end]) == band) ++end;
    runs_.push_back({band, first, end - first});
  }
  return true;
}

// A counting sort.
template <class Lane>
void ScatterQueue::sort_updates() {
  const std::int64_t size = size_;
  auto* const offsets = offsets_->as<std::int32_t>();
  const detail::Scratch scratch(size * std::int64_t{sizeof(Lane) + sizeof(std::int32_t)});
  auto* const old_lanes = scratch.as<Lane>();
  auto* const old_offsets = reinterpret_cast<std::int32_t*>(old_lanes + size);
  auto* const lanes = lanes_->as<Lane>();
  std::copy_n(lanes, size, old_lanes);
  std::copy_n(offsets, size, old_offsets);

  std::vector<std::int64_t> next(bands_);
  for (std::int64_t i = 0; i < size; ++i) ++next[band_of(old_offsets[i])];
  runs_.clear();
  for (int band = 0; band < bands_; ++band) {
    const std::int64_t first = runs_.empty() ? 0 : runs_.back().first + runs_.back().count;
    runs_.push_back({band, first, std::exchange(next[band], first)});
  }
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t place = next[band_of(old_offsets[i])]++;
    offsets[place] = old_offsets[i];
    lanes[place] = old_lanes[i];
  }
}

void ScatterQueue::sort_by_band() {
  if (find_long_runs()) {
    std::ranges::stable_sort(runs_, {}, &Run::band);
  } else if (lane_bytes_ == sizeof(std::uint32_t)) {
    sort_updates<std::uint32_t>();
  } else {
    sort_updates<std::uint64_t>();
  }
}

void ScatterQueue::apply(int band, void* destination) const {
  for (const Run& run : std::ranges::equal_range(runs_, band, {}, &Run::band)) {
    accumulate_(destination, lanes_->as<std::byte>() + run.first * lane_bytes_,
                {{1, static_cast<int>(run.count), 0}, 0, 0, nullptr, offsets_->as<std::int32_t>() + run.first});
  }
}

}  // namespace weft::cpu
