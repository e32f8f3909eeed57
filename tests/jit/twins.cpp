#include "jit/twins.hpp"

#include <sys/mman.h>

#include <cmath>
#include <cstring>

#include "backends/cpu/device.hpp"
#include "backends/cpu/emit/executable.hpp"
#include "backends/cpu/interpret/runner.hpp"
#include "backends/cpu/loops/rewrites.hpp"
#include "backends/plan/ir/print.hpp"
#include "backends/plan/plan.hpp"
#include "support/catch.hpp"

namespace weft::test {
namespace {

using plan::Bindings;
using plan::Buffer;
using plan::BufferPtr;

BufferPtr fenced_copy(Buffer& original, bool ends_at_fence) {
  const std::int64_t page = cpu::jit::in_whole_pages(1), room = cpu::jit::in_whole_pages(original.bytes());
  const std::int64_t size = room + 2 * page;
  auto* pages = static_cast<std::byte*>(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + page, room, PROT_READ | PROT_WRITE);
  std::byte* data = pages + page + (ends_at_fence ? room - original.bytes() : 0);
  std::memcpy(data, original.host(), original.bytes());
  return std::make_shared<Buffer>(data, original.bytes(),
                                  std::shared_ptr<void>(pages, [size](void* start) { munmap(start, size); }));
}

/// Runs on copies of the buffers, and gives those of the outputs.
std::vector<BufferPtr> run_fenced(const cpu::Runner& runner, const Bindings& bindings, bool ends_at_fence) {
  std::map<Buffer*, BufferPtr> copies;
  std::vector<Buffer*> inputs, outputs;
  std::vector<BufferPtr> results;
  const auto copy_of = [&](Buffer* buffer) {
    if (!copies.contains(buffer)) copies[buffer] = fenced_copy(*buffer, ends_at_fence);
    return copies[buffer];
  };
  for (Buffer* input : bindings.inputs) inputs.push_back(copy_of(input).get());
  for (Buffer* output : bindings.outputs) outputs.push_back(results.emplace_back(copy_of(output)).get());
  runner.run({inputs, outputs, bindings.arguments});
  return results;
}

/// The first element that differs, or -1. The tolerance is in units of the last place of 1 + |expected|.
std::int64_t first_difference(Buffer& actual, Buffer& expected, DType dtype, double tolerance) {
  if (std::memcmp(actual.host(), expected.host(), actual.bytes()) == 0) return -1;
  const std::int64_t size = detail::size_of(dtype);
  const auto is_close = [&]<class T>(T a, T b) {
    return (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) < tolerance * std::numeric_limits<T>::epsilon() * (1 + std::abs(b));
  };
  for (std::int64_t i = 0; i * size < actual.bytes(); ++i) {
    if (std::memcmp(actual.as<char>() + i * size, expected.as<char>() + i * size, size) == 0) continue;
    if (dtype == DType::f32 && is_close(actual.as<float>()[i], expected.as<float>()[i])) continue;
    if (dtype != DType::f64 || !is_close(actual.as<double>()[i], expected.as<double>()[i])) return i;
  }
  return -1;
}

std::vector<cpu::Isa> compilable_isas() {
  std::vector<cpu::Isa> isas;
  if (cpu::active_isa() != cpu::Isa::baseline) isas.push_back(cpu::Isa::avx2);
  if (cpu::active_isa() == cpu::Isa::avx512) isas.push_back(cpu::Isa::avx512);
  return isas;
}

std::vector<plan::Program> rewritten(const plan::Program& program, std::span<const plan::Word> arguments) {
  const plan::Program narrow = plan::narrow_indices(program);
  const std::vector<int> instructions = plan::arguments_in_addresses(narrow);
  if (instructions.empty()) return {narrow};
  std::vector<std::optional<plan::Word>> values(instructions.size());
  std::ranges::transform(instructions, values.begin(), [&](int i) { return arguments[narrow.code[i].immediate]; });
  return {narrow, plan::narrow_indices(plan::specialise(narrow, instructions, values))};
}

void run_twins(const plan::Program& program, const Bindings& bindings) {
  const cpu::Tiling tiling = cpu::choose_tiling(plan::narrow_indices(program), true);
  const std::vector<BufferPtr> expected = run_fenced({program, tiling, {}, false}, bindings, true);
  const auto check_twin = [&](const plan::Program& twin, const cpu::Runner& runner, const std::string& name,
                              double tolerance_of_sums) {
    for (const bool ends_at_fence : {true, false}) {
      const std::vector<BufferPtr> actual = run_fenced(runner, bindings, ends_at_fence);
      for (const plan::Instruction& effect : program.code) {
        if (!plan::is_effect(effect.action)) continue;
        const double tolerance = effect.action == plan::Action::reduce ? tolerance_of_sums : 0;
        const std::int64_t wrong =
            first_difference(*actual[effect.buffer], *expected[effect.buffer], effect.dtype, tolerance);
        if (wrong >= 0)
          FAIL(name << " differs at out" << effect.buffer << '[' << wrong << "] of\n" << plan::to_text(twin));
      }
    }
    SUCCEED();
  };
  for (const plan::Program& twin : rewritten(program, bindings.arguments)) {
    check_twin(twin, {twin, tiling, {}, false}, "the interpreter", 0);
    // Compiled code adds in another order.
    const double tolerance = 4 * static_cast<double>(plan::positions_along(twin, twin.reduced));
    for (const cpu::Isa isa : compilable_isas())
      check_twin(twin, {twin, tiling, isa, false}, cpu::name_of(isa), tolerance);
  }
  for (std::size_t i = 0; i < expected.size(); ++i)
    std::memcpy(bindings.outputs[i]->host(), expected[i]->host(), expected[i]->bytes());
}

class TwinDevice final : public plan::Device {
 public:
  plan::Capabilities capabilities() const override { return cpu::device().capabilities(); }
  bool has_native(const plan::NativeRequest&) const override { return false; }
  void run(const std::function<void()>& launches) const override { cpu::device().run(launches); }

  plan::Launch prepare(const plan::Work& work) const override {
    const auto* program = std::get_if<plan::Program>(&work);
    if (program == nullptr) return cpu::device().prepare(work);
    return {[program = *program](const Bindings& bindings) { run_twins(program, bindings); }};
  }
};

}  // namespace

void check_compiled_twins(const Tensors& outputs) {
  const TwinDevice device;
  const plan::Snapshot snapshot(outputs, Backend::cpu);
  snapshot.publish(plan::run_plan(plan::make_plan(snapshot.graph(), device), snapshot.supplies(), device));
}

}  // namespace weft::test
