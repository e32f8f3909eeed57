#include "backends/cpu/device.hpp"

#include "backends/cpu/interpret/program.hpp"
#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/native/table.hpp"
#include "backends/cpu/products/matmul.hpp"
#include "backends/cpu/products/merged.hpp"
#include "backends/cpu/tasks/threads.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::cpu {
namespace {

// A smaller result is in the first-level cache anyway, and a kernel of its own may be shared or overwrite an input.
constexpr std::int64_t fewest_finished_elements = 1024;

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

  plan::Launch prepare(const plan::Work& work) const override {
    if (const auto* native = std::get_if<plan::NativeRequest>(&work)) return find_native(*native)->prepare(*native);
    if (const auto* matmul = std::get_if<plan::MatmulRequest>(&work)) return without_epilogue(prepare_matmul(*matmul));
    if (const auto* chain = std::get_if<plan::RowChain>(&work)) return prepare_row_chain(*chain);
    if (const auto* finished = std::get_if<plan::FinishedProduct>(&work)) {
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
