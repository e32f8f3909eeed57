#include "backends/cpu/device.hpp"

#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/separable/special_cases.hpp"
#include "backends/cpu/native/table.hpp"
#include "backends/cpu/products/matmul.hpp"
#include "backends/cpu/products/merged.hpp"
#include "backends/cpu/tasks/threads.hpp"
#include "ops/sampling/samplers.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {
namespace {

// A smaller result is in the first-level cache anyway, and a kernel of its own may be shared or overwrite an input.
constexpr std::int64_t fewest_finished_elements = 1024;

template <class Definition>
const Definition* definition_as(const plan::NativeRequest& request) {
  return dynamic_cast<const Definition*>(request.definition.get());
}

bool filters_frames(const plan::NativeRequest& request) {
  return definition_as<detail::Separable>(request) != nullptr && is_frame_filter(request);
}

plan::Capabilities::Reading reading_of(const plan::NativeRequest& request) {
  using enum plan::Capabilities::Reading;
  if (filters_frames(request)) return windows;
  return definition_as<detail::SampleDefinition>(request) != nullptr && samples_bytes_as_fast(request) ? bytes : dense;
}

class CpuDevice final : public plan::Device {
 public:
  plan::Capabilities capabilities() const override {
    return {.name = "cpu",
            .takes_programs = true,
            .user_kernels = plan::Capabilities::UserKernels::preferred,
            .overwrites_inputs = true,
            .takes_means = true,
            .chains_rows = true,
            .reads_windows = true,
            .reading_of = reading_of,
            .convolves_channels_last = true};
  }

  bool has_native(const plan::NativeRequest& request) const override { return find_native(request) != nullptr; }

  bool takes_epilogue(const plan::MatmulRequest& request) const override {
    return detail::numel(request.batch) * request.m * request.n >= fewest_finished_elements;
  }
  bool takes_epilogue(const plan::NativeRequest& request) const override {
    return request.wrt.empty() && find_native(request)->prepare == prepare_conv &&
           static_cast<const detail::Convolution&>(*request.definition).layout == Layout::channels_first &&
           detail::numel(request.result.shape) >= fewest_finished_elements;
  }

  std::optional<Layout> delivers(const plan::NativeRequest& request) const override {
    // A smaller result is in the second-level cache when the next kernel reads it.
    constexpr std::int64_t fewest_delivered_elements = 32 << 10;
    if (!request.wrt.empty() || detail::numel(request.result.shape) < fewest_delivered_elements) return {};
    if (const auto* sampler = definition_as<detail::SampleDefinition>(request)) return sampler->options.layout;
    return filters_frames(request) ? std::optional(definition_as<detail::Separable>(request)->layout) : std::nullopt;
  }

  plan::Launch prepare(const plan::Work& work) const override {
    if (const auto* native = std::get_if<plan::NativeRequest>(&work)) return find_native(*native)->prepare(*native);
    if (const auto* matmul = std::get_if<plan::MatmulRequest>(&work)) return without_epilogue(prepare_matmul(*matmul));
    if (const auto* chain = std::get_if<plan::RowChain>(&work)) return prepare_row_chain(*chain);
    if (const auto* finished = std::get_if<plan::FinishedProduct>(&work)) {
      if (finished->result < 0) {
        const auto& request = std::get<plan::NativeRequest>(finished->product);
        return prepare_finished_product(
            *finished, filters_frames(request) ? prepare_frame_filter(request) : prepare_delivered_samples(request));
      }
      const auto* matmul = std::get_if<plan::MatmulRequest>(&finished->product);
      return prepare_finished_product(
          *finished, matmul != nullptr ? prepare_matmul(*matmul)
                                       : prepare_forward_conv(std::get<plan::NativeRequest>(finished->product)));
    }
    return prepare_program(std::get<plan::Program>(work));
  }

  void run(const std::function<void()>& launches) const override { with_threads(launches); }
};

}  // namespace

const plan::Device& device() {
  static const CpuDevice& instance = *new CpuDevice;
  return instance;
}

}  // namespace weft::cpu
