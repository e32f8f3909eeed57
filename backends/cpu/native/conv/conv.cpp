// Which way a convolution, and each of its gradients, is run. Sizes decide, and a fast way may then decline the data.
#include <algorithm>
#include <array>

#include "backends/cpu/native/conv/ways.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/products/matmul.hpp"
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
                                                {problem.groups * k * pixels, k * pixels, pixels, 1},
                                                problem.rounds});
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

ProductLaunch prepare_outputs(const ConvProblem& problem, const detail::List<int>& wrt);

ProductLaunch trying(FastConv fast, const ConvProblem& problem, const detail::List<int>& wrt, ProductLaunch slower) {
  return [fast, problem, wrt, slower = std::move(slower)](const plan::Bindings& bindings, const Finish& finish) {
    return fast(problem, {bindings, wrt}, finish) || slower(bindings, finish);
  };
}

ProductLaunch prepare_one_output(const ConvProblem& problem, const detail::List<int>& wrt) {
  const bool is_weight_gradient = !wrt.empty() && wrt[0] == 1;
  if (problem.is_pointwise() && !problem.has_channels_last && !is_weight_gradient)
    return prepare_as_matmul(problem, !wrt.empty());
  if (suits_winograd(problem)) {
    if (detail::logs_debug()) {
      detail::log_debug(fmt::format("conv{} from {} to {} channels uses Winograd's method",
                                    wrt.empty() ? "" : fmt::format(".grad{}", wrt[0]), problem.channels,
                                    problem.filters));
    }
    ConvProblem plain = problem;
    plain.allows_winograd = false;
    return trying(run_winograd, problem, wrt, prepare_outputs(plain, wrt));
  }
  if (problem.has_channels_last) return trying(run_channels_last, problem, wrt, {});
  ProductLaunch tiled = unfinished(prepare_tiled_conv(problem, wrt));
  if (problem.dtype != DType::f32 || problem.is_pointwise() || !suits_direct_conv(problem, is_weight_gradient))
    return tiled;
  return trying(run_direct_conv, problem, wrt, std::move(tiled));
}

bool is_faster_across_batch(const ConvProblem& problem) {
  // Longer rows fill the direct kernel's vectors, and it transposes nothing.
  constexpr std::int64_t longest_row = 28;
  if (problem.has_channels_last || !suits_conv_across_batch(problem) || suits_winograd(problem)) return false;
  if (problem.is_pointwise()) return volume(problem.all_pixels) < longest_row;
  return length(problem.all_windows[2]) <= longest_row || !suits_direct_conv(problem, false);
}

ProductLaunch prepare_outputs(const ConvProblem& problem, const detail::List<int>& wrt) {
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
