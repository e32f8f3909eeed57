// Convolution of a batch of small images, transposed so that each has a vector lane. Their rows are too short to
// fill vectors and their filters too few to repay building patches; this way does neither.
#include <algorithm>
#include <vector>

#include "backends/cpu/native/conv/loops.hpp"
#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using std::int64_t;
using Offsets = std::vector<int64_t>;

/// Of padded images in the lanes: about L2.
constexpr int64_t most_image_elements = 256 << 10;
/// Windows whose results, or cotangents, are in the lanes at once: a few filters' worth stay in L1.
constexpr int64_t chunk_windows = 72;
/// Of filters or channels for a task: enough to fill the blocks of the product.
constexpr int64_t smallest_share = 32;

int64_t padded_size(const WindowAxis& axis) {
  return axis.before + std::max(axis.size, axis.position(axis.count - 1, axis.window - 1) + 1);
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
    padded_plane_ = stride;
    element_offsets_ = spread({0}, channels, stride);
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = windows.axes[i];
      stride /= padded_size(axis);
      window_offsets_ = spread(window_offsets_, axis.count, axis.stride * stride);
      element_offsets_ = spread(element_offsets_, axis.window, axis.dilation * stride);
      if (i < 2) row_offsets_ = spread(row_offsets_, axis.size, stride);
      for (int64_t& offset : row_offsets_) offset += axis.before * stride;
    }
  }

  /// A task takes one group of some consecutive images, and has a private sum for the weight. If that makes few and
  /// long tasks, each takes only a share of the filters, or for the gradients, of the channels.
  void run(const ConvBuffers<float>& buffers) const {
    const bool is_forward = buffers.result != nullptr, has_sums = buffers.weight_gradient != nullptr;
    const int64_t vectors = divide_up(batch, lanes_), shared = is_forward ? filters : channels;
    const int64_t parts = parts_worth_cutting(cycles(), groups, has_sums ? partial_sum_cycles() : 0, vectors);
    // Every share transposes what they all read.
    const Cycles transposing = cycles_of(batch * (is_forward ? image_stride() : result_stride()), 2 * element_cycles);
    const int64_t shares =
        parts_worth_cutting(cycles(), parts * groups, transposing, divide_up(shared, smallest_share));
    const PartialResults sums(buffers.weight_gradient, DType::f32, groups * filters * depth, has_sums ? parts : 1);
    if (has_sums) clear_in_parallel(buffers.weight_gradient, groups * filters * depth * int64_t{sizeof(float)});
    sums.clear_copies();
    parallel_for(parts * groups * shares, [&](int64_t task) {
      const detail::Scratch scratch((2 * channels * padded_plane_ + filters * chunk_row()) * int64_t{sizeof(float)});
      const int64_t part = task / shares / groups, group = task / shares % groups;
      const Interval own = piece_of(shared, shares, task % shares), own_vectors = piece_of(vectors, parts, part);
      for (int64_t image = own_vectors.first * lanes_; image < own_vectors.last * lanes_; image += lanes_) {
        const Images images = {image * groups + group, std::min(lanes_, batch - image)};
        if (is_forward) {
          convolve(buffers, images, own, scratch.as<float>());
        } else {
          float* const sum = has_sums ? sums.part<float>(part) + group * filters * depth : nullptr;
          differentiate(buffers, images, own, sum, scratch.as<float>());
        }
      }
    });
    sums.fold();
  }

  int64_t held_bytes() const {
    return plan::bytes_held_by(chunk_columns_, chunk_rows_, weight_columns_, weight_rows_, window_offsets_,
                               element_offsets_, row_offsets_);
  }

 private:
  /// What the lanes hold: one group of consecutive images.
  struct Images {
    int64_t first_unit;  ///< image * groups + group.
    int64_t count;
  };

  /// An odd number of vectors, so that the filters' rows do not compete for the same cache sets.
  int64_t chunk_row() const { return (chunk_ | 1) * lanes_; }
  int64_t image_stride() const { return groups * channels * volume(all_pixels); }
  int64_t result_stride() const { return groups * filters * volume(all_windows); }
  const float* weight_of(const ConvBuffers<float>& buffers, Images images) const {
    return buffers.weight + images.first_unit % groups * filters * depth;
  }

  /// Calls visit(length, offset in the images, offset in the lanes) for each run of pixels between paddings.
  template <class Visit>
  void for_each_run(Images images, Interval own_channels, const Visit& visit) const {
    int64_t offset = (images.first_unit * channels + own_channels.first) * volume(all_pixels);
    if (!is_padded()) return visit(length(own_channels) * volume(all_pixels), offset, 0);
    for (int64_t channel = 0; channel < length(own_channels); ++channel) {
      for (const int64_t row : row_offsets_) {
        visit(all_pixels[2].last, offset, channel * padded_plane_ + row);
        offset += all_pixels[2].last;
      }
    }
  }
  bool is_padded() const { return padded_plane_ > volume(all_pixels) * lanes_; }

  void load(const float* from, Images images, Interval own_channels, float* to) const {
    if (is_padded() || images.count < lanes_) std::fill_n(to, length(own_channels) * padded_plane_, 0.0F);
    for_each_run(images, own_channels, [&](int64_t pixels, int64_t in_images, int64_t in_lanes) {
      transpose(images.count, pixels, from + in_images, image_stride(), to + in_lanes, lanes_);
    });
  }

  void convolve(const ConvBuffers<float>& buffers, Images images, Interval own_filters, float* scratch) const {
    float* const image = scratch;
    float* const chunk = image + channels * padded_plane_;
    load(buffers.image, images, {0, channels}, image);
    for (int64_t start = 0; start < volume(all_windows); start += chunk_) {
      const int64_t size = std::min(chunk_, volume(all_windows) - start);
      conv_loops().store({length(own_filters), size, depth, weight_of(buffers, images) + own_filters.first * depth,
                          depth, 1, image, window_offsets_.data() + start, element_offsets_.data(), chunk,
                          chunk_rows_.data(), chunk_columns_.data()});
      for (int64_t filter = own_filters.first; filter < own_filters.last; ++filter) {
        transpose(size, images.count, chunk + chunk_rows_[filter - own_filters.first], lanes_,
                  buffers.result + (images.first_unit * filters + filter) * volume(all_windows) + start,
                  result_stride());
      }
    }
  }

  void differentiate(const ConvBuffers<float>& buffers, Images images, Interval own_channels, float* weight_sum,
                     float* scratch) const {
    const int64_t first_element = own_channels.first * (depth / channels);
    const int64_t elements = length(own_channels) * (depth / channels);
    float* const image = scratch;
    float* const gradient = image + length(own_channels) * padded_plane_;
    float* const chunk = gradient + length(own_channels) * padded_plane_;
    if (buffers.weight_gradient != nullptr) load(buffers.image, images, own_channels, image);
    if (buffers.image_gradient != nullptr) std::fill(gradient, chunk, 0.0F);
    if (images.count < lanes_) std::fill_n(chunk, filters * chunk_row(), 0.0F);

    for (int64_t start = 0; start < volume(all_windows); start += chunk_) {
      const int64_t size = std::min(chunk_, volume(all_windows) - start);
      for (int64_t filter = 0; filter < filters; ++filter) {
        transpose(images.count, size,
                  buffers.cotangent + (images.first_unit * filters + filter) * volume(all_windows) + start,
                  result_stride(), chunk + chunk_rows_[filter], lanes_);
      }
      if (buffers.image_gradient != nullptr) {
        conv_loops().add({elements, size, filters, weight_of(buffers, images) + first_element, 1, depth, chunk,
                          chunk_columns_.data(), chunk_rows_.data(), gradient, element_offsets_.data(),
                          window_offsets_.data() + start});
      }
      if (buffers.weight_gradient != nullptr) {
        conv_loops().add_lanes({filters, elements, size, chunk, chunk_row(), lanes_, image, element_offsets_.data(),
                                window_offsets_.data() + start, weight_sum + first_element, weight_rows_.data(),
                                weight_columns_.data()});
      }
    }

    if (buffers.image_gradient == nullptr) return;
    for_each_run(images, own_channels, [&](int64_t pixels, int64_t in_images, int64_t in_lanes) {
      transpose(pixels, images.count, gradient + in_lanes, lanes_, buffers.image_gradient + in_images, image_stride());
    });
  }

  int64_t lanes_, chunk_, padded_plane_;
  Offsets chunk_columns_, chunk_rows_, weight_columns_, weight_rows_;
  /// In the padded images: of each window, of each element within a window, and of each row of pixels.
  Offsets window_offsets_ = {0}, element_offsets_, row_offsets_ = {0};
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

plan::Launch prepare_conv_across_batch(const ConvProblem& problem, const detail::List<int>& wrt) {
  const auto kernel = std::make_shared<const ConvAcrossBatch>(problem);
  return {[kernel, wrt](const plan::Bindings& bindings) { kernel->run({bindings, wrt}); }, kernel->held_bytes()};
}

}  // namespace weft::cpu
