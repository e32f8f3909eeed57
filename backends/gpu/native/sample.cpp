// The three samplers, the splats and affine_grid.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/native/table.hpp"
#include "backends/gpu/programs/distribution.hpp"
#include "backends/gpu/programs/recipes.hpp"
#include "backends/gpu/tally.hpp"
#include "backends/plan/passes/passes.hpp"
#include "ops/primitives.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft::gpu {
namespace {

using detail::divide_up;
using detail::numel;
using detail::PositionSource;
using detail::rank_of;

constexpr std::string_view affine_source =
#include "kernels/affine.inc"
    ;
constexpr std::string_view affine_grid_source =
#include "kernels/affine_grid.inc"
    ;
constexpr std::string_view taps_source =
#include "kernels/taps.inc"
    ;
constexpr std::string_view sample_source =
#include "kernels/sample.inc"
    ;

/// The fewest that pay for finding a point's taps.
constexpr std::int64_t channels_per_thread = 4;

std::vector<std::int64_t> x_first(const Shape& shape) {
  return {std::make_reverse_iterator(shape.end()), std::make_reverse_iterator(shape.begin())};
}

/// What kernels/affine.cl reads.
void add_affine(KernelBuilder& builder, const detail::TensorType& theta, const Shape& size, bool align_corners,
                Coords coords) {
  std::vector<double> divisors;  // 0 leaves an index as it is.
  for (const std::int64_t n : x_first(size)) divisors.push_back(coords == Coords::pixel ? 0 : n - align_corners);
  builder.define("ROWS", theta.shape[1]);
  builder.add_divisors("out_size", x_first(size));
  builder.add_reals("base_divisor", divisors, theta.dtype);
  builder.add_number("base_shift", detail::to_word(align_corners ? 0 : 1, theta.dtype), theta.dtype);
}

/// How many threads share the points of each of `sets` thetas: several points each, so partial sums are few.
std::int64_t theta_gradient_threads(std::int64_t sets, std::int64_t points) {
  return std::clamp(lanes_for(sets, points), divide_up(points, 32), divide_up(points, 4));
}

/// One launch of a sampler or of its gradients.
struct Sampler {
  const plan::NativeRequest& request;
  const plan::Capabilities& capabilities;
  /// A splat has its values for a cotangent, and one set of them may serve the whole batch.
  Slot cotangent = {Slot::input, 2};
  bool shares_cotangent = false;
  const detail::SampleDefinition& definition = static_cast<const detail::SampleDefinition&>(*request.definition);
  const SampleOptions& options = definition.options;
  const detail::TensorType &image = request.inputs[0], &positions = request.inputs[1], &result = request.result;

  Shape in = detail::spatial_shape(image.shape, options.layout);
  DType real = detail::working_dtype(image.dtype, positions.dtype);
  bool is_last = options.layout == Layout::channels_last;
  bool is_affine = definition.source == PositionSource::affine;
  std::int64_t batch = result.shape[0], channels = detail::channel_count(image.shape, options.layout);
  std::int64_t points = numel(definition.size), set_size = numel(positions.shape) / positions.shape[0];

  bool wants(int input) const { return std::ranges::find(request.wrt, input) != request.wrt.end(); }

  /// Threads that share a point's channels. They repeat its taps, so each keeps a few channels.
  std::int64_t lanes() const {
    const std::int64_t wanted = std::max<std::int64_t>(lanes_for(batch * points, channels), is_last ? 16 : 1);
    return std::min(wanted, divide_up(channels, channels_per_thread));
  }

  /// What kernels/taps.cl reads.
  void add_axes(KernelBuilder& builder) const {
    builder.define("TAPS", std::int64_t{detail::taps_along_an_axis(options.mode)});
    builder.define("IS_BSPLINE", options.mode == Mode::bspline);
    builder.define("PADS_WITH_ZEROS", options.padding == Padding::zeros);
    builder.define("PADS_WITH_BORDER", options.padding == Padding::border);
    builder.define("PADS_BY_REFLECTION", options.padding == Padding::reflection);
    builder.define("PADS_CIRCULARLY", options.padding == Padding::circular);
    builder.define("POSITION_BOUND", fmt::format("((real){}L)", std::llround(detail::position_bound)));
    builder.define("KEYS_A", fmt::format("((real){} / 4)", std::llround(detail::keys_a * 4)));
    static_assert(detail::keys_a * 4 == static_cast<int>(detail::keys_a * 4));

    const bool is_pixel = options.coords == Coords::pixel;
    std::vector<std::int64_t> strides = x_first(detail::strides_of(in));
    for (std::int64_t& stride : strides) stride *= is_last ? channels : 1;
    std::vector<double> scales, offsets;
    for (const std::int64_t size : x_first(in)) {
      const auto mapping = is_pixel ? detail::PixelMapping{1, 0} : detail::pixel_mapping(size, options.align_corners);
      scales.push_back(mapping.scale);
      offsets.push_back(mapping.offset);
    }
    builder.add_indices("in_size", x_first(in));
    builder.add_indices("in_stride", strides);
    builder.add_reals("scale", scales, real);
    builder.add_reals("offset", offsets, real);
    builder.add_number("shift", detail::to_word(is_pixel ? 0 : 1, real), real);
    builder.add_number("align_corners", options.align_corners, DType::i32);
  }

