// Separable filters: one pass an axis, nested so that what lies between two passes is a band that stays in cache.
#include "ops/windows/separable.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/separable/loops.hpp"
#include "backends/cpu/native/separable/special_cases.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using detail::AxisFilter;
using detail::divide_up;
using detail::ImageShape;
using detail::Separable;
using detail::TapTable;
using std::int64_t;

/// Elements between two passes: well within L2.
constexpr int64_t band_elements = 16 << 10;
/// Elements in a transposed tile, of which two share L1.
constexpr int64_t tile_elements = 2 << 10;
/// Rows wider than this are summed a strip of columns at a time, in bands of up to `most_slices`.
constexpr int64_t widest_row = 4 << 10;
constexpr int64_t strip_columns = 512;
constexpr int64_t most_slices = 8;

/// Some outputs of a table, and the inputs that they read.
struct Span {
  Interval outputs, inputs;
};

/// Spans of at most `most_outputs` that read at most `most_inputs`, unless one output alone reads more.
std::vector<Span> cut_spans(const TapTable& table, int64_t most_outputs, int64_t most_inputs) {
  std::vector<Span> spans;
  for (int64_t i = 0; i < table.outputs(); ++i) {
    Interval reads = {table.inputs, 0};
    if (table.starts[i] < table.starts[i + 1]) {
      reads = {table.indices[table.starts[i]], table.indices[table.starts[i + 1] - 1] + 1};
    }
    if (!spans.empty()) {
      Span& span = spans.back();
      const Interval both = {std::min(span.inputs.first, reads.first), std::max(span.inputs.last, reads.last)};
      if (length(span.outputs) < most_outputs && length(both) <= std::max(most_inputs, length(span.inputs))) {
        span = {{span.outputs.first, i + 1}, both};
        continue;
      }
    }
    spans.push_back({{i, i + 1}, reads});
  }
  for (Span& span : spans) {
    if (length(span.inputs) < 0) span.inputs = {0, 0};
  }
  return spans;
}

/// Maps planes of `inputs` slices to planes of `outputs` slices, while the later passes map each slice.
template <class T>
struct Pass {
  std::vector<int64_t> starts, indices;
  std::vector<T> weights;
  int64_t inputs, outputs;
  int64_t input_slice, output_slice;  ///< In elements.
  int64_t planes_in_slice;            ///< Of the next pass; 0 if there is none.

  /// A band is one span of this many planes.
  int64_t planes_in_band = 1;
  std::vector<Span> spans = {};
  int64_t band_scratch = 0, tile_scratch = 0;

  bool is_last() const { return planes_in_slice == 0; }
  /// A growing axis runs after the later ones and any other before them, so that those see the fewer slices.
  bool grows() const { return outputs > inputs; }
  /// Of the rows that the taps sum.
  int64_t width() const { return grows() ? output_slice : input_slice; }
  bool is_narrow() const { return width() * int64_t{sizeof(T)} < row_sum_loops().vector_bytes; }
};

int64_t round_up(int64_t count, int64_t multiple) { return divide_up(count, multiple) * multiple; }

template <class T>
void cut_bands(Pass<T>& pass, const TapTable& table, bool slices_become_lanes) {
  const int64_t width = pass.width();
  const int64_t taps = table.longest_row();
  const int64_t slices = pass.is_last() ? std::max(pass.inputs, pass.outputs) : std::min(pass.inputs, pass.outputs);
  if (pass.is_last() && pass.is_narrow()) {
    const int64_t most = std::max(tile_elements / transposed_rows / width, 4 * taps);
    pass.planes_in_band = transposed_rows;
    pass.spans = cut_spans(table, most, most);
  } else if (slices * width <= band_elements) {
    pass.planes_in_band = band_elements / (slices * width);
    pass.spans = {{{0, pass.outputs}, {0, pass.inputs}}};
  } else {
    int64_t most = std::max<int64_t>(band_elements / width, 1);
    // Neighbouring bands repeat the later passes on the inputs that they share.
    if (pass.grows() && !pass.is_last()) most = std::max(most, 4 * taps);
    // Outputs that share inputs should share a band too, or slices too large for the cache are fetched for each.
    if (!pass.grows()) most = std::max(most, std::min(taps * pass.outputs / pass.inputs, most_slices));
    // However wide the slices are: with too few of them to fill its lanes, the next pass would run as scalar code.
    if (slices_become_lanes || (!pass.is_last() && width <= band_elements / 4)) most = round_up(most, transposed_rows);
    pass.spans =
        pass.grows() && !pass.is_last() ? cut_spans(table, pass.outputs, most) : cut_spans(table, most, pass.inputs);
  }
  for (const Span& span : pass.spans) {
    const int64_t between = pass.is_last() ? 0 : length(pass.grows() ? span.inputs : span.outputs);
    pass.band_scratch = std::max(pass.band_scratch, round_up(pass.planes_in_band * between * width, transposed_rows));
    if (pass.is_narrow() && pass.planes_in_band > 1) {
      const int64_t both_tiles = (length(span.inputs) + length(span.outputs)) * width * transposed_rows;
      pass.tile_scratch = std::max(pass.tile_scratch, both_tiles);
    }
  }
}

