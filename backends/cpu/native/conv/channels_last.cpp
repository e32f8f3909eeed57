// Convolution with the channels last: each window is a row of a product, and the filters are in the lanes.
#include <algorithm>
#include <numeric>

#include "backends/cpu/native/conv/correlation.hpp"
#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/native/conv/window_loops.hpp"
#include "backends/cpu/products/gemm.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;
using Table = std::vector<int64_t>;

constexpr int64_t float_bytes = sizeof(float);
/// Terms that are summed before they join a result.
constexpr int64_t most_window_terms = 320;

/// The pixels under a box of windows, as the rows of a WindowProduct. They are read where they lie if they can be, and
/// else from a padded copy.
class WindowRows {
 public:
  /// A copy has `channels` of each pixel, or their pairs.
  WindowRows(const Correlation& work, int64_t channels, bool has_pairs, bool must_copy)
      : work_(work), has_pairs_(has_pairs), is_copied_(must_copy || has_pairs), boxes_(cut(work, channels)) {
    const Box first = boxes_[0];
    const int64_t elements = has_pairs ? channels / 2 : channels;
    for (const WindowAxis& axis : work.windows.axes)
      is_copied_ = is_copied_ || axis.before > 0 || axis.position(axis.count - 1, axis.window - 1) >= axis.size;
    strides_[2] = !is_copied_ ? work.channels : elements < block_lanes && !must_copy ? elements : odd_pitch(elements);
    for (int i = 2; i >= 0; --i) {
      const WindowAxis& axis = work.windows.axes[i];
      (i > 0 ? strides_[i - 1] : room_) = strides_[i] * (is_copied_ ? reach(axis, length(first[i])) : axis.size);
    }
  }

  const BoxCutter& boxes() const { return boxes_; }
  int64_t room() const { return is_copied_ ? room_ + block_lanes : 0; }

  /// Of each tap of that many channels, in the weight's order.
  Table steps(int64_t channels) const {
    Table offsets(channels);
    std::iota(offsets.begin(), offsets.end(), 0);
    for (int i = 0; i < 3; ++i)
      offsets = spread(offsets, work_.windows.axes[i].window, work_.windows.axes[i].dilation * strides_[i]);
    return offsets;
  }

  /// Gives the address that the offsets count from. `places` gets each window's in the target.
  const float* read(const float* image, const Box& box, Interval channels, float* room, int64_t* offsets,
                    int64_t* places) const {
    const auto& axes = work_.windows.axes;
    const auto place = [&](int i, int64_t window) { return work_.places[i].first + window * work_.places[i].step; };
    const int64_t filters = work_.groups * work_.filters;
    for (int64_t z = 0; z < length(box[0]); ++z) {
      for (int64_t y = 0; y < length(box[1]); ++y) {
        const int64_t line = place(0, box[0].first + z) * work_.target_size[1] + place(1, box[1].first + y);
        const int64_t from = z * axes[0].stride * strides_[0] + y * axes[1].stride * strides_[1],
                      step = axes[2].stride * strides_[2];
        const int64_t to = (line * work_.target_size[2] + place(2, box[2].first)) * filters,
                      advance = work_.places[2].step * filters;
        for (int64_t x = 0, count = length(box[2]); x < count; ++x) {
          *offsets++ = from + x * step;
          *places++ = to + x * advance;
        }
      }
    }
    if (is_copied_) return copy(image + channels.first, box, length(channels), room), room;
    for (int i = 0; i < 3; ++i) image += axes[i].position(box[i].first, 0) * strides_[i];
    return image + channels.first;
  }

 private:
  static int64_t reach(const WindowAxis& axis, int64_t windows) {
    return axis.position(windows - 1, axis.window - 1) + axis.before + 1;
  }

  static BoxCutter cut(const Correlation& work, int64_t channels) {
    // A box's pixels stay in L2, and it has rows enough to repay fetching a panel of the weight.
    constexpr int64_t box_elements = 32 << 10, fewest_windows = 96, most_windows = 1024;
    const int64_t each = std::max(channels * work.windows.total(&WindowAxis::stride), work.filters);
    return {whole_box(work.windows, &WindowAxis::count), std::clamp(box_elements / each, fewest_windows, most_windows)};
  }

