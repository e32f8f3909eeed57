// Which way a convolution, and each of its gradients, is run. The choice depends on sizes alone.
#include <algorithm>
#include <array>

#include "backends/cpu/matmul/matmul.hpp"
#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace weft::cpu {
namespace {

// The result is weight x image, and the image's gradient is the transposed weight x the cotangent.
ProductLaunch prepare_as_matmul(const ConvProblem& problem, bool is_gradient) {
  const std::int64_t pixels = volume(problem.all_pixels), channels = problem.channels, filters = problem.filters;
  const std::int64_t m = is_gradient ? channels : filters, k = is_gradient ? filters : channels;
  const Shape weight_strides = {0, filters * channels, is_gradient ? 1 : channels, is_gradient ? channels : 1};
  const ProductLaunch product = prepare_matmul({problem.dtype,
                                                {problem.batch, problem.groups},
                                                m,
                                                pixels,
                                                k,
                                                weight_strides,
                                                {problem.groups * k * pixels, k * pixels, pixels, 1}});
  return
      [product, is_gradient, filters, groups = problem.groups](const plan::Bindings& bindings, const Finish& finish) {
        const auto finish_group = [&](std::int64_t matrix, Interval rows, Interval columns) {
          const std::int64_t first = matrix % groups * filters;
          finish(matrix / groups, {first + rows.first, first + rows.last}, columns);
        };
        return product({std::array{bindings.inputs[1], bindings.inputs[is_gradient ? 2 : 0]}, bindings.outputs, {}},
                       finish ? Finish(std::cref(finish_group)) : Finish());
      };
}

ProductLaunch prepare_one_output(const ConvProblem& problem, const std::vector<int>& wrt) {
  const bool is_weight_gradient = !wrt.empty() && wrt[0] == 1;
  if (problem.is_pointwise() && !is_weight_gradient) return prepare_as_matmul(problem, !wrt.empty());
  plan::Launch tiled = prepare_tiled_conv(problem, wrt);
  FastConv fast = nullptr;
  if (problem.dtype == DType::f32 && !problem.is_pointwise()) {
    if (suits_direct_conv(problem, is_weight_gradient)) fast = run_direct_conv;
    if (suits_winograd(problem)) fast = run_winograd;
  }
  if (fast == run_winograd && detail::logs_debug()) {
    detail::log_debug(fmt::format("conv{} from {} to {} channels uses Winograd's method",
                                  wrt.empty() ? "" : fmt::format(".grad{}", wrt[0]), problem.channels,
                                  problem.filters));
  }
  if (fast == nullptr) return unfinished(std::move(tiled));
  return [problem, wrt, fast, tiled](const plan::Bindings& bindings, const Finish& finish) {
    if (fast(problem, {bindings, wrt}, finish)) return true;
    tiled.run(bindings);
    return false;
  };
}

bool is_faster_across_batch(const ConvProblem& problem) {
  // Longer rows fill the direct kernel's vectors, and it transposes nothing.
  constexpr std::int64_t longest_row = 28;
  if (!suits_conv_across_batch(problem) || suits_winograd(problem)) return false;
  if (problem.is_pointwise()) return volume(problem.all_pixels) < longest_row;
  return length(problem.all_windows[2]) <= longest_row || !suits_direct_conv(problem, false);
}

ProductLaunch prepare_outputs(const ConvProblem& problem, const std::vector<int>& wrt) {
  if (!detail::is_floating(problem.dtype)) return unfinished(prepare_tiled_conv(problem, wrt));
  if (is_faster_across_batch(problem)) return unfinished(prepare_conv_across_batch(problem, wrt));
  if (wrt.size() < 2) return prepare_one_output(problem, wrt);
  return unfinished({[image = prepare_one_output(problem, {0}),
                      weight = prepare_one_output(problem, {1})](const plan::Bindings& bindings) {
    image({bindings.inputs, bindings.outputs.first(1), {}}, {});
    weight({bindings.inputs, bindings.outputs.last(1), {}}, {});
  }});
}

}  // namespace

plan::Launch prepare_conv(const plan::NativeRequest& request) {
  return without_epilogue(prepare_outputs(ConvProblem(request), request.wrt));
}

ProductLaunch prepare_forward_conv(const plan::NativeRequest& request) {
  return prepare_outputs(ConvProblem(request), {});
}

}  // namespace weft::cpu
