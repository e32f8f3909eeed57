#include <algorithm>

#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/native/separable/special_cases.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {

bool is_global_mean(const plan::NativeRequest& request) {
  const auto& filter = static_cast<const detail::Separable&>(*request.definition);
  const auto spans_axis = [](const detail::AxisFilter& axis) {
    const auto* mean = std::get_if<detail::SlidingMean>(&axis.rule);
    return mean != nullptr && mean->sigma == 0 && axis.outputs == 1 && mean->before == 0 && mean->window == axis.inputs;
  };
  return request.wrt.empty() && request.result.dtype == DType::f32 && filter.layout == Layout::channels_first &&
         std::ranges::all_of(filter.axes, spans_axis);
}

plan::Launch prepare_global_mean(const plan::NativeRequest& request) {
  const std::int64_t planes = detail::numel(request.result.shape), size = detail::numel(request.inputs[0].shape);
  const plan::Instruction load = {
      .action = plan::Action::load, .buffer = 0, .address = {0, {size / planes, 1}, {}, {}}, .varies = 0b11};
  const plan::Instruction mean = {.action = plan::Action::reduce,
                                  .reduction = plan::Reduction::mean,
                                  .operands = {0, -1, -1},
                                  .buffer = 0,
                                  .address = {0, {1, 0}, {}, {}},
                                  .varies = 0b11};
  return prepare_program({{planes, size / planes}, 0b10, {load, mean}, {size}, {planes}});
}

}  // namespace weft::cpu