  void copy(const float* image, const Box& box, int64_t channels, float* to) const {
    const auto& [slices, rows, columns] = work_.windows.axes;
    const int64_t pixel = work_.groups * work_.channels, pitch = strides_[2], width = reach(columns, length(box[2]));
    const int64_t left = columns.position(box[2].first, 0);
    const int64_t first = std::clamp<int64_t>(-left, 0, width), last = std::clamp(columns.size - left, first, width);
    for (int64_t i = 0; i < reach(slices, length(box[0])); ++i) {
      for (int64_t j = 0; j < reach(rows, length(box[1])); ++j) {
        const int64_t z = slices.position(box[0].first, 0) + i, y = rows.position(box[1].first, 0) + j;
        const int64_t count = z >= 0 && z < slices.size && y >= 0 && y < rows.size ? last - first : 0;
        float* const line = to + i * strides_[0] + j * strides_[1];
        std::fill_n(line, first * pitch, 0.0F);
        if (count > 0)
          copy_pixels(image + ((z * rows.size + y) * columns.size + left + first) * pixel, count, channels,
                      line + first * pitch);
        std::fill(line + (first + count) * pitch, line + width * pitch, 0.0F);
      }
    }
  }

  void copy_pixels(const float* from, int64_t count, int64_t channels, float* to) const {
    const int64_t pixel = work_.groups * work_.channels, pitch = strides_[2];
    if (has_pairs_) return product_loops().bf16.pair_columns(count, channels, from, pixel, to, pitch);
    if (pitch == pixel && channels == pixel) return static_cast<void>(std::copy_n(from, count * pixel, to));
    product_loops().f32.pack(count, channels, from, pixel, 1, to, pitch);
  }

  const Correlation& work_;
  bool has_pairs_, is_copied_;
  BoxCutter boxes_;
  std::array<int64_t, 3> strides_ = {};
  int64_t room_ = 0;
};

/// A task's copy of the pixels, and its tables.
struct BoxScratch {
  BoxScratch(const WindowRows& rows, int64_t more = 0)
      : memory((rows.room() + more) * float_bytes + 2 * table_bytes(rows)),
        offsets(memory.as<int64_t>()),
        places(offsets + rows.boxes().largest()),
        pixels(memory.as<float>() + 2 * table_bytes(rows) / float_bytes) {}
  static int64_t table_bytes(const WindowRows& rows) { return divide_up(rows.boxes().largest(), 8) * 64; }

  detail::Scratch memory;
  int64_t *offsets, *places;
  float* pixels;
};

/// A pointwise one takes all images as one row of pixels.
Correlation flattened(Correlation work) {
  if (work.windows.total(&WindowAxis::window) > 1 || work.target_plane() != work.windows.total(&WindowAxis::count))
    return work;
  if (!std::ranges::all_of(work.windows.axes, [](const WindowAxis& axis) {
        return axis.stride == 1 && axis.before == 0 && axis.count == axis.size;
      }))
    return work;
  const int64_t pixels = work.batch * work.target_plane();
  work.windows.axes = {WindowAxis{}, WindowAxis{}, WindowAxis{.size = pixels, .count = pixels}};
  work.target_size = {1, 1, pixels};
  work.places = {};
  work.batch = 1;
  return work;
}

PanelLayout panels_for(const Correlation& work, bool rounds) {
  const int64_t filters = work.groups * work.filters, windows = work.batch * work.windows.total(&WindowAxis::count);
  return PanelLayout::of<float>(
      work.depth(), filters,
      rounds && work.channels % 2 == 0 && is_worth_rounding(windows, filters, work.depth(), false));
}

/// `weight` is dense: [filters, depth].
void pack_filters(const PanelLayout& layout, int64_t taps, const float* weight, float* to) {
  parallel_for(layout.panels(), cycles_of(layout.k * layout.width, element_cycles), [&](Interval own) {
    const bool reorders = layout.rounds && taps > 1;
    const detail::Scratch room(reorders ? layout.k * layout.width * float_bytes : 0);
    for (int64_t panel = own.first; panel < own.last; ++panel) {
      const int64_t first = panel * layout.width;
      const PanelLayout one = {layout.k, std::min(layout.width, layout.n - first), layout.width, layout.rounds};
      const float* const filters = weight + first * layout.k;
      // A pair is one tap of two channels.
      for (int64_t at = 0; reorders && at < one.n * one.k; at += 2 * taps) {
        for (int64_t i = 0; i < 2 * taps; ++i) room.as<float>()[at + i] = filters[at + i % 2 * taps + i / 2];
      }
      one.pack<float>({reorders ? room.as<float>() : filters, 1, layout.k}, 0, to + first * layout.rows());
    }
  });
}

