// Convolution by Winograd's F(4 x 4, 3 x 3), which takes a quarter of the multiplications. At each of a tile's 36
// points there is one matrix product, [tiles, channels] x [channels, filters]. The planes of a 3D window count as more
// channels. The windows for which it would be inexact are summed directly: see tile_survey.hpp.
#include <algorithm>
#include <array>
#include <atomic>

#include "backends/cpu/native/conv/correlation.hpp"
#include "backends/cpu/native/conv/listed_windows.hpp"
#include "backends/cpu/native/conv/staging.hpp"
#include "backends/cpu/native/conv/tile_survey.hpp"
#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/native/conv/winograd_loops.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// With fewer, the transforms cost what the products save. It also keeps stencils exact.
constexpr int64_t fewest_channels = 16;
/// Transforming one tile of one plane, and one filter's taps for one channel.
constexpr Cycles tile_cycles = 12, taps_cycles = 10;
/// Tiles that a task transforms and multiplies at a time: within L2.
constexpr int64_t tile_block = 4 * block_rows;
/// Up to this many tiles, all their products with a few filters stay in L2.
constexpr int64_t few_tiles = 128;
/// Channels whose transformed filters, or their gradients, stay in L2.
constexpr int64_t channel_block = 64;
/// Terms that are summed before they join a product.
constexpr int64_t product_term_block = 256;
constexpr int64_t line_floats = 16;

/// A matrix for each point.
struct Transformed {
  Transformed(int64_t rows, int64_t row_stride) : row_stride(row_stride), point_stride(odd_pitch(rows * row_stride)) {}
  int64_t size() const { return winograd_points * point_stride; }
  Transformed at(float* memory) const {
    Transformed placed = *this;
    placed.data = memory;
    return placed;
  }
  Transformed from_row(int64_t row) const { return at(data + row * row_stride); }

  float* data = nullptr;
  int64_t row_stride, point_stride;
};

int64_t bytes_of_floats(int64_t count) { return count * int64_t{sizeof(float)}; }
int64_t in_whole_vectors(int64_t count) {
  const int64_t lanes = product_loops().f32.lanes;
  return divide_up(count, lanes) * lanes;
}

/// c = a x b at every point, or with a transposed. Between the points it calls `meanwhile` with their number.
void multiply_points(int64_t rows, int64_t columns, int64_t terms, const Transformed& a, bool transposes_a,
                     const Transformed& b, const Transformed& c, bool adds,
                     const std::function<void(int64_t)>& meanwhile = {}) {
  const auto multiply = product_loops().f32.rows;
  const int64_t a_row = transposes_a ? 1 : a.row_stride, a_step = transposes_a ? a.row_stride : 1;
  std::array<int64_t, product_term_block> steps;
  for (int64_t i = 0; i < std::min(terms, product_term_block); ++i) steps[i] = i * b.row_stride;
  for (int64_t point = 0; point < winograd_points; ++point) {
    if (meanwhile) meanwhile(point);
    for (int64_t term = 0; term < terms; term += product_term_block) {
      multiply({rows, columns, std::min(product_term_block, terms - term),
                a.data + point * a.point_stride + term * a_step, a_row, a_step,
                b.data + point * b.point_stride + term * b.row_stride, steps.data(), c.data + point * c.point_stride,
                c.row_stride, adds || term > 0});
    }
  }
}

/// Tiles are numbered by image, slice, row and column.
class Winograd : Correlation {
 public:
  explicit Winograd(const Correlation& work)
      : Correlation(work),
        planes_(windows.axes[0].window),
        across_(divide_up(target_size[2], winograd_side)),
        down_(divide_up(target_size[1], winograd_side)),
        tiles_(batch * target_size[0] * down_ * across_) {}

  Cycles cycles() const {
    const Cycles products = cycles_of(tiles_ * winograd_points, product_cycles) + taps_cycles;
    return cycles_of(planes_ * channels * in_whole_vectors(filters), products) +
           cycles_of(tiles_ * (planes_ * in_whole_vectors(channels) + in_whole_vectors(filters)), tile_cycles);
  }

  void end_with(const Ending& ending) { ending_ = ending; }

