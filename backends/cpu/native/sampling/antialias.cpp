// Antialiasing an affine warp, by the native filters and sampler. It makes only the levels that it reads.
#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <vector>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/sampling/affine_footprint.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/sampling/pyramid.hpp"

namespace weft::cpu {
namespace {

using detail::Antialias;
using sample::LevelWarp;
using std::int64_t;

template <class T>
class AntialiasKernel {
 public:
  explicit AntialiasKernel(const plan::NativeRequest& request)
      : request_(request),
        filter_(static_cast<const Antialias&>(*request.definition)),
        plain_input_(std::ssize(request.inputs) > 2 ? 2 : 0) {
    const SampleOptions& options = filter_.sampler->options;
    const auto type_of = [&](const Shape& size) {
      return detail::TensorType{
          detail::laid_out(1, detail::channel_count(request.result.shape, options.layout), size, options.layout),
          request.result.dtype};
    };
    const auto prepared = [&](const auto& prepare, plan::NativeRequest part, plan::List<int> wrt) {
      part.wrt = std::move(wrt);
      plan::Launch launch = prepare(part);
      held_bytes_ += launch.held_bytes;
      return launch;
    };
    const auto add_level = [&](int k, const Shape& size, const detail::DefinitionPtr& sampler) -> Level& {
      const detail::TensorType theta = {detail::with_size(request.inputs[1].shape, 0, 1), request.result.dtype};
      const plan::NativeRequest part = {sampler, {type_of(size), theta}, type_of(filter_.sampler->size), {}};
      Level& level = levels_[k];
      level.sample = prepared(prepare_sample, part, {});
      if (wants(k == LevelWarp::plain ? plain_input_ : 0)) level.splat = prepared(prepare_sample, part, {0});
      if (wants(1)) level.differentiate = prepared(prepare_sample, part, {1});
      level.elements = detail::numel(type_of(size).shape);
      return level;
    };
    const auto linear = std::make_shared<detail::SampleDefinition>(
        detail::PositionSource::affine,
        SampleOptions{
            .padding = options.padding, .fill = options.fill, .coords = Coords::pixel, .layout = options.layout},
        filter_.sampler->size);
    sizes_ = {detail::spatial_shape(request.inputs[0].shape, options.layout)};
    add_level(LevelWarp::plain, sizes_[0], filter_.sampler);
    add_level(0, sizes_[0], linear);
    for (const auto& [source, filter, size] : detail::pyramid_levels(sizes_[0], options)) {
      const plan::NativeRequest part = {
          std::make_shared<detail::Separable>(filter), {type_of(sizes_[source])}, type_of(size), {}};
      Level& level = add_level(static_cast<int>(sizes_.size()), size, linear);
      level.source = source;
      level.make = prepared(prepare_separable, part, {});
      if (wants(0)) level.send_back = prepared(prepare_separable, part, {0});
      sizes_.push_back(size);
    }
  }

  int64_t held_bytes() const { return held_bytes_; }

  void run(const plan::Bindings& bound) const {
    for (std::size_t i = 0; i < request_.wrt.size(); ++i)
      std::fill_n(bound.outputs[i]->as<T>(), detail::numel(request_.inputs[request_.wrt[i]].shape), T{0});
    const int64_t batch = request_.result.shape[0];
    // Tasks on tiny images would only wait for the allocator.
    constexpr int64_t fewest_elements = 8 << 10;
    const int64_t elements = levels_.at(0).elements;
    const auto is_shared = [&](const detail::TensorType& input) { return input.shape[0] != batch; };
    if (elements < fewest_elements || std::ranges::any_of(request_.inputs, is_shared))
      return run_items(bound, {0, batch});
    parallel_for(batch, cycles_of(elements, 4 * element_cycles), [&](Interval items) { run_items(bound, items); });
  }

 private:
  void run_items(const plan::Bindings& bound, Interval items) const {
    const int64_t count = detail::numel(request_.result.shape) / request_.result.shape[0];
    const bool shares_image = request_.inputs[0].shape[0] == 1;
    const int64_t theta_bytes = bytes_in(detail::numel(detail::part(request_.inputs[1].shape, 1)));
    plan::Buffer samples(bytes_in(count)), warp_theta(theta_bytes), slopes(theta_bytes);
    ByLevel made, gradients;
    for (int64_t item = items.first; item < items.last; ++item) {
      if (!shares_image) made.clear();
      made[0] = item_of(*bound.inputs[0], request_.inputs[0], item);
      made[LevelWarp::plain] = item_of(*bound.inputs[plain_input_], request_.inputs[plain_input_], item);
      const plan::BufferPtr theta = item_of(*bound.inputs[1], request_.inputs[1], item);
      const std::vector<double> entries(theta->as<T>(), theta->as<T>() + count_in(*theta));
      const std::vector<LevelWarp> warps = sample::level_warps(filter_, sizes_, entries);
      const plan::BufferPtr values =
          item_of(request_.wrt.empty() ? *bound.outputs[0] : *bound.inputs.back(), request_.result, item);
      const auto gradient_for = [&](int input) {
        const auto place = std::ranges::find(request_.wrt, input) - request_.wrt.begin();
        return item_of(*bound.outputs[place], request_.inputs[input], item);
      };
      if (wants(0)) gradients[0] = gradient_for(0);
      if (wants(plain_input_)) gradients[LevelWarp::plain] = gradient_for(plain_input_);
      for (const LevelWarp& warp : warps) {
        for (std::size_t i = 0; i < entries.size(); ++i) warp_theta.as<T>()[i] = static_cast<T>(warp.theta[i].value);
        const Level& level = levels_.at(warp.level);
        if (request_.wrt.empty() || wants(1)) launch(level.sample, {level_in(made, warp.level), &warp_theta}, samples);
        if (request_.wrt.empty()) add_scaled(*values, &warp != warps.data(), warp.weight.value, samples);
        if (wants(1)) {
          launch(level.differentiate, {made[warp.level].get(), &warp_theta, values.get()}, slopes);
          add_theta_gradient(warp, weighted_sum(samples, *values), slopes.as<T>(), gradient_for(1)->template as<T>());
        }
        if (level.splat.run)
          add_result(level.splat, {made[0].get(), &warp_theta, values.get()}, warp.weight.value, warp.level, gradients);
      }
      if (!shares_image || item + 1 == items.last) send_back(gradients);
    }
  }