void correlate_last(const Correlation& given, const float* source, const PanelLayout& layout, const float* panels,
                    float* target, const Ending& ending) {
  const Correlation work = flattened(given);
  const bool is_depthwise = work.groups > 1;
  const WindowRows rows(work, is_depthwise ? layout.width : work.channels, layout.rounds, is_depthwise);
  const Table steps = rows.steps(layout.rounds ? work.channels / 2 : work.channels);
  const auto multiply = is_depthwise    ? window_loops().depthwise
                        : layout.rounds ? window_loops().multiply_pairs
                                        : window_loops().multiply;
  const int64_t boxes = rows.boxes().count(), units = work.batch * boxes, terms = std::ssize(steps);
  const int64_t term_blocks = divide_up(terms, most_window_terms),
                image_size = work.source_plane() * work.groups * work.channels;
  const Cycles copying = cycles_of(is_depthwise ? 0 : work.batch * image_size, element_cycles / 4);
  const int64_t shares = shares_worth_cutting(work.cycles(), units, copying, layout.panels());
  // Neighbouring items share the larger of the two operands.
  const bool follows_weight = layout.size() > work.batch * image_size;
  parallel_for(units * shares, work.cycles() / static_cast<double>(units * shares), [&](Interval own) {
    const BoxScratch scratch(rows);
    for (int64_t item = own.first; item < own.last; ++item) {
      const int64_t unit = follows_weight ? item % units : item / shares, image = unit / boxes;
      const Interval share = piece_of(layout.panels(), shares, follows_weight ? item / units : item % shares);
      const Box box = rows.boxes()[unit % boxes];
      const float* pixels = nullptr;
      for (int64_t panel = share.first; panel < share.last; ++panel) {
        const Interval filters = {panel * layout.width, std::min((panel + 1) * layout.width, layout.n)};
        if (pixels == nullptr || is_depthwise) {
          pixels = rows.read(source + image * image_size, box, is_depthwise ? filters : Interval{0, work.channels},
                             scratch.pixels, scratch.offsets, scratch.places);
        }
        const int64_t first = image * work.target_plane() * layout.n + filters.first;
        for (int64_t block = 0; block < term_blocks; ++block) {
          const Interval some = piece_of(terms, term_blocks, block);
          multiply({volume(box), length(filters), length(some), pixels, scratch.offsets, &steps[some.first],
                    panels + (panel * terms + some.first) * layout.width, layout.width, target + first, scratch.places,
                    block > 0, some.last == terms ? ending.from(filters.first, first) : Ending()});
        }
      }
    }
  });
}

void convolve_last(const ConvProblem& problem, const ConvBuffers<float>& buffers) {
  const Correlation work = result_as_correlation(problem);
  const PanelLayout layout = panels_for(work, problem.rounds);
  const int64_t taps = work.channel_stride, bytes = layout.size() * float_bytes;
  const auto pack = [&](void* room) { pack_filters(layout, taps, buffers.weight, static_cast<float*>(room)); };
  const auto kept =
      problem.keeps_weight
          ? buffers.weight_buffer->laid_out(
                {detail::LayoutKey::Reader::convolution, {layout.k, layout.n, layout.rounds, taps}}, bytes, pack)
          : nullptr;
  plan::Buffer own(kept ? 0 : bytes);
  if (!kept) pack(own.host());
  correlate_last(work, buffers.image, layout, kept ? static_cast<const float*>(kept.get()) : own.as<float>(),
                 buffers.result, buffers.ending);
}

