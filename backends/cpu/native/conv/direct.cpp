// Direct convolution, with neighbouring windows in the lanes. It builds no patches, transposes nothing and reads the
// weight as it is stored, so it also suits layers of few channels, and depthwise ones.
#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/native/conv/correlation.hpp"
#include "backends/cpu/native/conv/depthwise.hpp"
#include "backends/cpu/native/conv/staging.hpp"
#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/block_loops.hpp"
#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Filters whose results are held at once, and terms that are summed before they join those.
constexpr int64_t filter_block = 8 * block_rows, term_block = 288;
/// Of small groups that are copied together, which spreads the cost of the calls: within L1.
constexpr int64_t bundled_elements = 4 << 10;
/// Of the weight's gradient, in one share of the channels: enough to repay copying the cotangent for it.
constexpr int64_t fewest_shared_terms = 32;

int64_t groups_per_bundle(const Correlation& work, const Staging& staging) {
  if (work.filters > filter_block) return 1;
  return std::clamp<int64_t>(bundled_elements / staging.size(std::max(work.channels, work.filters)), 1, work.groups);
}

class DirectCorrelation : Correlation {
 public:
  /// `weight` is dense: [groups, filters, depth].
  DirectCorrelation(const Correlation& work, const float* source, const float* weight, float* target)
      : Correlation(work),
        source_(source),
        weight_(weight),
        target_(target),
        staging_(windows, channels),
        offsets_(staging_.tap_offsets(channels)),
        bundle_(groups_per_bundle(work, staging_)),
        pitch_(odd_pitch(staging_.positions(staging_.box(0)))) {}

  void run(const Finish& finish) const {
    const int64_t bundles = divide_up(groups, bundle_), units = batch * bundles * staging_.boxes();
    const Cycles staging_cycles = cycles_of(units * staging_.size(bundle_ * channels), element_cycles);
    const int64_t blocks = divide_up(filters, block_rows);
    const int64_t shares = bundle_ > 1 ? 1 : shares_worth_cutting(cycles(), units, staging_cycles, blocks);
    parallel_for(units * shares, cycles() / static_cast<double>(units * shares), [&](Interval own) {
      const int64_t staged = staging_.size(bundle_ * channels);
      const detail::Scratch scratch((staged + bundle_ * std::min(filters, filter_block) * pitch_) *
                                    int64_t{sizeof(float)});
      for (int64_t item = own.first; item < own.last; ++item) {
        const int64_t unit = item / shares, bundle = unit / staging_.boxes();
        const int64_t group = bundle % bundles * bundle_;
        const Bundle where = {bundle / bundles * groups + group, group, std::min(bundle_, groups - group),
                              staging_.box(unit % staging_.boxes())};
        if (item == own.first || item % shares == 0) {
          staging_.copy(source_ + where.first_unit * channels * source_plane(), where.groups * channels, where.box,
                        scratch.as<float>());
        }
        const Interval share = piece_of(blocks, shares, item % shares);
        const int64_t end = std::min(share.last * block_rows, filters);
        for (int64_t filter = share.first * block_rows; filter < end; filter += filter_block) {
          const Interval own_filters = {filter, std::min(filter + filter_block, end)};
          correlate(where, own_filters, scratch.as<float>(), scratch.as<float>() + staged);
          if (finish) hand_over(where, own_filters, finish);
        }
      }
    });
  }

 private:
  /// A box of some consecutive groups of one image.
  struct Bundle {
    int64_t first_unit;  ///< image * groups + first_group.
    int64_t first_group, groups;
    Box box;
  };

