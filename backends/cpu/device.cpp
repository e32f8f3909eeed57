#include "backends/cpu/device.hpp"

#include "backends/cpu/matmul.hpp"
#include "backends/cpu/native/table.hpp"
#include "backends/cpu/program/routine.hpp"

namespace weft::cpu {
namespace {

class CpuDevice final : public plan::Device {
 public:
  bool has_native(const plan::NativeRequest& request) const override { return find_native(request) != nullptr; }
  plan::Launch prepare(const plan::NativeRequest& request) const override {
    return find_native(request)->prepare(request);
  }
  plan::Launch prepare(const plan::MatmulRequest& request) const override { return prepare_matmul(request); }
  plan::Launch prepare(const plan::Program& program) const override {
    return [routine = std::make_shared<const Routine>(compile(program))](const plan::Bindings& bindings) {
      execute(*routine, bindings);
    };
  }
  plan::BufferPtr allocate(std::int64_t bytes) const override { return std::make_shared<plan::Buffer>(bytes); }
};

}  // namespace

const plan::Device& device() {
  static const CpuDevice& instance = *new CpuDevice;
  return instance;
}

}  // namespace weft::cpu