  /// Takes the weight from the cache, where vectors of filters lie side by side and need no transposing.
  void find_vectors(plan::Buffer& weight) {
    const PanelLayout layout = {depth(), filters, product_loops().f32.lanes, false};
    vectors_ =
        weight.laid_out({detail::LayoutKey::Reader::winograd, {layout.k, layout.n, layout.width}},
                        bytes_of_floats(layout.size()), [&](void* room) {
                          parallel_for(layout.panels(), [&](int64_t panel) {
                            layout.pack<float>({weight.as<float>(), 1, layout.k}, panel, static_cast<float*>(room));
                          });
                        });
  }

  // The smaller of the two transformed operands is stored. Tasks make their parts of the other as they go, so large
  // weights are read once, at their own size.
  bool correlate(const float* source, const float* weight, float* target, const Finish& finish) {
    if (tiles_ <= std::min(few_tiles, filters)) {
      share_tiles(source, weight, target, finish);
    } else {
      share_filters(source, weight, target, finish);
    }
    return is_finite_;
  }

  bool differentiate_weight(const float* image, const float* cotangent, float* gradient) {
    int64_t own_most = std::min(channels, planes_ > 1 ? channel_block / 2 : channel_block);
    int64_t width = std::min(in_whole_vectors(filters), channel_block);
    const auto count_blocks = [&] { return divide_up(channels, own_most) * divide_up(filters, width); };
    const Cycles part_cycles = cycles_of(planes_ * channels * filters, taps_cycles + 9 * private_element_cycles);
    const int64_t parts = parts_worth_cutting(cycles(), count_blocks(), part_cycles, divide_up(tiles_, block_rows));
    while (own_most > fewest_channels / 2 && leaves_threads_idle(cycles(), parts * count_blocks())) {
      if (width > own_most && width > in_whole_vectors(1)) {
        width = in_whole_vectors(width / 2);
      } else {
        own_most = divide_up(own_most, 2);
      }
    }
    const int64_t columns = divide_up(filters, width), blocks = count_blocks(), tiles_at_once = 2 * tile_block;
    const PartialResults sums(gradient, DType::f32, filters * depth(), parts);
    const Transformed pixels(tiles_at_once, pitch_for(own_most)), slopes(tiles_at_once, width);
    const Transformed totals(planes_ * own_most, width);
    parallel_for(parts * blocks, [&](int64_t task) {
      const detail::Scratch scratch(bytes_of_floats(pixels.size() + slopes.size() + totals.size()));
      const Transformed v = pixels.at(scratch.as<float>()), m = slopes.at(v.data + v.size());
      const Transformed u = totals.at(m.data + m.size());
      const Interval own_channels = block_of(channels, own_most, task % blocks / columns);
      const Interval own_filters = block_of(filters, width, task % columns),
                     own = piece_of(tiles_, parts, task / blocks);
      const int64_t turns = divide_up(length(own), tiles_at_once);
      for (int64_t turn = 0; turn < turns; ++turn) {
        const Interval piece = piece_of(length(own), turns, turn),
                       some = {own.first + piece.first, own.first + piece.last};
        transform_source(image, some, own_channels, v);
        for_each_target_run(const_cast<float*>(cotangent), some, own_filters, m, winograd_loops().from_cotangent);
        multiply_points(planes_ * length(own_channels), in_whole_vectors(length(own_filters)), length(some), v, true, m,
                        u, turn > 0);
      }
      for (int64_t plane = 0; plane < planes_; ++plane) {
        note(winograd_loops().to_filter_gradient(taps_of(sums.part<float>(task / blocks), plane, own_channels,
                                                         own_filters, u.from_row(plane * length(own_channels)))));
      }
    });
    sums.fold();
    return is_finite_;
  }

 private:
  static Interval block_of(int64_t count, int64_t size, int64_t index) {
    return {index * size, std::min((index + 1) * size, count)};
  }
  /// Each plane's last vector may reach into the next plane's place.
  int64_t pitch_for(int64_t some_channels) const {
    return odd_pitch((planes_ - 1) * some_channels + in_whole_vectors(some_channels));
  }
  void note(bool is_finite) {
    if (!is_finite) is_finite_.store(false, std::memory_order_relaxed);
  }

