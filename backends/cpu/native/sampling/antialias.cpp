// An affine warp has one footprint for all its samples. So this makes only the levels that it reads, and takes only the
// taps that differ, with the native filters and sampler. ops/sampling/antialias.cpp defines the result.
#include "ops/sampling/antialias.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <vector>

#include "backends/cpu/native/kernels.hpp"
#include "ops/sampling/pyramid.hpp"

namespace weft::cpu {
namespace {

using detail::Antialias;

/// The filter of one item of the batch, in the image's pixels with x first.
struct AffineFootprint {
  using Vector = std::array<double, 3>;
  std::array<Vector, 3> steps = {};  ///< Along each axis of the result.
  Vector origin = {}, spacing = {};
  /// By level and tap, where the middle tap is 0.
  std::map<std::pair<int, int>, double> weights;
  double plain_weight = 1;
};

template <class T>
class AntialiasKernel {
 public:
  explicit AntialiasKernel(const plan::NativeRequest& request)
      : sampler_(*static_cast<const Antialias&>(*request.definition).sampler),
        is_preblurred_(static_cast<const Antialias&>(*request.definition).is_preblurred),
        size_(detail::spatial_shape(request.inputs[0].shape, sampler_.options.layout)),
        images_(request.inputs[0].shape[0]),
        thetas_(request.inputs[1].shape[0]),
        batch_(request.result.shape[0]),
        values_(detail::numel(request.result.shape) / batch_) {
    const SampleOptions& options = sampler_.options;
    const auto type_of = [&](const Shape& size) {
      return detail::TensorType{
          detail::laid_out(1, detail::channel_count(request.result.shape, options.layout), size, options.layout),
          request.result.dtype};
    };
    const auto linear = std::make_shared<detail::SampleDefinition>(
        detail::PositionSource::affine,
        SampleOptions{
            .padding = options.padding, .fill = options.fill, .coords = Coords::pixel, .layout = options.layout},
        sampler_.size);
    const detail::TensorType theta = {{1, rank(), rank() + 1}, request.result.dtype};
    const auto add_level = [&](const Shape& size, int source, plan::Launch make) {
      levels_.push_back({size, bytes_in(detail::numel(type_of(size).shape)), source, std::move(make),
                         prepare_sample({linear, {type_of(size), theta}, type_of(sampler_.size), {}})});
    };
    add_level(size_, 0, {});
    for (const auto& [source, filter, size] : detail::pyramid_levels(size_, options))
      add_level(size, source,
                prepare_separable(
                    {std::make_shared<detail::Separable>(filter), {type_of(levels_[source].size)}, type_of(size), {}}));
  }

  std::int64_t held_bytes() const {
    std::int64_t bytes = 0;
    for (const Level& level : levels_) bytes += level.make.held_bytes + level.sample.held_bytes;
    return bytes;
  }

  void run(const plan::Bindings& bound) const {
    std::vector<plan::BufferPtr> made;
    plan::Buffer samples(bytes_in(values_));
    for (std::int64_t item = 0; item < batch_; ++item) {
      if (item < images_) {
        made.assign(levels_.size(), nullptr);
        made[0] = std::make_shared<plan::Buffer>(bound.inputs[0]->as<char>() + item * levels_[0].bytes,
                                                 levels_[0].bytes, nullptr);
      }
      const AffineFootprint footprint =
          footprint_of(bound.inputs[1]->as<T>() + (item % thetas_) * rank() * (rank() + 1));
      const T *plain = bound.inputs[2]->as<T>() + item * values_, *sampled = samples.as<T>();
      T* result = bound.outputs[0]->as<T>() + item * values_;
      const auto plain_weight = static_cast<T>(footprint.plain_weight);
      for (std::int64_t i = 0; i < values_; ++i) result[i] = plain_weight * plain[i];
      for (const auto& [place, share] : footprint.weights) {
        sample(footprint, place.first, place.second, made, samples);
        const auto weight = static_cast<T>(share);
        for (std::int64_t i = 0; i < values_; ++i) result[i] += weight * sampled[i];
      }
    }
  }

 private:
  struct Level {
    Shape size;
    std::int64_t bytes;
    int source;
    plan::Launch make, sample;
  };

  static std::int64_t bytes_in(std::int64_t count) { return count * static_cast<std::int64_t>(sizeof(T)); }
  int rank() const { return detail::rank_of(size_); }