  void correlate(const Bundle& where, Interval own, const float* staged, float* results) const {
    const auto multiply = product_loops().f32.rows;
    const Box& box = where.box;
    const int64_t terms = depth(), positions = staging_.positions(box);
    for (int64_t z = 0; z < length(box[0]); ++z) {
      for (int64_t group = 0; group < where.groups; ++group) {
        const float* const weight = weight_ + ((where.first_group + group) * filters + own.first) * terms;
        const float* const pixels = staged + group * channels * staging_.channel_pitch() + z * staging_.slice_pitch();
        for (int64_t term = 0; term < terms; term += term_block) {
          multiply({length(own), positions, std::min(term_block, terms - term), weight + term, terms, 1, pixels,
                    offsets_.data() + term, results + group * length(own) * pitch_, pitch_, term > 0});
        }
      }
      const auto place = [&](int i, int64_t window) { return places[i].first + window * places[i].step; };
      const int64_t row = place(0, box[0].first + z) * target_size[1] + place(1, box[1].first);
      block_loops().copy_4_bytes({where.groups * length(own), length(box[1]), length(box[2])}, results,
                                 {pitch_, staging_.row_pitch(), 1},
                                 target_ + (where.first_unit * filters + own.first) * target_plane() +
                                     row * target_size[2] + place(2, box[2].first),
                                 {target_plane(), places[1].step * target_size[2], places[2].step});
    }
  }

  // In runs of neighbouring pixels.
  void hand_over(const Bundle& where, Interval own, const Finish& finish) const {
    const Interval planes = {where.first_group * filters + own.first,
                             (where.first_group + where.groups - 1) * filters + own.last};
    const auto& [slices, rows, columns] = where.box;
    const int64_t rows_at_once = length(columns) == target_size[2] ? length(rows) : 1;
    for (int64_t z = slices.first; z < slices.last; ++z) {
      for (int64_t y = rows.first; y < rows.last; y += rows_at_once) {
        const int64_t first = (z * target_size[1] + y) * target_size[2] + columns.first;
        finish(where.first_unit / groups, planes, {first, first + rows_at_once * length(columns)});
      }
    }
  }

  const float *source_, *weight_;
  float* target_;
  Staging staging_;
  std::vector<int64_t> offsets_;
  int64_t bundle_, pitch_;
};

void correlate(const Correlation& work, const float* source, const float* weight, float* target, const Finish& finish) {
  if (suits_depthwise(work) && are_finite({weight, static_cast<std::size_t>(work.groups * work.depth())}))
    return correlate_depthwise(work, source, weight, target, finish);
  DirectCorrelation(work, source, weight, target).run(finish);
}

/// Each element is the dot product of the cotangent, laid out as the staged image is, with that image at one tap.
class DirectWeightGradient : Correlation {
 public:
  DirectWeightGradient(const ConvProblem& problem, const ConvBuffers<float>& buffers)
      : Correlation(result_as_correlation(problem)),
        buffers_(buffers),
        staging_(windows, channels),
        offsets_(staging_.tap_offsets(channels)),
        bundle_(groups_per_bundle(*this, staging_)),
        pitch_(odd_pitch(staging_.positions(staging_.box(0)))) {}

  bool run(Cycles partial_sum_cycles) const {
    const int64_t bundles = divide_up(groups, bundle_), boxes = batch * staging_.boxes();
    const int64_t size = groups * filters * depth();
    const int64_t parts = parts_worth_cutting(cycles(), bundles, partial_sum_cycles, boxes);
    const Cycles copying = cycles_of(batch * groups * filters * target_plane(), element_cycles);
    const int64_t most_shares = bundle_ > 1 ? 1 : channels / divide_up(fewest_shared_terms, channel_stride);
    const int64_t shares = shares_worth_cutting(cycles(), parts * bundles, copying, most_shares);
    const PartialResults sums(buffers_.weight_gradient, DType::f32, size, parts);
    const int64_t items = parts * bundles * shares;
    parallel_for(items, cycles() / static_cast<double>(items), [&](Interval own) {
      const int64_t staged = staging_.size(bundle_ * divide_up(channels, shares));
      const detail::Scratch scratch((staged + bundle_ * std::min(filters, filter_block) * pitch_) *
                                    int64_t{sizeof(float)});
      for (int64_t item = own.first; item < own.last; ++item) {
        const int64_t part = item / shares / bundles, group = item / shares % bundles * bundle_;
        add_up(piece_of(boxes, parts, part), {group, std::min(group + bundle_, groups)},
               piece_of(channels, shares, item % shares), sums.part<float>(part), scratch.as<float>(),
               scratch.as<float>() + staged);
      }
    });
    sums.fold();
    // Such a pixel also meets the zeros between the cotangent's rows.
    return are_finite({buffers_.weight_gradient, static_cast<std::size_t>(size)});
  }