/// For wide rows, such as the slices of a volume: a strip stays in L1 for all the outputs that read it.
template <class T>
void sum_rows_in_strips(const TapRun<T>& run) {
  TapRun<T> strip = run;
  for (int64_t column = 0; column < run.width; column += strip.width) {
    strip.width = run.width - column < 2 * strip_columns ? run.width - column : strip_columns;
    strip.from = run.from + column;
    strip.to = run.to + column;
    sum_rows(strip);
  }
}

/// For rows narrower than a vector, such as the single pixels of the innermost axis: puts a plane in each lane.
template <class T>
void sum_rows_across_planes(const TapRun<T>& run, int64_t inputs, T* scratch) {
  TapRun<T> tile = run;
  tile.planes = 1;
  tile.width = tile.pitch = run.width * transposed_rows;
  tile.from = scratch;
  tile.to = scratch + inputs * tile.width;
  for (int64_t plane = 0; plane < run.planes; plane += transposed_rows) {
    const int64_t planes = std::min<int64_t>(run.planes - plane, transposed_rows);
    if (planes < transposed_rows) std::fill_n(scratch, inputs * tile.width, T{0});
    transpose(planes, inputs * run.width, run.from + plane * run.from_stride, run.from_stride, scratch,
              transposed_rows);
    sum_rows(tile);
    transpose(run.outputs * run.width, planes, tile.to, transposed_rows, run.to + plane * run.to_stride, run.to_stride);
  }
}

template <class T>
class SeparableKernel {
 public:
  SeparableKernel(const Separable& filter, const ImageShape& image, bool is_adjoint) {
    const bool is_last = image.layout == Layout::channels_last;
    int64_t input_slice = is_last ? image.channels : 1;
    int64_t output_slice = input_slice;
    int64_t planes = 1;  // The product of the axes since the last pass, which need none.
    for (int axis = std::ssize(filter.axes) - 1; axis >= 0; --axis) {
      const AxisFilter& along = filter.axes[axis];
      if (along.is_identity() && (axis > 0 || !passes_.empty())) {
        planes *= along.inputs;
        continue;
      }
      TapTable table = is_adjoint ? transposed(taps_of(along)) : taps_of(along);
      Pass<T> pass{{},
                   {},
                   {table.weights.begin(), table.weights.end()},
                   table.inputs,
                   table.outputs(),
                   input_slice * planes,
                   output_slice * planes,
                   passes_.empty() ? 0 : planes};
      cut_bands(pass, table, passes_.size() == 1 && passes_[0].is_narrow() && planes == 1);
      pass.starts = std::move(table.starts);
      pass.indices = std::move(table.indices);
      input_slice = pass.input_slice * pass.inputs;
      output_slice = pass.output_slice * pass.outputs;
      planes = 1;
      scratch_ += pass.band_scratch + pass.tile_scratch;
      passes_.insert(passes_.begin(), std::move(pass));
    }
    planes_ = planes * image.batch * (is_last ? 1 : image.channels);
    bands_ = divide_up(planes_, passes_[0].planes_in_band) * std::ssize(passes_[0].spans);
    band_cycles_ = cycles_of(planes_ * (input_slice + output_slice), element_cycles) / static_cast<double>(bands_);
  }

