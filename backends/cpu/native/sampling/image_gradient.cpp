// The samplers' image gradient. No two tasks add to one place: they take different images or groups of channels, and
// where that gives too few, different bands of rows.
#include <array>
#include <cstring>

#include "backends/cpu/native/sampling/bands.hpp"
#include "backends/cpu/native/sampling/large_sums.hpp"
#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu::sample {
namespace {

class Scatter {
 public:
  Scatter(const Sampling& sampling, void* positions, void* cotangent, void* gradient)
      : s_(sampling),
        positions_(positions),
        cotangent_(cotangent),
        gradient_(gradient),
        outer_(s_.sampler.axes[s_.sampler.rank - 1]) {}

  void run(bool are_sorted) const {
    const Cycles work = scatter_cycles(s_);
    const std::int64_t units = s_.images * s_.groups;
    const std::int64_t per_image = parts_worth_cutting(work, units, 0, s_.samples_per_image() / tile_samples);
    // Bands cost a look at every position and a trip through private memory, however few they are.
    if (per_image == 1 || !wants_more_tasks(work, units)) return run_whole_images();

    const std::vector<Band> bands = find_bands(s_, positions_, per_image, are_sorted);
    // Sorted samples are a grid, which would round a flow.
    if (!are_sorted && !s_.sampler.is_flow &&
        should_sort_by_destination(work, std::ssize(bands) * s_.groups, SortedSamples::cycles(s_))) {
      SortedSamples sorted(s_, positions_, cotangent_);
      return Scatter(sorted.sampling, sorted.grid.host(), sorted.values.host(), gradient_).run(true);
    }
    if (std::ssize(bands) == s_.images) return run_whole_images();
    run_bands(bands);
  }

 private:
  bool is_planar() const { return s_.sampler.sample_stride == 1; }
  std::int64_t pixels_in(Interval rows) const { return length(rows) * (s_.pixels / outer_.size); }
  std::int64_t bytes_of(std::int64_t elements) const { return elements * detail::size_of(s_.sampler.image); }
  std::int64_t channels_in(std::int64_t group) const {
    return std::min(s_.group_size, s_.channels - group * s_.group_size);
  }

  /// Adds some of an image's strips to `target`, which holds `rows` of one group of channels.
  void add(std::int64_t image, std::span<const Interval> strips, std::int64_t group, Interval rows,
           void* target) const {
    Tile tile;
    LargeSums large_sums(s_);
    for (const Interval run : strips) {
      for_each_tile(s_, positions_, image, run, tile, [&](std::int64_t item) {
        Channels channels = s_.channels_at(gradient_, cotangent_, item, group, tile.first);
        channels.image = target;
        channels.stride = is_planar() ? pixels_in(rows) : 1;
        channels.first_offset = rows.first * outer_.stride;
        s_.loops.add_image_gradient(s_.sampler, tile, channels);
        large_sums.set_aside(tile, channels);
      });
    }
    large_sums.put_back();
  }

  void run_whole_images() const {
    const std::int64_t units = s_.images * s_.groups, elements = s_.images * s_.channels * s_.pixels;
    // With more than one, each clears its own planes just before it adds to them, while they are in the cache.
    if (units == 1) clear_in_parallel(gradient_, bytes_of(elements));
    const Cycles work = scatter_cycles(s_) + cycles_of(elements, element_cycles);
    parallel_for(units, work / static_cast<double>(units), [&](Interval own) {
      for (std::int64_t unit = own.first; unit < own.last; ++unit) {
        const std::int64_t image = unit / s_.groups, group = unit % s_.groups;
        void* const target = s_.channels_at(gradient_, cotangent_, image, group, 0).image;
        if (units > 1) std::memset(target, 0, bytes_of(channels_in(group) * s_.pixels));
        add(image, std::array{Interval{0, strips_per_image(s_)}}, group, {0, outer_.size}, target);
      }
    });
  }

  void run_bands(const std::vector<Band>& bands) const {
    const DType dtype = s_.sampler.image;
    std::vector<std::int64_t> starts = {0};
    for (const Band& band : bands) starts.push_back(starts.back() + pixels_in(band.rows) * s_.channels);
    plan::Buffer memory(bytes_of(starts.back()));
    parallel_for(std::ssize(bands) * s_.groups, [&](std::int64_t task) {
      const std::int64_t i = task / s_.groups, group = task % s_.groups, plane = pixels_in(bands[i].rows);
      void* const target = element_at(memory.host(), starts[i] + group * s_.group_size * plane, dtype);
      std::memset(target, 0, bytes_of(channels_in(group) * plane));
      add(bands[i].image, bands[i].strips, group, bands[i].rows, target);
    });

    const std::int64_t planes = is_planar() ? s_.channels : 1;
    std::vector<Partial> partials;
    for (std::size_t i = 0; i < bands.size(); ++i) {
      const std::int64_t count = length(bands[i].rows) * outer_.stride;
      for (std::int64_t plane = 0; plane < planes; ++plane) {
        const std::int64_t first =
            ((bands[i].image * planes + plane) * outer_.size + bands[i].rows.first) * outer_.stride;
        partials.push_back({element_at(memory.host(), starts[i] + plane * count, dtype), {first, first + count}});
      }
    }
    fold_in_order(partials, detail::Reduction::sum, dtype, gradient_, s_.images * s_.channels * s_.pixels);
  }

  const Sampling& s_;
  void *positions_, *cotangent_, *gradient_;
  Axis outer_;
};

}  // namespace

void write_image_gradient(const Sampling& sampling, void* positions, void* cotangent, void* gradient) {
  Scatter(sampling, positions, cotangent, gradient).run(false);
}

}  // namespace weft::cpu::sample