  void add_positions(KernelBuilder& builder) const {
    const bool is_flow = definition.source == PositionSource::flow;
    builder.define("IS_AFFINE", is_affine);
    builder.define("IS_FLOW", is_flow);
    builder.add_input("positions", {Slot::input, 1}, positions.dtype);
    builder.add_index("positions_batch_stride", positions.shape[0] == 1 ? 0 : set_size);
    if (is_affine) return add_affine(builder, positions, definition.size, options.align_corners, options.coords);
    if (is_flow) builder.add_divisors("out_size", x_first(definition.size));
  }

  void add_image(KernelBuilder& builder) const {
    builder.add_input("image", {Slot::input, 0}, image.dtype);
    // A thread that has all of a picture's few channels loads them together.
    builder.define("CHANNELS", channels <= channels_per_thread ? std::to_string(channels) : "a->channels");
    builder.define("IS_CHANNELS_LAST", is_last);
    builder.add_index("channels", channels);
    builder.add_index("points", points);
    builder.add_index("pixels", numel(in));
    builder.add_index("image_batch_stride", image.shape[0] == 1 ? 0 : channels * numel(in));
    const double outside = options.padding == Padding::zeros ? options.fill : 0;
    const double no_value = detail::is_floating(result.dtype) ? std::numeric_limits<double>::quiet_NaN() : options.fill;
    builder.add_number("outside", detail::to_word(outside, result.dtype), result.dtype);
    builder.add_number("no_value", detail::to_word(no_value, result.dtype), result.dtype);
  }

  bool has_slopes() const { return wants(1) && options.mode != Mode::nearest; }
  bool sums_theta() const { return has_slopes() && is_affine; }
  std::int64_t point_threads() const { return sums_theta() ? theta_gradient_threads(batch * lanes(), points) : points; }
  std::int64_t threads() const { return batch * lanes() * point_threads(); }
  /// Of the positions' gradient, which another kernel sums if they are more than the sets of positions.
  std::int64_t copies() const { return sums_theta() ? threads() : batch * lanes(); }

  /// Where a launch puts the gradients.
  struct Targets {
    Slot image_sums, slopes;
    DType sum;
    std::optional<Tallies> tallies;  ///< In place of image_sums.
  };

  KernelCall call(const Targets& targets, bool is_adding) const {
    KernelBuilder builder{numel(image.shape), numel(positions.shape), numel(result.shape),
                          has_slopes() ? copies() * set_size : 0};
    builder.define("RANK", rank_of(in));
    builder.define("real", real);
    builder.define("sum_t", targets.sum);
    builder.define("position_t", positions.dtype);
    builder.define("result_t", result.dtype);
    builder.define("WANTS_IMAGE", wants(0));
    builder.define("WANTS_POSITIONS", has_slopes());
    builder.define("IS_TALLIED", targets.tallies.has_value());
    builder.define("SHARES_COTANGENT", shares_cotangent);
    builder.define("HAS_LANES", lanes() > 1);
    builder.add_index("threads", threads());
    builder.add_divisor("lanes", lanes());
    builder.add_divisor("point_threads", point_threads());
    add_image(builder);
    add_positions(builder);
    add_axes(builder);
    if (request.wrt.empty()) {
      builder.add_output("result", {Slot::output, 0}, result.dtype);
    } else {
      builder.add_input("cotangent", cotangent, result.dtype);
    }
    if (targets.tallies) {
      builder.add_output("tallies", targets.tallies->slot, DType::i64);
      builder.add_number("bits", targets.tallies->bits, DType::i32);
      builder.add_number("is_adding", is_adding, DType::i32);
    } else if (wants(0)) {
      builder.add_output("image_gradient", targets.image_sums, targets.sum);
    }
    if (has_slopes()) builder.add_output("positions_gradient", targets.slopes, positions.dtype);
    return builder.finish(fmt::format("{}{}{}{}", targets.tallies ? tally_source(image.dtype == DType::f64) : "",
                                      is_affine ? affine_source : "", taps_source, sample_source),
                          threads());
  }