  void run(const T* from, T* to) const {
    parallel_for(bands_, band_cycles_, [&](Interval bands) {
      const detail::Scratch scratch(scratch_ * int64_t{sizeof(T)});
      run_bands(passes_.data(), bands, planes_, from, to, scratch.as<T>());
    });
  }

  int64_t held_bytes() const {
    int64_t bytes = 0;
    for (const Pass<T>& pass : passes_)
      bytes += plan::bytes_held_by(pass.starts, pass.indices, pass.weights, pass.spans);
    return bytes;
  }

 private:
  static void run_bands(const Pass<T>* pass, Interval bands, int64_t planes, const T* from, T* to, T* scratch) {
    const int64_t spans = std::ssize(pass->spans);
    int64_t plane = bands.first == 0 ? 0 : bands.first / spans * pass->planes_in_band;
    int64_t span = bands.first == 0 ? 0 : bands.first % spans;
    for (int64_t band = bands.first; band < bands.last; ++band) {
      run_band(pass, pass->spans[span], std::min(planes - plane, pass->planes_in_band),
               from + plane * pass->inputs * pass->input_slice, to + plane * pass->outputs * pass->output_slice,
               scratch);
      if (++span == spans) {
        span = 0;
        plane += pass->planes_in_band;
      }
    }
  }

  static void run_band(const Pass<T>* pass, const Span& span, int64_t planes, const T* from, T* to, T* scratch) {
    TapRun<T> run = {pass->starts.data() + span.outputs.first,
                     pass->indices.data(),
                     pass->weights.data(),
                     length(span.outputs),
                     span.inputs.first,
                     pass->width(),
                     pass->width(),
                     from + span.inputs.first * pass->input_slice,
                     to + span.outputs.first * pass->output_slice,
                     planes,
                     pass->inputs * pass->input_slice,
                     pass->outputs * pass->output_slice};
    T* const rest = scratch + pass->band_scratch;
    const auto run_taps = [&] {
      if (pass->is_narrow() && planes > 2) return sum_rows_across_planes(run, length(span.inputs), rest);
      if (run.width > widest_row) return sum_rows_in_strips(run);
      sum_rows(run);
    };
    const auto run_later_passes = [&](int64_t slices, const T* source, T* target) {
      const Pass<T>* next = pass + 1;
      const int64_t next_planes = planes * slices * pass->planes_in_slice;
      const Interval bands = {0, divide_up(next_planes, next->planes_in_band) * std::ssize(next->spans)};
      run_bands(next, bands, next_planes, source, target, rest);
    };

    if (pass->is_last()) {
      run_taps();
    } else if (pass->grows()) {
      run_later_passes(length(span.inputs), std::exchange(run.from, scratch), scratch);
      run.from_stride = length(span.inputs) * run.width;
      run_taps();
    } else {
      T* const target = std::exchange(run.to, scratch);
      run.to_stride = run.outputs * run.width;
      run_taps();
      run_later_passes(run.outputs, scratch, target);
    }
  }

  std::vector<Pass<T>> passes_;  ///< Outermost first.
  int64_t planes_, bands_, scratch_ = 0;
  Cycles band_cycles_;
};

template <class T>
plan::Launch prepare_sums(const Separable& filter, const ImageShape& image, bool is_adjoint) {
  const auto kernel = std::make_shared<const SeparableKernel<T>>(filter, image, is_adjoint);
  return {
      [kernel](const plan::Bindings& bound) { kernel->run(bound.inputs.back()->as<T>(), bound.outputs[0]->as<T>()); },
      kernel->held_bytes()};
}

}  // namespace

plan::Launch prepare_separable(const plan::NativeRequest& request) {
  const auto& filter = static_cast<const Separable&>(*request.definition);
  if (is_global_mean(request)) return prepare_global_mean(request);
  if (is_signal_smoothing(request)) return prepare_signal_smoothing(request);
  if (!detail::is_floating(request.result.dtype)) return prepare_picks(request);
  if (picks_whole_pixels(request)) return prepare_picks(request);
  if (is_frame_filter(request)) return without_epilogue(prepare_frame_filter(request));
  const ImageShape image = detail::image_shape(request.inputs[0].shape, filter.layout);
  return detail::visit_floating(request.result.dtype,
                                [&]<class T>(T) { return prepare_sums<T>(filter, image, !request.wrt.empty()); });
}

}  // namespace weft::cpu
