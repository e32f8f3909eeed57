// conv_transpose, on conv's kernels. Its result stands where conv has its image, and its image where conv has the
// cotangent. So it is conv's gradient for the image, and its own gradients are conv and conv's gradient for the weight.
#include <array>

#include "backends/cpu/native/kernels.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {

plan::Launch prepare_conv_transpose(const plan::NativeRequest& request) {
  const auto& transposed = static_cast<const detail::TransposedConvolution&>(*request.definition);
  const auto conv =
      std::make_shared<detail::Convolution>(transposed.windows, transposed.groups, transposed.allows_winograd);
  const auto prepared = [&](detail::List<int> wrt) {
    return prepare_conv({conv, {request.result, request.inputs[1]}, request.inputs[0], std::move(wrt), request.rounds});
  };
  std::vector<plan::Launch> launches;
  if (request.wrt.empty()) launches.push_back(prepared({0}));
  for (const int input : request.wrt)
    launches.push_back(prepared(input == 0 ? detail::List<int>() : detail::List<int>{1}));
  std::int64_t held_bytes = 0;
  for (const plan::Launch& launch : launches) held_bytes += launch.held_bytes;

  const auto run = [launches,
                    starts_with_conv = !request.wrt.empty() && request.wrt[0] == 0](const plan::Bindings& bindings) {
    // The image's gradient does not read the image, so any buffer can stand there.
    const std::array inputs = {bindings.inputs.back(), bindings.inputs[1], bindings.inputs[0]};
    for (std::size_t i = 0; i < launches.size(); ++i)
      launches[i].run(
          {std::span(inputs).first(i == 0 && starts_with_conv ? 2 : 3), bindings.outputs.subspan(i, 1), {}});
  };
  return {run, held_bytes};
}

}  // namespace weft::cpu