  /// Calls visit(image, slice, run) with the run's tiles, corner and values.
  template <class Visit>
  void for_each_run(Interval tiles, const Transformed& values, const Visit& visit) const {
    for (int64_t tile = tiles.first, count = 0; tile < tiles.last; tile += count) {
      const int64_t row = tile / across_, slice = row / down_;
      const int64_t left = std::min(tiles.last - tile, across_ - tile % across_);
      count = std::min<int64_t>(left, longest_tile_run);
      visit(slice / target_size[0], slice % target_size[0],
            TileRun{count, 0, nullptr, 0, 0, 0, row % down_ * winograd_side, tile % across_ * winograd_side,
                    values.from_row(tile - tiles.first).data, values.point_stride, values.row_stride});
    }
  }

  void transform_source(const float* source, Interval tiles, Interval own, const Transformed& to) const {
    const WindowAxis &slices = windows.axes[0], &rows = windows.axes[1], &columns = windows.axes[2];
    for_each_run(tiles, to, [&](int64_t image, int64_t slice, TileRun run) {
      run.planes = length(own);
      run.plane_stride = source_index(0, 1, 0);
      run.pixel_stride = source_index(0, 0, 1);
      run.width = columns.size;
      run.y -= rows.before;
      run.x -= columns.before;
      for (int64_t plane = 0; plane < planes_; ++plane, run.values += length(own)) {
        const int64_t z = slices.position(slice, plane);
        run.height = z >= 0 && z < slices.size ? rows.size : 0;
        run.pixels = const_cast<float*>(source) + source_index(image, own.first, z * run.height * columns.size);
        winograd_loops().from_pixels(run);
      }
    });
  }

  template <class Transform>
  void for_each_target_run(float* target, Interval tiles, Interval own, const Transformed& values,
                           const Transform& transform) const {
    for_each_run(tiles, values, [&](int64_t image, int64_t slice, TileRun run) {
      run.planes = length(own);
      run.plane_stride = target_index(0, 1, 0);
      run.pixel_stride = target_index(0, 0, 1);
      run.height = target_size[1];
      run.width = target_size[2];
      run.pixels = target + target_index(image, own.first, slice * run.height * run.width);
      run.ending = ending_.from(own.first, run.pixels - target);
      transform(run);
    });
  }
  void write_results(float* target, Interval tiles, Interval own, const Transformed& values) {
    for_each_target_run(target, tiles, own, values,
                        [&](const TileRun& run) { note(winograd_loops().to_results(run)); });
  }

  FilterBlock taps_of(const float* weight, int64_t plane, Interval own_channels, Interval own_filters,
                      const Transformed& values) const {
    const int64_t tap = own_channels.first * channel_stride + (taps[0].first + plane * taps[0].step) * 9;
    if (vectors_) weight = static_cast<const float*>(vectors_.get());
    return {length(own_filters),
            length(own_channels),
            const_cast<float*>(weight) + own_filters.first * filter_stride +
                tap * (vectors_ ? product_loops().f32.lanes : 1),
            filter_stride,
            channel_stride,
            taps[2].step < 0,
            values.data,
            values.point_stride,
            values.row_stride,
            vectors_ != nullptr};
  }

  /// A row of tiles is a run of pixels, and goes to `finish` from whichever task writes the last of it. `written`
  /// counts the tiles of each.
  void hand_over_rows(Interval tiles, Interval own, std::atomic<int64_t>* written, const Finish& finish) const {
    for (int64_t row = tiles.first / across_; row * across_ < tiles.last; ++row) {
      const int64_t count = std::min(tiles.last, (row + 1) * across_) - std::max(tiles.first, row * across_);
      if (written[row].fetch_add(count) + count < across_) continue;
      const int64_t slice = row / down_, above = slice % target_size[0] * target_size[1];
      const Interval lines = block_of(target_size[1], winograd_side, row % down_);
      finish(slice / target_size[0], own,
             {(above + lines.first) * target_size[2], (above + lines.last) * target_size[2]});
    }
  }