  struct Level {
    int64_t elements = 0;
    int source = 0;
    /// Those for gradients that nobody wants are empty.
    plan::Launch make, send_back, sample, splat, differentiate;
  };
  using ByLevel = std::map<int, plan::BufferPtr>;

  static int64_t bytes_in(int64_t count) { return count * int64_t{sizeof(T)}; }
  static int64_t count_in(const plan::Buffer& buffer) { return buffer.bytes() / int64_t{sizeof(T)}; }
  bool wants(int input) const { return std::ranges::count(request_.wrt, input) > 0; }

  static plan::BufferPtr item_of(plan::Buffer& all, const detail::TensorType& type, int64_t item) {
    const int64_t count = detail::numel(type.shape) / type.shape[0];
    return std::make_shared<plan::Buffer>(all.as<T>() + item % type.shape[0] * count, bytes_in(count), nullptr);
  }

  static void launch(const plan::Launch& kernel, std::initializer_list<plan::Buffer*> inputs, plan::Buffer& output) {
    kernel.run({inputs, std::array{&output}, {}});
  }

  static void add_scaled(plan::Buffer& sums, bool has_sums, double factor, plan::Buffer& terms) {
    parallel_for(count_in(sums), element_cycles, [&](Interval own) {
      const auto weight = static_cast<T>(factor);
      const T* from = terms.as<T>();
      T* to = sums.as<T>();
      for (int64_t i = own.first; i < own.last; ++i) to[i] = has_sums ? to[i] + weight * from[i] : weight * from[i];
    });
  }

  /// A sample that was masked out adds nothing, even if it is NaN.
  static double weighted_sum(plan::Buffer& samples, plan::Buffer& cotangent) {
    const T *values = samples.as<T>(), *weights = cotangent.as<T>();
    return std::transform_reduce(values, values + count_in(samples), weights, 0.0, std::plus(),
                                 [](double value, double weight) { return weight == 0 ? 0 : value * weight; });
  }

  static void add_theta_gradient(const LevelWarp& warp, double by_weight, const T* by_entry, T* gradient) {
    const auto through = [](double slope, double factor) { return slope == 0 ? 0 : slope * factor; };
    for (std::size_t i = 0; i < warp.theta.size(); ++i) {
      double sum = through(warp.weight.slopes[i], by_weight);
      for (std::size_t j = 0; j < warp.theta.size(); ++j)
        sum += through(warp.theta[j].slopes[i], warp.weight.value * by_entry[j]);
      gradient[i] += static_cast<T>(sum);
    }
  }

  plan::Buffer* level_in(ByLevel& made, int k) const {
    if (!made[k]) {
      const Level& level = levels_.at(k);
      made[k] = std::make_shared<plan::Buffer>(bytes_in(level.elements));
      launch(level.make, {level_in(made, level.source)}, *made[k]);
    }
    return made[k].get();
  }

  /// Adds a multiple of what the kernel writes to level k's gradient.
  void add_result(const plan::Launch& kernel, std::initializer_list<plan::Buffer*> inputs, double factor, int k,
                  ByLevel& gradients) const {
    const auto term = std::make_shared<plan::Buffer>(bytes_in(levels_.at(k).elements));
    launch(kernel, inputs, *term);
    const auto [sum, is_first] = gradients.try_emplace(k, term);
    add_scaled(*sum->second, !is_first, factor, *term);
  }

  void send_back(ByLevel& gradients) const {
    while (!gradients.empty() && gradients.rbegin()->first > 0) {
      const auto coarsest = gradients.extract(std::prev(gradients.end()));
      const Level& level = levels_.at(coarsest.key());
      add_result(level.send_back, {nullptr, coarsest.mapped().get()}, 1, level.source, gradients);
    }
  }

  plan::NativeRequest request_;
  const Antialias& filter_;
  int plain_input_;
  std::vector<Shape> sizes_;
  std::map<int, Level> levels_;
  int64_t held_bytes_ = 0;
};

}  // namespace

bool accepts_antialias(const plan::NativeRequest& request) {
  const detail::SampleDefinition& sampler = *static_cast<const Antialias&>(*request.definition).sampler;
  const detail::TensorType &image = request.inputs[0], &theta = request.inputs[1];
  // With align_corners the mirror stands on the image's outer centres, where no coarser level has one.
  return sampler.source == detail::PositionSource::affine && theta.shape[1] != theta.shape[2] &&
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
