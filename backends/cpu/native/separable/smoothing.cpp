// Sliding means along long 1D signals. A tap table would be a window's width times as large as the signal, and there
// may be no other planes to fill vectors with, so this slides the window itself over padded segments.
#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cpu/native/separable/loops.hpp"
#include "backends/cpu/native/separable/special_cases.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {
namespace {

using detail::AxisFilter;
using detail::divide_up;
using detail::SlidingMean;
using std::int64_t;

/// In samples. A shorter signal's tap table is small enough.
constexpr int64_t shortest_signal = 1024;
/// Slid over at a time: within L1.
constexpr int64_t segment_samples = 4096;

const AxisFilter& first_axis(const plan::NativeRequest& request) {
  return static_cast<const detail::Separable&>(*request.definition).axes[0];
}

/// The adjoint slides the reversed window over zeros, and then adds what fell on the padding to the samples that
/// the padding read.
template <class T>
class Smoothing {
 public:
  Smoothing(const AxisFilter& filter, int64_t planes, bool is_adjoint)
      : planes_(planes),
        inputs_(is_adjoint ? filter.outputs : filter.inputs),
        outputs_(is_adjoint ? filter.inputs : filter.outputs),
        padding_(std::get<SlidingMean>(filter.rule).padding),
        is_adjoint_(is_adjoint) {
    std::vector<detail::Tap> window = window_of(std::get<SlidingMean>(filter.rule), filter.inputs, filter.outputs);
    if (is_adjoint) std::ranges::reverse(window);
    first_offset_ = is_adjoint ? -window[0].index : window[0].index;
    for (const detail::Tap& tap : window) weights_.push_back(static_cast<T>(tap.weight));
    indices_.resize(window.size());
    std::iota(indices_.begin(), indices_.end(), 0);
  }

  void run(const T* from, T* to) const {
    const int64_t taps = std::ssize(weights_);
    const int64_t segments = divide_up(outputs_, segment_samples);
    for_each_item(planes_ * segments, segment_samples + taps, [&](int64_t item, T* scratch) {
      const int64_t plane = item / segments;
      const int64_t first = item % segments * segment_samples;
      slide(from + plane * inputs_, {first, std::min(first + segment_samples, outputs_)}, scratch,
            to + plane * outputs_ + first);
    });
    if (!is_adjoint_ || padding_ == Padding::zeros) return;
    for_each_item(planes_, 3 * taps, [&](int64_t plane, T* scratch) {
      for (const Interval margin : {Interval{1 - taps - first_offset_, 0}, {outputs_, inputs_ - first_offset_}}) {
        slide(from + plane * inputs_, margin, scratch + taps, scratch);
        for (int64_t i = margin.first; i < margin.last; ++i) {
          to[plane * outputs_ + detail::padded_index(padding_, i, outputs_)] += scratch[i - margin.first];
        }
      }
    });
  }

  int64_t held_bytes() const { return plan::bytes_held_by(weights_, indices_); }

 private:
  template <class Work>
  static void for_each_item(int64_t items, int64_t scratch_samples, const Work& work) {
    parallel_for(items, cycles_of(scratch_samples, 2 * element_cycles), [&](Interval own) {
      const detail::Scratch scratch(scratch_samples * int64_t{sizeof(T)});
      for (int64_t item = own.first; item < own.last; ++item) work(item, scratch.as<T>());
    });
  }

  void slide(const T* signal, Interval outputs, T* scratch, T* to) const {
    const int64_t starts[] = {0, std::ssize(weights_)};
    const Interval reads = {outputs.first + first_offset_, outputs.last + first_offset_ + starts[1] - 1};
    const bool is_inside = reads.first >= 0 && reads.last <= inputs_;
    for (int64_t i = reads.first; !is_inside && i < reads.last; ++i) {
      const int64_t index =
          i >= 0 && i < inputs_ ? i : detail::padded_index(is_adjoint_ ? Padding::zeros : padding_, i, inputs_);
      scratch[i - reads.first] = index < 0 ? T{0} : signal[index];
    }
    sum_rows(TapRun<T>{starts, indices_.data(), weights_.data(), 1, 0, length(outputs), 1,
                       is_inside ? signal + reads.first : scratch, to});
  }

  int64_t planes_, inputs_, outputs_, first_offset_;
  Padding padding_;
  bool is_adjoint_;
  std::vector<T> weights_;
  std::vector<int64_t> indices_;
};

template <class T>
plan::Launch prepare_as(const plan::NativeRequest& request) {
  const auto kernel = std::make_shared<const Smoothing<T>>(
      first_axis(request), request.result.shape[0] * request.result.shape[1], !request.wrt.empty());
  return {
      [kernel](const plan::Bindings& bound) { kernel->run(bound.inputs.back()->as<T>(), bound.outputs[0]->as<T>()); },
      kernel->held_bytes()};
}

}  // namespace

bool is_signal_smoothing(const plan::NativeRequest& request) {
  const auto* mean = std::get_if<SlidingMean>(&first_axis(request).rule);
  return request.result.shape.size() == 3 && mean != nullptr && mean->stride == 1 &&
         first_axis(request).inputs >= shortest_signal;
}

plan::Launch prepare_signal_smoothing(const plan::NativeRequest& request) {
  return detail::visit_floating(request.result.dtype, [&]<class T>(T) { return prepare_as<T>(request); });
}

}  // namespace weft::cpu
