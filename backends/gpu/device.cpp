// From the planner's work to recipes.
#include "backends/gpu/device.hpp"

#include <optional>

#include "backends/gpu/native/conv.hpp"
#include "backends/gpu/native/table.hpp"
#include "backends/gpu/products/layout.hpp"
#include "backends/gpu/products/matmul.hpp"
#include "backends/gpu/programs/recipes.hpp"
#include "backends/gpu/queue.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

constexpr Slot first_output{Slot::output, 0};

Recipe finished_recipe(const plan::FinishedProduct& work) {
  const plan::Program& program = work.epilogue;
  const Slot result{Slot::output, work.result};
  const auto* matmul = std::get_if<plan::MatmulRequest>(&work.product);
  // The epilogue's inputs follow the product's two, apart from its first, which no buffer holds.
  const Stage stage = {program, slots_from({Slot::input, 1}, program.input_sizes.size()),
                       slots_from(first_output, program.output_sizes.size())};
  Recipe recipe;
  add_product(recipe,
              matmul != nullptr ? matmul_product(*matmul, result)
                                : conv_product(std::get<plan::NativeRequest>(work.product), result),
              Epilogue{stage, work.result == std::ssize(program.output_sizes)});
  return recipe;
}

class GpuDevice : public plan::Device {
 public:
  GpuDevice(Queue& queue, bool is_repeatable) : queue_(queue), is_repeatable_(is_repeatable) {}

  plan::Capabilities capabilities() const override {
    return {.name = queue_.runtime().name(),
            .takes_programs = true,
            // It costs a round trip to the host.
            .user_kernels = plan::Capabilities::UserKernels::on_request,
            // The driver's compiler is told that a kernel's buffers do not overlap.
            .overwrites_inputs = false,
            // OpenCL promises room for 128. The rest is for the report of a bad index, partial results and factors.
            .most_bindings = 112,
            .widens_scatters = !is_repeatable_ && queue_.runtime().adds_f64(),
            .is_remote = true,
            .tallies_scatters = is_repeatable_};
  }

  bool has_native(const plan::NativeRequest& request) const override { return find_native(request) != nullptr; }

  bool takes_epilogue(const plan::MatmulRequest& request) const override {
    return !gemm_for(request) && lay_out(matmul_product(request, first_output)).parts == 1;
  }
  bool takes_epilogue(const plan::NativeRequest& request) const override {
    return request.wrt.empty() && find_native(request) == conv_recipe &&
           lay_out(conv_product(request, first_output)).parts == 1;
  }

  plan::Launch prepare(const plan::Work& work) const override { return queue_.prepare(recipe_for(work)); }
  plan::BufferPtr allocate(std::int64_t bytes) const override { return queue_.allocate(bytes); }
  void run(const std::function<void()>& launches) const override { queue_.run(launches); }
  void send(plan::Buffer& buffer) const override { queue_.memory_of(buffer); }
  void bring_back(plan::Buffer& buffer) const override { queue_.bring_back(buffer); }
  void finish() const override { queue_.wait(); }

 private:
  /// A product that fills no tile is bound by its launch or by memory, and gains more from an epilogue.
  std::optional<Gemm> gemm_for(const plan::MatmulRequest& request) const {
    const bool is_large = lay_out(matmul_product(request, first_output)).tile.has_value();
    return is_large && queue_.runtime().has_blas() ? as_gemm(request) : std::nullopt;
  }

  Recipe recipe_for(const plan::Work& work) const {
    if (const auto* native = std::get_if<plan::NativeRequest>(&work))
      return find_native(*native)(*native, capabilities());
    if (const auto* finished = std::get_if<plan::FinishedProduct>(&work)) return finished_recipe(*finished);
    if (const auto* pack = std::get_if<plan::ProgramPack>(&work)) return pack_recipe(*pack);
    if (const auto* program = std::get_if<plan::Program>(&work)) return program_recipe(*program, is_repeatable_);
    const auto& matmul = std::get<plan::MatmulRequest>(work);
    Recipe recipe;
    recipe.gemm = gemm_for(matmul);
    if (!recipe.gemm) add_product(recipe, matmul_product(matmul, first_output));
    return recipe;
  }

  Queue& queue_;
  bool is_repeatable_;
};

struct Devices {
  Devices(Backend backend, std::unique_ptr<Runtime> runtime) : queue(backend, std::move(runtime)) {}

  Queue queue;
  GpuDevice plain{queue, false}, repeatable{queue, true};
};

/// The outcome of the one attempt to open a backend.
class Opened {
 public:
  Opened(Backend backend, std::unique_ptr<Runtime> (*open)()) {
    try {
      devices_ = std::make_unique<Devices>(backend, open());
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }
  Devices& get() const {
    if (!devices_) throw Error(failure_);
    return *devices_;
  }

 private:
  std::unique_ptr<Devices> devices_;
  std::string failure_;
};

// Never destroyed: static tensors and plans may outlive any other owner.
Devices& open_devices(Backend backend) {
  if (backend == Backend::opencl) {
    static const Opened* const opencl = new Opened(backend, open_opencl);
    return opencl->get();
  }
  if (backend != Backend::cuda) detail::fail("Backend", "expected opencl or cuda, got {}", static_cast<int>(backend));
  static const Opened* const cuda = new Opened(backend, open_cuda);
  return cuda->get();
}

}  // namespace

const plan::Device& device(Backend backend, bool is_repeatable) {
  const Devices& devices = open_devices(backend);
  return is_repeatable ? devices.repeatable : devices.plain;
}

std::vector<std::string> cached_sources(Backend backend) { return open_devices(backend).queue.sources(); }

}  // namespace weft::gpu
