// Convolution of a batch of small images, transposed so that each has a vector lane. Their rows are too short to
// fill vectors and their filters too few to repay building patches; this way does neither.
#include <algorithm>
#include <vector>

#include "backends/cpu/native/windows/conv.hpp"
#include "backends/cpu/native/windows/transpose.hpp"
#include "backends/cpu/parallel.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;
using Offsets = std::vector<int64_t>;

/// Of padded images in the lanes: about L2.
constexpr int64_t most_image_elements = 256 << 10;
/// Windows whose results, or cotangents, are in the lanes at once: a few filters' worth stay in L1.
constexpr int64_t chunk_windows = 72;

int64_t padded_size(const WindowAxis& axis) {
  return axis.before + std::max(axis.size, axis.position(axis.count - 1, axis.window - 1) + 1);
}

/// Every sum of an offset from `outer` and a multiple of `step`, in row-major order.
Offsets spread(const Offsets& outer, int64_t count, int64_t step) {
  Offsets offsets;
  offsets.reserve(outer.size() * count);
  for (const int64_t offset : outer) {
    for (int64_t i = 0; i < count; ++i) offsets.push_back(offset + i * step);
  }
  return offsets;
}

class ConvAcrossBatch : ConvProblem {
 public:
  explicit ConvAcrossBatch(const ConvProblem& problem)
      : ConvProblem(problem),
        lanes_(conv_loops().lanes),
        chunk_(std::min(chunk_windows, volume(all_windows))),
        chunk_columns_(spread({0}, chunk_, lanes_)),
        chunk_rows_(spread({0}, filters, chunk_row())),
        weight_columns_(spread({0}, depth, 1)),
        weight_rows_(spread({0}, filters, depth)) {
    int64_t stride = lanes_;
    for (const WindowAxis& axis : windows.axes) stride *= padded_size(axis);
    padded_elements_ = channels * stride;
    element_offsets_ = run_offsets_ = spread({0}, channels, stride);
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = windows.axes[i];
      stride /= padded_size(axis);
      window_offsets_ = spread(window_offsets_, axis.count, axis.stride * stride);
      element_offsets_ = spread(element_offsets_, axis.window, axis.dilation * stride);
      if (i < 2) run_offsets_ = spread(run_offsets_, axis.size, stride);
      for (int64_t& offset : run_offsets_) offset += axis.before * stride;
    }
    is_padded_ = padded_elements_ > channels * volume(all_pixels) * lanes_;
    if (!is_padded_) run_offsets_ = {0};
  }

  /// A task takes one group of some consecutive images, and has a private sum for the weight.
  void run(const ConvBuffers<float>& buffers) const {
    constexpr int64_t most_sums = 16;
    const int64_t images_in_task = divide_up(divide_up(batch, lanes_), most_sums) * lanes_;
    const int64_t parts = divide_up(batch, images_in_task);
    const int64_t sum_size = buffers.weight_gradient != nullptr ? filters * depth : 0;
    detail::Buffer sums(parts * groups * sum_size * int64_t{sizeof(float)});
    parallel_for(parts * groups, [&](int64_t task) {
      detail::Buffer scratch((2 * padded_elements_ + filters * chunk_row()) * int64_t{sizeof(float)});
      float* const sum = sums.as<float>() + task * sum_size;
      std::fill_n(sum, sum_size, 0.0F);
      const int64_t first = task / groups * images_in_task;
      for (int64_t image = first; image < std::min(first + images_in_task, batch); image += lanes_) {
        run_images(buffers, image, task % groups, sum, scratch.as<float>());
      }
    });
    if (sum_size > 0) sum_parts(sums.as<float>(), parts, groups * sum_size, buffers.weight_gradient);
  }

 private:
  /// An odd number of vectors, so that the filters' rows do not compete for the same cache sets.
  int64_t chunk_row() const { return (chunk_ | 1) * lanes_; }

  void run_images(const ConvBuffers<float>& buffers, int64_t first, int64_t group, float* weight_sum,
                  float* scratch) const {
    const ConvLoops& loops = conv_loops();
    const int64_t images = std::min(lanes_, batch - first);
    const int64_t unit = first * groups + group;
    const int64_t unit_pixels = channels * volume(all_pixels);
    const int64_t run_size = unit_pixels / std::ssize(run_offsets_);
    const int64_t count = volume(all_windows);
    const float* const weight = buffers.weight + group * filters * depth;
    float* const image = scratch;
    float* const gradient = image + padded_elements_;
    float* const chunk = gradient + padded_elements_;

    if (buffers.result != nullptr || buffers.weight_gradient != nullptr) {
      if (is_padded_ || images < lanes_) std::fill_n(image, padded_elements_, 0.0F);
      for (int64_t run = 0; run < std::ssize(run_offsets_); ++run) {
        transpose(images, run_size, buffers.image + unit * unit_pixels + run * run_size, groups * unit_pixels,
                  image + run_offsets_[run], lanes_);
      }
    }
    if (buffers.image_gradient != nullptr) std::fill_n(gradient, padded_elements_, 0.0F);
    if (images < lanes_) std::fill_n(chunk, filters * chunk_row(), 0.0F);

    for (int64_t start = 0; start < count; start += chunk_) {
      const int64_t size = std::min(chunk_, count - start);
      const int64_t* const at_windows = window_offsets_.data() + start;
      const int64_t* const at_elements = element_offsets_.data();
      if (buffers.result != nullptr) {
        loops.store({filters, size, depth, weight, depth, 1, image, at_windows, at_elements, chunk, chunk_rows_.data(),
                     chunk_columns_.data()});
      }
      for (int64_t filter = 0; filter < filters; ++filter) {
        const int64_t offset = (unit * filters + filter) * count + start;
        if (buffers.result != nullptr) {
          transpose(size, images, chunk + chunk_rows_[filter], lanes_, buffers.result + offset,
                    groups * filters * count);
        } else {
          transpose(images, size, buffers.cotangent + offset, groups * filters * count, chunk + chunk_rows_[filter],
                    lanes_);
        }
      }
      if (buffers.image_gradient != nullptr) {
        loops.add({depth, size, filters, weight, 1, depth, chunk, chunk_columns_.data(), chunk_rows_.data(), gradient,
                   at_elements, at_windows});
      }
      if (buffers.weight_gradient != nullptr) {
        loops.add_lanes({filters, depth, size, chunk, chunk_row(), lanes_, image, at_elements, at_windows, weight_sum,
                         weight_rows_.data(), weight_columns_.data()});
      }
    }

    if (buffers.image_gradient == nullptr) return;
    for (int64_t run = 0; run < std::ssize(run_offsets_); ++run) {
      transpose(run_size, images, gradient + run_offsets_[run], lanes_,
                buffers.image_gradient + unit * unit_pixels + run * run_size, groups * unit_pixels);
    }
  }

  int64_t lanes_, chunk_, padded_elements_;
  bool is_padded_;
  Offsets chunk_columns_, chunk_rows_, weight_columns_, weight_rows_;
  /// In the padded images: of each window, of each element within a window, and of each run of unpadded pixels.
  Offsets window_offsets_ = {0}, element_offsets_, run_offsets_;
};

}  // namespace

bool suits_conv_across_batch(const ConvProblem& problem) {
  const int64_t lanes = conv_loops().lanes;
  const int64_t vectors = divide_up(problem.batch, lanes);
  double image_elements = static_cast<double>(lanes * problem.channels);
  for (const WindowAxis& axis : problem.windows.axes) {
    image_elements *= static_cast<double>(padded_size(axis));
    if (axis.stride > most_image_elements || axis.dilation > most_image_elements) return false;
  }
  const bool fills_lanes = 3 * problem.batch >= 2 * vectors * lanes && vectors * problem.groups > 1;
  return problem.dtype == DType::f32 && fills_lanes && image_elements <= most_image_elements;
}

plan::Launch prepare_conv_across_batch(const ConvProblem& problem, const std::vector<int>& wrt) {
  return [kernel = ConvAcrossBatch(problem), wrt](const plan::Bindings& bindings) { kernel.run({bindings, wrt}); };
}

}  // namespace weft::cpu