 private:
  void add_up(Interval boxes, Interval own_groups, Interval own_channels, float* sums, float* staged,
              float* cotangent) const {
    const auto multiply = product_loops().f32.dots;
    for (int64_t i = boxes.first; i < boxes.last; ++i) {
      const int64_t unit = i / staging_.boxes() * groups + own_groups.first;
      const Box box = staging_.box(i % staging_.boxes());
      staging_.copy(buffers_.image + (unit * channels + own_channels.first) * source_plane(),
                    length(own_groups) * length(own_channels), box, staged);
      for (int64_t z = 0; z < length(box[0]); ++z) {
        const int64_t start = ((box[0].first + z) * target_size[1] + box[1].first) * target_size[2] + box[2].first;
        for (int64_t filter = 0; filter < filters; filter += filter_block) {
          const int64_t rows = std::min(filter_block, filters - filter);
          std::fill_n(cotangent, length(own_groups) * rows * pitch_, 0.0F);
          block_loops().copy_4_bytes({length(own_groups) * rows, length(box[1]), length(box[2])},
                                     buffers_.cotangent + (unit * filters + filter) * target_plane() + start,
                                     {target_plane(), target_size[2], 1}, cotangent, {pitch_, staging_.row_pitch(), 1});
          for (int64_t group = 0; group < length(own_groups); ++group) {
            multiply({rows, length(own_channels) * channel_stride, staging_.positions(box),
                      cotangent + group * rows * pitch_, pitch_,
                      staged + group * channels * staging_.channel_pitch() + z * staging_.slice_pitch(),
                      offsets_.data(),
                      sums + ((own_groups.first + group) * filters + filter) * filter_stride +
                          own_channels.first * channel_stride,
                      filter_stride, i > boxes.first || z > 0});
          }
        }
      }
    }
  }

  const ConvBuffers<float>& buffers_;
  Staging staging_;
  std::vector<int64_t> offsets_;
  int64_t bundle_, pitch_;
};

}  // namespace

bool suits_direct_conv(const ConvProblem& problem, bool is_weight_gradient) {
  constexpr int64_t longest_reach = 512, most_phases = 8, most_staged_elements = 1 << 20;
  int64_t phases = 1;
  for (const WindowAxis& axis : problem.windows.axes) {
    if (axis.stride > most_phases || axis.dilation > longest_reach / axis.window) return false;
    phases *= axis.stride;
  }
  if (phases > most_phases) return false;
  const int64_t channels = std::max(problem.channels, problem.filters);
  const Staging staging(problem.windows, problem.channels);
  if (staging.channel_pitch() > most_staged_elements / channels) return false;
  // Few filters would not repay patches, however many lanes are idle here.
  if (problem.filters < 2 * block_rows) return true;
  // A dot product must be this long to repay summing its lanes.
  constexpr int64_t fewest_terms = 192;
  const Box box = staging.box(0);
  if (is_weight_gradient && staging.positions(box) < fewest_terms) return false;
  const int64_t lanes = product_loops().f32.lanes;
  return 4 * length(box[1]) * length(box[2]) >= 3 * divide_up(staging.positions(box), lanes) * lanes;
}

bool run_direct_conv(const ConvProblem& problem, const ConvBuffers<float>& buffers, const Finish& finish) {
  if (buffers.image_gradient != nullptr) {
    return for_each_phase(problem, buffers, [&](const Correlation& phase, const float* weight) {
      correlate(phase, buffers.cotangent, weight, buffers.image_gradient, {});
    });
  }
  if (buffers.weight_gradient != nullptr)
    return DirectWeightGradient(problem, buffers).run(problem.partial_sum_cycles());
  correlate(result_as_correlation(problem), buffers.image, buffers.weight, buffers.result, finish);
  return true;
}

}  // namespace weft::cpu
