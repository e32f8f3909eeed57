// Max pooling. The gradient finds the maxima again, which is cheaper than storing where they were.
#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "backends/cpu/native/boxes.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/max_pool/loops.hpp"
#include "backends/cpu/products/loops.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;

/// Of the image, transposed at a time: within L2.
constexpr int64_t pooled_band_elements = 32 << 10;

/// Pools `lanes_` planes at once, transposed so that each has a lane: that vectorises any window, stride and width.
/// A band is some slices of the outermost axis: of the result, or of the image for the gradient.
template <class T>
class MaxPoolKernel {
 public:
  /// `last_channels` is 0 if the channels are first. Else planes are counted as if they filled whole vectors.
  MaxPoolKernel(const Windows& windows, int64_t planes, int64_t last_channels, bool is_gradient)
      : windows_(windows),
        all_pixels_(whole_box(windows, &WindowAxis::size)),
        all_windows_(whole_box(windows, &WindowAxis::count)),
        last_channels_(last_channels),
        padded_channels_(divide_up(last_channels, pool_loops().lanes) * pool_loops().lanes),
        planes_(last_channels > 0 ? planes / last_channels * padded_channels_ : planes),
        lanes_(std::is_same_v<T, float> && planes > 2 ? pool_loops().lanes : 1),
        is_gradient_(is_gradient),
        bands_(cut_bands()) {
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = windows.axes[i];
      for (int64_t window = 0; window < axis.count; ++window) {
        const int64_t first = axis.position(window, 0);
        extents_[i].push_back({std::max<int64_t>(first, 0), std::min(first + axis.window, axis.size)});
      }
    }
  }

  void run(const T* image, const T* cotangent, T* result) const {
    const int64_t planes_in_task = items_per_task(cycles_of(lanes_ * volume(all_pixels_), 2 * element_cycles)) * lanes_;
    parallel_for(divide_up(planes_, planes_in_task) * bands_.count(), [&](int64_t task) {
      const Box band = bands_[task % bands_.count()];
      const Box windows = is_gradient_ ? windows_touching(windows_, band) : band;
      // Whole slices, so that they are contiguous, and all of the band even if no window covers it.
      const int axis = 3 - windows_.rank;
      Box pixels = all_pixels_;
      pixels[axis] = pixels_under(windows_, windows)[axis];
      if (is_gradient_) {
        pixels[axis] = {std::min(pixels[axis].first, band[axis].first), std::max(pixels[axis].last, band[axis].last)};
      }
      const detail::Scratch scratch(((is_gradient_ ? 2 : 1) * volume(pixels) + volume(windows)) * lanes_ *
                                    int64_t{sizeof(T)});
      const int64_t first = task / bands_.count() * planes_in_task;
      for (int64_t plane = first; plane < std::min(first + planes_in_task, planes_); plane += lanes_) {
        run_band({plane, band, windows, pixels}, image, cotangent, result, scratch.as<T>());
      }
    });
  }

  int64_t held_bytes() const { return plan::bytes_held_by(extents_[0], extents_[1], extents_[2]); }

 private:
  struct Work {
    int64_t plane;
    Box band, windows, pixels;
  };

  BoxCutter cut_bands() const {
    const int axis = 3 - windows_.rank;
    const WindowAxis& along = windows_.axes[axis];
    // Bands repeat the work on the windows that they share, so each is a few windows deep.
    const int64_t slices = std::max(pooled_band_elements / lanes_ / (volume(all_pixels_) / along.size),
                                    along.window > along.stride ? 4 * along.window : 2 * along.stride);
    const Box& whole = is_gradient_ ? all_pixels_ : all_windows_;
    const int64_t kept = std::min(is_gradient_ ? slices : slices / along.stride, length(whole[axis]));
    return {whole, kept * (volume(whole) / length(whole[axis])), axis};
  }

  void run_band(const Work& work, const T* image, const T* cotangent, T* result, T* scratch) const {
    const int64_t channel = last_channels_ > 0 ? work.plane % padded_channels_ : 0;
    const int64_t planes = std::min(lanes_, last_channels_ > 0 ? last_channels_ - channel : planes_ - work.plane);
    const auto last_start = [&](const Box& box, const Box& whole) {
      return (work.plane / padded_channels_ * volume(whole) + start_of(box, whole)) * last_channels_ + channel;
    };
    const auto to_lanes = [&](const T* from, const Box& box, const Box& whole, T* to) {
      if (last_channels_ > 0)
        return product_loops_of<T>().pack(volume(box), planes, from + last_start(box, whole), last_channels_, 1, to,
                                          lanes_);
      if (planes < lanes_) std::fill_n(to, volume(box) * lanes_, T{0});
      transpose(planes, volume(box), from + work.plane * volume(whole) + start_of(box, whole), volume(whole), to,
                lanes_);
    };
    const auto from_lanes = [&](const T* from, const Box& whole) {
      if (last_channels_ > 0) {
        return block_loops().copy_4_bytes({1, volume(work.band), planes}, from, {0, lanes_, 1},
                                          result + last_start(work.band, whole), {0, last_channels_, 1});
      }
      transpose(volume(work.band), planes, from, lanes_,
                result + work.plane * volume(whole) + start_of(work.band, whole), volume(whole));
    };
    T* const per_window = scratch + volume(work.pixels) * lanes_;
    T* const gradient = per_window + volume(work.windows) * lanes_;
    PoolRun<T> run = {{},
                      {},
                      all_pixels_[1].last * all_pixels_[2].last,
                      all_pixels_[2].last,
                      start_of(work.pixels, all_pixels_),
                      scratch,
                      is_gradient_ ? per_window : nullptr,
                      is_gradient_ ? gradient : per_window};
    for (int i = 0; i < 3; ++i) {
      run.windows[i] = extents_[i].data() + work.windows[i].first;
      run.counts[i] = length(work.windows[i]);
    }

    to_lanes(image, work.pixels, all_pixels_, scratch);
    if (is_gradient_) {
      to_lanes(cotangent, work.windows, all_windows_, per_window);
      std::fill_n(gradient, volume(work.pixels) * lanes_, T{0});
    }
    if constexpr (std::is_same_v<T, float>) {
      (lanes_ > 1 ? pool_loops().pool_lanes : pool_loops().pool_f32)(run);
    } else {
      pool_loops().pool_f64(run);
    }
    if (!is_gradient_) return from_lanes(per_window, all_windows_);
    from_lanes(gradient + (start_of(work.band, all_pixels_) - run.first_pixel) * lanes_, all_pixels_);
  }

  Windows windows_;
  Box all_pixels_, all_windows_;
  int64_t last_channels_, padded_channels_, planes_, lanes_;
  bool is_gradient_;
  BoxCutter bands_;
  std::array<std::vector<Interval>, 3> extents_;
};

template <class T>
plan::Launch prepare_max_pool_as(const plan::NativeRequest& request) {
  const bool is_gradient = !request.wrt.empty();
  const auto& pool = static_cast<const detail::MaxPool&>(*request.definition);
  const auto kernel = std::make_shared<const MaxPoolKernel<T>>(
      pool.windows, detail::numel(request.result.shape) / pool.windows.total(&WindowAxis::count),
      pool.layout == Layout::channels_last ? request.result.shape[-1] : 0, is_gradient);
  const auto run = [is_gradient, kernel](const plan::Bindings& bindings) {
    kernel->run(bindings.inputs[0]->as<T>(), is_gradient ? bindings.inputs[1]->as<T>() : nullptr,
                bindings.outputs[0]->as<T>());
  };
  return {run, kernel->held_bytes()};
}

}  // namespace

bool accepts_max_pool(const plan::NativeRequest& request) { return detail::is_floating(request.result.dtype); }

plan::Launch prepare_max_pool(const plan::NativeRequest& request) {
  return detail::visit_floating(request.result.dtype, [&]<class T>(T) { return prepare_max_pool_as<T>(request); });
}

}  // namespace weft::cpu