/// By the way for any data, with the channels first.
void differentiate_image_transposed(ConvProblem problem, const ConvBuffers<float>& buffers) {
  const int64_t pixels = volume(problem.all_pixels), windows = volume(problem.all_windows), batch = problem.batch;
  const int64_t channels = problem.channels, filters = problem.filters;
  plan::Buffer cotangent(batch * windows * filters * float_bytes), gradient(batch * pixels * channels * float_bytes);
  for (int64_t at = 0; at < batch * windows * filters; at += windows * filters)
    transpose(windows, filters, buffers.cotangent + at, filters, cotangent.as<float>() + at, windows);
  prepare_tiled_conv(problem, {0})
      .run({std::array{&gradient, buffers.weight_buffer, &cotangent}, std::array{&gradient}, {}});
  for (int64_t at = 0; at < batch * pixels * channels; at += pixels * channels)
    transpose(channels, pixels, gradient.as<float>() + at, pixels, buffers.image_gradient + at, channels);
}

void differentiate_image_last(const ConvProblem& problem, const ConvBuffers<float>& buffers) {
  const auto correlate = [&](const Correlation& phase, const float* weight) {
    const PanelLayout layout = panels_for(phase, problem.rounds);
    plan::Buffer panels(layout.size() * float_bytes);
    pack_filters(layout, phase.windows.total(&WindowAxis::window), weight, panels.as<float>());
    correlate_last(phase, buffers.cotangent, layout, panels.as<float>(), buffers.image_gradient, {});
  };
  if (!for_each_phase(problem, buffers, correlate)) differentiate_image_transposed(problem, buffers);
}

/// The rows are now the taps of each channel, and the steps the windows. The sums are [depth, filters].
void differentiate_weight_last(const ConvProblem& problem, const ConvBuffers<float>& buffers) {
  const Correlation work = flattened(result_as_correlation(problem));
  const WindowRows rows(work, work.channels, false, false);
  const int64_t depth = work.depth(), filters = work.filters, boxes = rows.boxes().count();
  const Table taps = rows.steps(work.channels), sum_rows = spread({0}, depth, filters);
  const PanelLayout layout = PanelLayout::of<float>(most_window_terms, filters, false);
  const int64_t parts =
      parts_worth_cutting(work.cycles(), layout.panels(), problem.partial_sum_cycles(), work.batch * boxes);
  plan::Buffer total(depth * filters * float_bytes);
  const PartialResults sums(total.host(), DType::f32, depth * filters, parts);
  parallel_for(parts * layout.panels(), [&](int64_t task) {
    const BoxScratch scratch(rows, layout.k * layout.width);
    float* const slopes = scratch.pixels + rows.room();
    const int64_t part = task / layout.panels(), filter = task % layout.panels() * layout.width;
    const int64_t columns = std::min(layout.width, filters - filter);
    const Interval own = piece_of(work.batch * boxes, parts, part);
    for (int64_t unit = own.first; unit < own.last; ++unit) {
      const Box box = rows.boxes()[unit % boxes];
      const float* const pixels = rows.read(buffers.image + unit / boxes * work.source_plane() * work.channels, box,
                                            {0, work.channels}, scratch.pixels, scratch.offsets, scratch.places);
      const float* const cotangent = buffers.cotangent + unit / boxes * work.target_plane() * filters + filter;
      for (int64_t block = 0, blocks = divide_up(volume(box), layout.k); block < blocks; ++block) {
        const Interval some = piece_of(volume(box), blocks, block);
        product_loops().f32.pack(length(some), columns, cotangent + scratch.places[some.first], filters, 1, slopes,
                                 layout.width);
        window_loops().multiply({depth, columns, length(some), pixels, taps.data(), scratch.offsets + some.first,
                                 slopes, layout.width, sums.part<float>(part) + filter, sum_rows.data(),
                                 unit > own.first || block > 0});
      }
    }
  });
  sums.fold();
  transpose(depth, filters, total.as<float>(), filters, buffers.weight_gradient, depth);
}

}  // namespace

bool run_channels_last(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish&) {
  if (buffers.result != nullptr) convolve_last(problem, buffers);
  if (buffers.image_gradient != nullptr) differentiate_image_last(problem, buffers);
  if (buffers.weight_gradient != nullptr) differentiate_weight_last(problem, buffers);
  return true;
}

}  // namespace weft::cpu