  void share_filters(const float* source, const float* weight, float* target, const Finish& finish) {
    const int64_t blocks = divide_up(tiles_, tile_block);
    int64_t width = std::min<int64_t>(in_whole_vectors(filters), product_loops().f32.panel);
    while (width > in_whole_vectors(1) && leaves_threads_idle(cycles(), blocks * divide_up(filters, width))) {
      width = in_whole_vectors(width / 2);
    }
    const int64_t panels = divide_up(filters, width), terms = planes_ * channels;
    const Transformed panel(terms, width), pixels(tile_block, pitch_for(channels)), products(tile_block, width);
    plan::Buffer stored(bytes_of_floats(panels * panel.size()));
    const auto panel_at = [&](int64_t i) { return panel.at(stored.as<float>() + i * panel.size()); };
    parallel_for(panels * terms, cycles_of(width, taps_cycles), [&](Interval own) {
      for (int64_t row = own.first, count = 0; row < own.last; row += count) {
        const int64_t channel = row % channels;
        count = std::min(own.last - row, channels - channel);
        winograd_loops().from_filters(taps_of(weight, row % terms / channels, {channel, channel + count},
                                              block_of(filters, width, row / terms),
                                              panel_at(row / terms).from_row(row % terms)));
      }
    });

    const int64_t tile_rows = tiles_ / across_;
    std::vector<std::atomic<int64_t>> written(finish ? panels * tile_rows : 0);
    const int64_t shares = shares_worth_cutting(cycles(), blocks, cycles_of(tiles_ * terms, tile_cycles), panels);
    parallel_for(blocks * shares, cycles() / static_cast<double>(blocks * shares), [&](Interval own) {
      const detail::Scratch scratch(bytes_of_floats(pixels.size() + products.size()));
      const Transformed v = pixels.at(scratch.as<float>()), m = products.at(v.data + v.size());
      for (int64_t item = own.first; item < own.last; ++item) {
        const Interval tiles = block_of(tiles_, tile_block, item / shares),
                       share = piece_of(panels, shares, item % shares);
        transform_source(source, tiles, {0, channels}, v);
        for (int64_t i = share.first; i < share.last; ++i) {
          const Interval own_filters = block_of(filters, width, i);
          multiply_points(length(tiles), in_whole_vectors(length(own_filters)), terms, v, false, panel_at(i), m, false);
          write_results(target, tiles, own_filters, m);
          if (finish) hand_over_rows(tiles, own_filters, &written[i * tile_rows], finish);
        }
      }
    });
  }

  void share_tiles(const float* source, const float* weight, float* target, const Finish& finish) {
    Transformed v(tiles_, pitch_for(channels));
    plan::Buffer stored(bytes_of_floats(v.size()));
    v.data = stored.as<float>();
    parallel_for(tiles_ / across_, cycles_of(across_ * planes_ * channels, tile_cycles), [&](Interval rows) {
      transform_source(source, {rows.first * across_, rows.last * across_}, {0, channels},
                       v.from_row(rows.first * across_));
    });

    const int64_t width = int64_t{2} * product_loops().f32.lanes;
    const Transformed panel(channel_block, width), products(tiles_, width);
    parallel_for(divide_up(filters, width), [&](int64_t task) {
      const detail::Scratch scratch(bytes_of_floats(panel.size() + products.size()));
      const Transformed u = panel.at(scratch.as<float>()), m = products.at(u.data + u.size());
      const Interval own_filters = block_of(filters, width, task);
      for (int64_t plane = 0; plane < planes_; ++plane) {
        for (int64_t block = 0; block * channel_block < channels; ++block) {
          const Interval own = block_of(channels, channel_block, block);
          winograd_loops().from_filters(taps_of(weight, plane, own, own_filters, u));
          // The products leave the bus idle, and the next transform would wait for it.
          const Interval next = block_of(channels, channel_block, block + 1);
          const auto fetch = [&](int64_t point) {
            const Interval lines =
                piece_of(length(next) * channel_stride * width / 2 / line_floats, winograd_points, point);
            for (int64_t filter = own_filters.first; filter < own_filters.last; filter += width / 2) {
              const float* const first = taps_of(weight, 0, next, {filter, filter + 1}, u).taps;
              for (int64_t line = lines.first; line < lines.last; ++line)
                __builtin_prefetch(first + line * line_floats, 0, 2);
            }
          };
          multiply_points(tiles_, in_whole_vectors(length(own_filters)), length(own),
                          v.at(v.data + plane * channels + own.first), false, u, m, plane + block > 0,
                          vectors_ && length(next) > 0 ? std::function(fetch) : nullptr);
        }
      }
      write_results(target, {0, tiles_}, own_filters, m);
      for (int64_t image = 0; finish && image < batch; ++image) finish(image, own_filters, {0, target_plane()});
    });
  }

