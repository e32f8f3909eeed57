// The three samplers and affine_grid.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/native/table.hpp"
#include "backends/gpu/printer.hpp"
#include "backends/gpu/schedule.hpp"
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

std::vector<std::int64_t> x_first(const Shape& shape) {
  return {std::make_reverse_iterator(shape.end()), std::make_reverse_iterator(shape.begin())};
}

/// What kernels/affine.cl reads.
void add_affine(KernelBuilder& builder, const detail::TensorType& theta, const Shape& size, bool align_corners,
                Coords coords) {
  std::vector<double> divisors;  // 0 leaves an index as it is.
  for (const std::int64_t n : x_first(size)) divisors.push_back(coords == Coords::pixel ? 0 : n - align_corners);
  builder.add_divisors("out_size", x_first(size));
  builder.add_reals("base_divisor", divisors, theta.dtype);
  builder.add_number("base_shift", detail::to_word(align_corners ? 0 : 1, theta.dtype), theta.dtype);
  builder.add_index("rows", theta.shape[1]);
}

/// How many threads share the points of each of `sets` thetas: several points each, so partial sums are few.
std::int64_t theta_gradient_threads(std::int64_t sets, std::int64_t points) {
  return std::clamp(lanes_for(sets, points), divide_up(points, 32), divide_up(points, 4));
}

/// One launch of a sampler or of its gradients.
struct Sampler {
  const plan::NativeRequest& request;
  bool may_widen;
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
    return std::min(wanted, divide_up(channels, 4));
  }

  /// What kernels/taps.cl reads.
  void add_axes(KernelBuilder& builder) const {
    builder.define("TAPS", std::int64_t{detail::taps_along_an_axis(options.mode)});
    builder.define("IS_BSPLINE", options.mode == Mode::bspline);
    builder.define("PADDING_ZEROS", static_cast<int>(Padding::zeros));
    builder.define("PADDING_BORDER", static_cast<int>(Padding::border));
    builder.define("PADDING_REFLECTION", static_cast<int>(Padding::reflection));
    builder.define("PADDING_CIRCULAR", static_cast<int>(Padding::circular));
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
    builder.add_number("padding", static_cast<int>(options.padding), DType::i32);
    builder.add_number("align_corners", options.align_corners, DType::i32);
  }

  void add_positions(KernelBuilder& builder) const {
    builder.define("IS_AFFINE", is_affine);
    builder.add_input("positions", {Slot::input, 1}, positions.dtype);
    builder.add_index("positions_batch_stride", positions.shape[0] == 1 ? 0 : set_size);
    if (is_affine) return add_affine(builder, positions, definition.size, options.align_corners, options.coords);
    const bool is_flow = definition.source == PositionSource::flow, is_planar = is_flow && !is_last;
    builder.add_number("is_flow", is_flow, DType::i32);
    builder.add_divisors("out_size", x_first(is_flow ? definition.size : detail::filled(rank_of(in), 1)));
    builder.add_index("point_stride", is_planar ? 1 : rank_of(in));
    builder.add_index("component_stride", is_planar ? points : 1);
  }

  void add_image(KernelBuilder& builder) const {
    builder.add_input("image", {Slot::input, 0}, image.dtype);
    builder.add_index("channels", channels);
    builder.add_index("points", points);
    builder.add_index("image_batch_stride", image.shape[0] == 1 ? 0 : channels * numel(in));
    builder.add_index("image_channel_stride", is_last ? 1 : numel(in));
    builder.add_index("result_channel_stride", is_last ? 1 : points);
    builder.add_index("result_point_stride", is_last ? channels : 1);
    const double outside = options.padding == Padding::zeros ? options.fill : 0;
    const double no_value = detail::is_floating(result.dtype) ? std::numeric_limits<double>::quiet_NaN() : options.fill;
    builder.add_number("outside", detail::to_word(outside, result.dtype), result.dtype);
    builder.add_number("no_value", detail::to_word(no_value, result.dtype), result.dtype);
  }

  Recipe recipe() const {
    Recipe recipe;
    const std::int64_t pixels = numel(image.shape), updates = numel(result.shape) << rank_of(in);
    const bool widens = wants(0) && may_widen && image.dtype == DType::f32 && plan::is_worth_widening(updates, pixels);
    const DType sum = widens ? DType::f64 : image.dtype;
    const Slot image_gradient = widens ? recipe.add_scratch(pixels, sum) : Slot{Slot::output, 0};
    const Slot positions_gradient{Slot::output, wants(0) ? 1 : 0};
    const bool has_slopes = wants(1) && options.mode != Mode::nearest;
    if (wants(0)) recipe.cleared.push_back({image_gradient, pixels * detail::size_of(sum)});
    if (wants(1) && !has_slopes) recipe.cleared.push_back({positions_gradient, bytes_of(positions)});
    if (!request.wrt.empty() && !wants(0) && !has_slopes) return recipe;

    const bool sums_theta = has_slopes && is_affine;
    const std::int64_t point_threads = sums_theta ? theta_gradient_threads(batch * lanes(), points) : points;
    const std::int64_t threads = batch * lanes() * point_threads;
    const std::int64_t copies = sums_theta ? threads : batch * lanes(), sets = positions.shape[0];
    KernelBuilder builder{numel(image.shape), numel(positions.shape), numel(result.shape),
                          has_slopes ? copies * set_size : 0};
    builder.define("RANK", rank_of(in));
    builder.define("real", real);
    builder.define("image_t", image.dtype);
    builder.define("sum_t", sum);
    builder.define("position_t", positions.dtype);
    builder.define("result_t", result.dtype);
    builder.define("WANTS_IMAGE", wants(0));
    builder.define("WANTS_POSITIONS", has_slopes);
    builder.add_index("threads", threads);
    builder.add_index("lanes", lanes());
    builder.add_divisor("inner_lanes", is_last ? lanes() : 1);
    builder.add_divisor("outer_lanes", is_last ? 1 : lanes());
    builder.add_divisor("point_threads", point_threads);
    add_image(builder);
    add_positions(builder);
    add_axes(builder);

    const bool has_copies = has_slopes && copies > sets;
    const Slot partials = has_copies ? recipe.add_scratch(copies * set_size, positions.dtype) : positions_gradient;
    if (request.wrt.empty()) {
      builder.add_output("result", {Slot::output, 0}, result.dtype);
    } else {
      builder.add_input("cotangent", {Slot::input, 2}, result.dtype);
    }
    if (wants(0)) builder.add_output("image_gradient", image_gradient, sum);
    if (has_slopes) builder.add_output("positions_gradient", partials, positions.dtype);
    recipe.calls.push_back(
        builder.finish(fmt::format("{}{}{}", is_affine ? affine_source : "", taps_source, sample_source), threads));
    if (widens) add_cast(recipe, image_gradient, sum, {Slot::output, 0}, image.dtype, pixels);
    if (has_copies) add_sum(recipe, partials, positions_gradient, positions.dtype, sets, copies / sets, set_size);
    return recipe;
  }
};

}  // namespace

Recipe sample_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities) {
  return Sampler{request, capabilities.widens_scatters}.recipe();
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