  AffineFootprint steps_of(const T* theta) const {
    const bool align_corners = sampler_.options.align_corners,
               is_normalized = sampler_.options.coords == Coords::normalized;
    AffineFootprint footprint;
    for (int a = 0; a < rank(); ++a) {
      const T* row = theta + a * (rank() + 1);
      const auto [scale, offset] =
          is_normalized ? detail::pixel_mapping(size_[-1 - a], align_corners) : detail::PixelMapping{1, 0};
      double start = row[rank()];
      for (int b = 0; b < rank(); ++b) {
        const auto n = static_cast<double>(sampler_.size[-1 - b]);
        const double step = n == 1 ? 0 : !is_normalized ? 1 : 2 / (align_corners ? n - 1 : n);
        footprint.steps[b][a] = row[b] * step * scale;
        if (is_normalized) start -= row[b] * step * (n - 1) / 2;
      }
      footprint.origin[a] = is_normalized ? (start + 1) * scale + offset : start;
    }
    return footprint;
  }

  AffineFootprint footprint_of(const T* theta) const {
    AffineFootprint footprint = steps_of(theta);
    const auto length_of = [](const AffineFootprint::Vector& step) { return std::hypot(step[0], step[1], step[2]); };
    auto steps = footprint.steps;
    for (AffineFootprint::Vector& step : steps) {
      if (!(length_of(step) < std::sqrt(Antialias::no_step)) || !std::isfinite(length_of(footprint.origin))) step = {};
    }
    std::ranges::sort(steps, std::greater(), length_of);
    const double length = length_of(steps[0]),
                 mix = std::min((length - Antialias::least_length) / Antialias::fading_length, 1.0);
    if (mix <= 0) return footprint;

    const int top = static_cast<int>(levels_.size()) - 1;
    double width =
        std::clamp(rank() == 1 ? length : std::max(length_of(steps[1]), length / Antialias::taps_along_length), 1.0,
                   std::ldexp(1.0, top));
    const double spread = rank() == 1 ? 0 : std::max(1 - Antialias::least_length * width / length, 0.0);
    for (int a = 0; a < rank(); ++a) footprint.spacing[a] = steps[0][a] * spread / (Antialias::taps_along_length - 1);
    for (int a = 0; is_preblurred_ && a < rank(); ++a)
      width = std::clamp(std::hypot(steps[0][a], steps[1][a], steps[2][a]), 1.0, width);
    const int level = std::min(std::ilogb(width), top - 1), reach = spread > 0 ? Antialias::taps_along_length / 2 : 0;
    const double coarser_share = std::ldexp(width, -level) - 1, weight = mix / (2 * reach + 1);
    for (int tap = -reach; tap <= reach; ++tap) {
      footprint.weights[{level, tap}] = weight * (1 - coarser_share);
      footprint.weights[{level + 1, tap}] = weight * coarser_share;
    }
    footprint.plain_weight = 1 - mix;
    return footprint;
  }

  plan::Buffer* level_in(std::vector<plan::BufferPtr>& made, int k) const {
    if (!made[k]) {
      made[k] = std::make_shared<plan::Buffer>(levels_[k].bytes);
      levels_[k].make.run({std::array{level_in(made, levels_[k].source)}, std::array{made[k].get()}, {}});
    }
    return made[k].get();
  }

  void sample(const AffineFootprint& footprint, int k, int tap, std::vector<plan::BufferPtr>& made,
              plan::Buffer& samples) const {
    plan::Buffer theta(bytes_in(std::int64_t{rank()} * (rank() + 1)));
    T* entry = theta.as<T>();
    for (int a = 0; a < rank(); ++a) {
      const double ratio = static_cast<double>(levels_[k].size[-1 - a]) / static_cast<double>(size_[-1 - a]);
      for (int b = 0; b < rank(); ++b) *entry++ = static_cast<T>(footprint.steps[b][a] * ratio);
      *entry++ = static_cast<T>((footprint.origin[a] + tap * footprint.spacing[a] + 0.5) * ratio - 0.5);
    }
    levels_[k].sample.run({std::array{level_in(made, k), &theta}, std::array{&samples}, {}});
  }

  detail::SampleDefinition sampler_;
  bool is_preblurred_;
  Shape size_;
  std::int64_t images_, thetas_, batch_, values_;
  std::vector<Level> levels_;
};

}  // namespace

bool accepts_antialias(const plan::NativeRequest& request) {
  const detail::SampleDefinition& sampler = *static_cast<const Antialias&>(*request.definition).sampler;
  const detail::TensorType &image = request.inputs[0], &theta = request.inputs[1];
  // With align_corners the mirror stands on the image's outer centres, where no coarser level has one.
  return request.wrt.empty() && sampler.source == detail::PositionSource::affine && theta.shape[1] != theta.shape[2] &&
         image.dtype == theta.dtype &&
         (sampler.options.padding != Padding::reflection || !sampler.options.align_corners);
}

plan::Launch prepare_antialias(const plan::NativeRequest& request) {
  return detail::visit_floating(request.result.dtype, [&]<class T>(T) {
    const auto kernel = std::make_shared<const AntialiasKernel<T>>(request);
    return plan::Launch{[kernel](const plan::Bindings& bound) { kernel->run(bound); }, kernel->held_bytes()};
  });
}

}  // namespace weft::cpu