  int64_t planes_, across_, down_, tiles_;
  Ending ending_;
  std::shared_ptr<const void> vectors_;
  std::atomic<bool> is_finite_ = true;
};

/// As in a causal kernel. The pixels under such a tap are no part of the window.
bool has_unused_tap(const ConvProblem& problem, const float* weight) {
  const int64_t taps = problem.depth / problem.channels, count = problem.filters * problem.depth;
  for (int64_t tap = 0; tap < taps; ++tap) {
    int64_t used = tap;
    while (used < count && weight[used] == 0) used += taps;
    if (used >= count) return true;
  }
  return false;
}

}  // namespace

bool suits_winograd(const ConvProblem& problem) {
  const auto& axes = problem.windows.axes;
  const auto is_plain = [](const WindowAxis& axis) { return axis.stride == 1 && axis.dilation == 1; };
  if (!problem.allows_winograd || problem.dtype != DType::f32 || problem.groups > 1 ||
      std::min(problem.channels, problem.filters) < fewest_channels || !std::ranges::all_of(axes, is_plain) ||
      axes[0].window > 3 || axes[1].window != 3 || axes[2].window != 3) {
    return false;
  }
  const Correlation work = result_as_correlation(problem);
  return Winograd(work).cycles() < work.cycles();
}

bool run_winograd(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish) {
  if (buffers.weight_gradient == nullptr && has_unused_tap(problem, buffers.weight)) return false;
  const bool is_backwards = buffers.image_gradient != nullptr;
  const Correlation work = is_backwards ? image_gradient_as_correlations(problem)[0] : result_as_correlation(problem);
  const float* const source = is_backwards ? buffers.cotangent : buffers.image;
  Winograd winograd(work);
  const TileSurvey survey(work, source);
  const std::vector<int64_t> windows = survey.faint_windows();
  const ListedWindows faint = {work, windows};
  if (detail::logs_debug()) {
    detail::log_debug(
        fmt::format("Winograd's method leaves out {} of {} windows", windows.size(), work.batch * work.target_plane()));
  }
  if (!windows.empty() && winograd.cycles() + faint.cycles() > work.cycles()) return false;

  if (buffers.weight_gradient != nullptr) {
    const int64_t slopes = windows.empty() ? 0 : work.batch * work.filters * work.target_plane();
    plan::Buffer others(bytes_of_floats(slopes));
    std::copy_n(buffers.cotangent, slopes, others.as<float>());
    faint.clear(others.as<float>());
    const float* const cotangent = windows.empty() ? buffers.cotangent : others.as<float>();
    if (survey.has_faint_tap(cotangent)) {
      detail::log_debug("Winograd's method leaves out a weight's gradient");
      return false;
    }
    if (!winograd.differentiate_weight(source, cotangent, buffers.weight_gradient)) return false;
    if (!windows.empty()) faint.add_weight_gradient(source, buffers.cotangent, buffers.weight_gradient);
    return true;
  }

  float* const target = is_backwards ? buffers.image_gradient : buffers.result;
  winograd.end_with(buffers.ending);
  if (problem.keeps_weight) winograd.find_vectors(*buffers.weight_buffer);
  if (windows.empty()) return winograd.correlate(source, buffers.weight, target, finish);
  if (!winograd.correlate(source, buffers.weight, target, {})) return false;
  plan::Buffer mirrored(bytes_of_floats(is_backwards ? work.filters * work.depth() : 0));
  if (is_backwards) gather_weight(problem, work, buffers.weight, mirrored.as<float>());
  faint.correlate(source, is_backwards ? mirrored.as<float>() : buffers.weight, target, buffers.ending);
  if (!finish) return true;
  parallel_for(work.batch * work.filters, cycles_of(work.target_plane(), element_cycles), [&](Interval planes) {
    for (int64_t plane = planes.first, count = 0; plane < planes.last; plane += count) {
      const int64_t filter = plane % work.filters;
      count = std::min(planes.last - plane, work.filters - filter);
      finish(plane / work.filters, {filter, filter + count}, {0, work.target_plane()});
    }
  });
  return true;
}

}  // namespace weft::cpu
