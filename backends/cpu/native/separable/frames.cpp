// Filters on pictures in bytes or f32, whose rows hold all their channels. A row is summed along itself by picking
// lanes, so nothing is transposed, and the picture is read where it lies.
#include <algorithm>
#include <ranges>
#include <vector>

#include "backends/cpu/native/separable/loops.hpp"
#include "backends/cpu/native/separable/special_cases.hpp"
#include "backends/cpu/products/factors.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using detail::TapTable;
using std::int64_t;

const detail::Separable& filter_of(const plan::NativeRequest& request) {
  return static_cast<const detail::Separable&>(*request.definition);
}

int64_t channels_in_a_row(const plan::NativeRequest& request) {
  return filter_of(request).layout == Layout::channels_last ? request.result.shape[-1] : 1;
}

/// The taps along a row, as the terms of a LaneSums.
struct LaneTable {
  LaneTable(const TapTable& table, int64_t channels) {
    const int64_t elements = table.outputs() * channels;
    for (int64_t first = 0; first < elements; first += lanes())
      add_vector(table, channels, {first, std::min(first + lanes(), elements)});
  }

  std::vector<std::int32_t> ends, windows, picks;
  std::vector<float> weights;

 private:
  static int64_t lanes() { return row_sum_loops().vector_bytes / int64_t{sizeof(float)}; }

  void add_vector(const TapTable& table, int64_t channels, Interval own) {
    // Each lane's next tap, and its end.
    std::vector<Interval> taps;
    for (int64_t i = own.first; i < own.last; ++i)
      taps.push_back({table.starts[i / channels], table.starts[i / channels + 1]});
    while (std::ranges::any_of(taps, length)) {
      std::vector<int64_t> sources(lanes(), detail::max_elements);
      for (int64_t i = 0; i < length(own); ++i) {
        if (length(taps[i]) > 0) sources[i] = table.indices[taps[i].first] * channels + (own.first + i) % channels;
      }
      const auto taken_from = [&](int64_t start) {
        return std::ranges::count_if(sources, [&](int64_t source) { return source < start + 2 * lanes(); });
      };
      // An aligned window loads twice as fast.
      const int64_t least = std::ranges::min(sources), aligned = least / lanes() * lanes();
      const int64_t start = taken_from(aligned) == taken_from(least) ? aligned : least;
      windows.push_back(static_cast<std::int32_t>(start));
      for (int64_t i = 0; i < lanes(); ++i) {
        const bool is_taken = sources[i] < start + 2 * lanes();
        picks.push_back(is_taken ? static_cast<std::int32_t>(sources[i] - start) : -1);
        weights.push_back(is_taken ? static_cast<float>(table.weights[taps[i].first++]) : 0);
      }
    }
    ends.push_back(static_cast<std::int32_t>(windows.size()));
  }
};

bool takes_means_of_pairs(const TapTable& table) {
  return table.inputs == 2 * table.outputs() && table.longest_row() == 2 &&
         std::ranges::equal(table.indices, std::views::iota(int64_t{0}, table.inputs)) &&
         std::ranges::all_of(table.weights, [](double weight) { return weight == 0.5; });
}

class FrameKernel {
 public:
  explicit FrameKernel(const plan::NativeRequest& request)
      : start_(request.start),
        has_bytes_(request.inputs[0].dtype == DType::u8),
        down_(taps_of(filter_of(request).axes[0])),
        down_weights_(down_.weights.begin(), down_.weights.end()),
        along_(taps_of(filter_of(request).axes[1]), channels_in_a_row(request)),
        inputs_(filter_of(request).axes[1].inputs * channels_in_a_row(request)),
        outputs_(filter_of(request).axes[1].outputs * channels_in_a_row(request)),
        grows_(down_.outputs() > down_.inputs) {
    const bool is_last = filter_of(request).layout == Layout::channels_last;
    const Shape strides = request.strides.empty() ? detail::strides_of(request.inputs[0].shape) : request.strides;
    planes_ = detail::part(request.result.shape, 0, is_last ? 1 : 2);
    plane_strides_ = detail::part(strides, 0, is_last ? 1 : 2);
    row_stride_ = strides[is_last ? 1 : 2];
    if (channels_in_a_row(request) == 1 && takes_means_of_pairs(down_) &&
        takes_means_of_pairs(taps_of(filter_of(request).axes[1])))
      halve_ = has_bytes_ ? row_sum_loops().halve_bytes : row_sum_loops().halve_floats;
    // A band that grows sums along the rows that it shares with the next once more.
    constexpr int64_t band_elements = 8 << 10;
    const int64_t shared = grows_ ? divide_up(4 * down_.longest_row() * down_.outputs(), down_.inputs) : 0;
    height_ = std::min(divide_up(std::max({band_elements / outputs_, shared, int64_t{1}}), rows_at_once) * rows_at_once,
                       down_.outputs());
    for (int64_t row = 0; row < down_.outputs(); row += height_) {
      const auto indices = std::span(down_.indices)
                               .first(down_.starts[std::min(row + height_, down_.outputs())])
                               .subspan(down_.starts[row]);
      read_.push_back(indices.empty() ? Interval{0, 0}
                                      : Interval{std::ranges::min(indices), std::ranges::max(indices) + 1});
      if (grows_) most_read_ = std::max(most_read_, length(read_.back()));
    }
  }

  int64_t held_bytes() const {
    return plan::bytes_held_by(down_.starts, down_.indices, down_.weights, down_weights_, along_.picks, along_.weights);
  }