  Recipe recipe() const {
    Recipe recipe;
    const Slot image_gradient{Slot::output, 0}, positions_gradient{Slot::output, wants(0) ? 1 : 0};
    if (wants(1) && !has_slopes()) recipe.cleared.push_back({positions_gradient, bytes_of(positions)});
    if (!request.wrt.empty() && !wants(0) && !has_slopes()) return recipe;

    const std::int64_t pixels = numel(image.shape), sets = positions.shape[0];
    const bool widens = wants(0) && capabilities.widens_scatters && image.dtype == DType::f32 &&
                        plan::is_worth_widening(numel(result.shape) << rank_of(in), pixels);
    const bool has_copies = has_slopes() && copies() > sets;
    Targets targets = {widens ? recipe.add_scratch(pixels, DType::f64) : image_gradient,
                       has_copies ? recipe.add_scratch(copies() * set_size, positions.dtype) : positions_gradient,
                       widens ? DType::f64 : image.dtype,
                       {}};
    if (wants(0)) recipe.cleared.push_back({targets.image_sums, pixels * detail::size_of(targets.sum)});
    if (wants(0) && capabilities.tallies_scatters) {
      // No more than four taps along each axis.
      targets.tallies = add_tallies(recipe, image_gradient, image.dtype, pixels, batch * points << 2 * rank_of(in));
      recipe.calls.push_back(call(targets, false));
    }
    recipe.calls.push_back(call(targets, true));
    if (targets.tallies) add_settling(recipe, *targets.tallies);
    if (widens) add_cast(recipe, targets.image_sums, targets.sum, image_gradient, image.dtype, pixels);
    if (has_copies)
      add_sum(recipe, targets.slopes, positions_gradient, positions.dtype, sets, copies() / sets, set_size);
    return recipe;
  }
};

}  // namespace

Recipe sample_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities) {
  return Sampler{request, capabilities}.recipe();
}

Recipe splat_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities) {
  const auto& splat = static_cast<const detail::SplatDefinition&>(*request.definition);
  const plan::NativeRequest gradient = {
      splat.sampler, {request.result, request.inputs[1]}, splat.samples_type(request.result), {0}};
  return Sampler{gradient, capabilities, {Slot::input, 0}, request.inputs[0].shape[0] < request.result.shape[0]}
      .recipe();
}

Recipe affine_grid_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const auto& definition = static_cast<const detail::AffineGridDefinition&>(*request.definition);
  const detail::TensorType& theta = request.inputs[0];
  const bool is_gradient = !request.wrt.empty();
  const std::int64_t batch = theta.shape[0], entries = numel(theta.shape) / batch, points = numel(definition.size);
  const std::int64_t point_threads = is_gradient ? theta_gradient_threads(batch, points) : points;
  const std::int64_t threads = batch * point_threads;

  Recipe recipe;
  const Slot output{Slot::output, 0};
  const Slot result = is_gradient ? recipe.add_scratch(threads * entries, theta.dtype) : output;
  KernelBuilder builder{numel(request.result.shape), (is_gradient ? threads : batch) * entries};
  builder.define("RANK", rank_of(definition.size));
  builder.define("position_t", theta.dtype);
  builder.define("IS_GRADIENT", is_gradient);
  builder.add_input("theta", {Slot::input, 0}, theta.dtype);
  if (is_gradient) builder.add_input("cotangent", {Slot::input, 1}, theta.dtype);
  builder.add_output("result", result, theta.dtype);
  builder.add_index("threads", threads);
  builder.add_index("points", points);
  builder.add_divisor("point_threads", point_threads);
  add_affine(builder, theta, definition.size, definition.options.align_corners, definition.options.coords);
  recipe.calls.push_back(builder.finish(fmt::format("{}{}", affine_source, affine_grid_source), threads));
  if (is_gradient) add_sum(recipe, result, output, theta.dtype, batch, point_threads, entries);
  return recipe;
}

}  // namespace weft::gpu