  void run(const plan::Bindings& bindings, const Deliver& deliver) const {
    const int64_t size = element_bytes(), bands = std::ssize(read_);
    const std::byte* const image = bindings.inputs[0]->as<std::byte>() + start_of(start_, bindings.arguments) * size;
    const Cycles band_cycles = cycles_of(height_ * (outputs_ + down_.longest_row() * inputs_ / 4), element_cycles);
    parallel_for(detail::numel(planes_) * bands, band_cycles, [&](Interval own) {
      const detail::Scratch scratch((rows_at_once * line_pitch() + (most_read_ + height_) * outputs_) *
                                    int64_t{sizeof(float)});
      float *const lines = scratch.as<float>(), *const between = lines + rows_at_once * line_pitch();
      for (int64_t item = own.first; item < own.last; ++item) {
        const int64_t plane = item / bands, row = item % bands * height_,
                      first = (plane * down_.outputs() + row) * outputs_;
        const Interval rows = {row, std::min(row + height_, down_.outputs())};
        const std::byte* const from = image + batch_offset(plane, planes_, plane_strides_) * size;
        float* const to = deliver ? between + most_read_ * outputs_ : bindings.outputs[0]->as<float>() + first;
        if (halve_ != nullptr) {
          for (int64_t i = 0; i < length(rows); ++i)
            halve_(from + 2 * (row + i) * row_stride_ * size, row_stride_, outputs_, to + i * outputs_);
        } else if (grows_) {
          enlarge(from, read_[item % bands], rows, lines, between, to);
        } else {
          shrink(from, rows, lines, to);
        }
        if (deliver) deliver(first, length(rows) * outputs_, to);
      }
    });
  }

 private:
  static constexpr int64_t rows_at_once = lane_sum_rows;

  /// Filters some rows along themselves. Each is the sum of those rows of the picture that taps_at(row) gives.
  template <class TapsAt>
  void sum_along(const std::byte* from, Interval rows, const TapsAt& taps_at, float* lines, float* to) const {
    const RowSumLoops& loops = row_sum_loops();
    for (int64_t row = rows.first; row < rows.last; row += rows_at_once, to += rows_at_once * outputs_) {
      const int64_t count = std::min(rows_at_once, rows.last - row);
      for (int64_t i = 0; i < count; ++i) {
        const auto [indices, weights] = taps_at(row + i);
        (has_bytes_ ? loops.sum_bytes : loops.sum_floats)(
            {from, indices.data(), row_stride_, weights, std::ssize(indices), inputs_, lines + i * line_pitch()});
      }
      loops.sum_lanes({along_.ends.data(), along_.windows.data(), along_.picks.data(), along_.weights.data(), count,
                       outputs_, lines, line_pitch(), to});
    }
  }

  /// With room for the last window.
  int64_t line_pitch() const { return odd_pitch(inputs_ + int64_t{2} * block_lanes); }
  int64_t element_bytes() const { return has_bytes_ ? 1 : sizeof(float); }

  void shrink(const std::byte* from, Interval rows, float* lines, float* to) const {
    const auto taps_at = [&](int64_t row) {
      const int64_t first = down_.starts[row];
      return std::pair(std::span(down_.indices).first(down_.starts[row + 1]).subspan(first),
                       down_weights_.data() + first);
    };
    sum_along(from, rows, taps_at, lines, to);
  }

  void enlarge(const std::byte* from, Interval read, Interval rows, float* lines, float* between, float* to) const {
    static constexpr float whole = 1;
    sum_along(from, read, [](int64_t row) { return std::pair(std::array{row}, &whole); }, lines, between);
    sum_rows(TapRun<float>{&down_.starts[rows.first], down_.indices.data(), down_weights_.data(), length(rows),
                           read.first, outputs_, outputs_, between, to});
  }

  plan::Address start_;
  bool has_bytes_;
  TapTable down_;
  std::vector<float> down_weights_;
  LaneTable along_;
  int64_t inputs_, outputs_;  // The elements of a row.
  bool grows_;
  Halving halve_ = nullptr;
  Shape planes_, plane_strides_;
  int64_t row_stride_, height_, most_read_ = 0;
  std::vector<Interval> read_;  // The rows that each band reads.
};

}  // namespace

bool is_frame_filter(const plan::NativeRequest& request) {
  // Shorter rows are faster transposed. The last bounds the table, which has 4 bytes for each.
  constexpr int64_t most_channels = 4, fewest_inputs = 128, fewest_outputs = 32, most_row_taps = 1 << 20;
  const detail::Separable& filter = filter_of(request);
  if (!request.wrt.empty() || request.result.dtype != DType::f32 || filter.axes.size() != 2 ||
      row_sum_loops().sum_lanes == nullptr) {
    return false;
  }
  const detail::AxisFilter& along = filter.axes[1];
  constexpr int64_t widest_blur = 21;
  const bool is_blur = filter.op == detail::Separable::Op::gaussian_blur && along.most_taps() <= widest_blur;
  if (filter.op != detail::Separable::Op::resize && !is_blur) return false;
  const int64_t channels = channels_in_a_row(request), longer = std::max(along.inputs, along.outputs);
  return channels <= most_channels && along.inputs * channels >= fewest_inputs &&
         along.outputs * channels >= fewest_outputs && longer * channels <= most_row_taps / along.most_taps();
}

DeliveringLaunch prepare_frame_filter(const plan::NativeRequest& request) {
  const auto kernel = std::make_shared<const FrameKernel>(request);
  return {[kernel](const plan::Bindings& bindings, const Deliver& deliver) { kernel->run(bindings, deliver); },
          kernel->held_bytes()};
}

}  // namespace weft::cpu
