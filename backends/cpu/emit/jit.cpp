#include "backends/cpu/emit/jit.hpp"

#include <algorithm>

#include "backends/cpu/emit/executable.hpp"
#include "backends/plan/ir/print.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "core/setting.hpp"

namespace weft::cpu::jit {
namespace {

#if defined(__x86_64__)
constexpr bool has_emitter = true;
#else
constexpr bool has_emitter = false;
#endif

// In instructions times positions. Below this, a thousand launches would not repay the compiling.
constexpr double least_work = 16'000;

enum class Mode : std::uint8_t { on, off, all, perf };

Mode chosen_mode() {
  const std::string_view name = detail::setting("WEFT_JIT");
  if (name.empty() || name == "on") return Mode::on;
  if (name == "off") return Mode::off;
  if (name == "all") return Mode::all;
  if (name == "perf") return Mode::perf;
  detail::fail("WEFT_JIT", "expected on, off, all or perf, got {}", name);
}

Mode mode() {
  static const Mode chosen = chosen_mode();
  return chosen;
}

// A lone elementary function, or a lone reduction of long rows, is at its best there.
bool is_one_precompiled_loop(const plan::Program& program) {
  constexpr std::int64_t long_row = 128;
  const auto& code = program.code;
  if (code.size() == 3) return code[1].action == plan::Action::map && detail::is_costly(code[1].opcode);
  return code.size() == 2 && code[1].action == plan::Action::reduce && code[1].address.strides.back() == 0 &&
         program.extents.back() >= long_row;
}

}  // namespace

std::optional<Isa> target_for(const plan::Program& program) {
  if (mode() == Mode::off || !has_emitter || active_isa() == Isa::baseline) return {};
  if (is_one_precompiled_loop(program)) return {};
  auto work = static_cast<double>(program.code.size());
  for (const std::int64_t extent : program.extents) work *= static_cast<double>(extent);
  return work >= least_work || mode() == Mode::all ? std::optional(active_isa()) : std::nullopt;
}

std::optional<MachineCode> compile(const plan::Program& program, const Nest& nest, Isa isa) {
  if (detail::logs_code())
    detail::log_debug("after rewrites:\n" + plan::to_text(program) + "as a nest, " + to_text(nest));
  std::vector<std::uint8_t> bytes;
  std::vector<std::size_t> starts = {0};
  bool is_guarded = false;
  int held_bytes = 0;
  for (int first = 0; first < std::ssize(nest.code); first = end_of_stage(nest, first)) {
    if (!nest.code[first].is_compiled()) continue;
    const VectorLoop loop = vectorise(nest, first, vector_bytes_of(isa));
    if (detail::logs_code())
      detail::log_debug(fmt::format("stage {}, in vectors:\n{}", nest.code[first].stage, to_text(loop)));
    for (const auto& [title, part] : loop.parts())
      is_guarded = is_guarded || std::ranges::count(*part, Op::guard, &VectorInstruction::op) > 0;
    held_bytes = std::max(held_bytes, loop.held_bytes);
    if constexpr (has_emitter) emit(loop, isa, bytes);
    starts.push_back(bytes.size());
  }
  if (bytes.empty()) return MachineCode();
  MachineCode code = {make_executable(bytes), in_whole_pages(bytes.size()), {}, held_bytes};
  if (!code.pages) return {};
  const std::string name =
      fmt::format("program {}, {} instructions", fmt::join(program.extents, "x"), program.code.size());
  if (detail::logs_debug())
    detail::log_debug(fmt::format("compiled {}, for {}{}", name, name_of(isa), is_guarded ? ", with a guard" : ""));
  for (std::size_t i = 1; i < starts.size(); ++i) {
    const std::span loop(code.pages.get() + starts[i - 1], code.pages.get() + starts[i]);
    code.loops.push_back(reinterpret_cast<CompiledLoop>(const_cast<std::uint8_t*>(loop.data())));
    if (mode() == Mode::perf) name_for_perf(loop, fmt::format("weft {}, loop {}", name, i));
  }
  return code;
}

}  // namespace weft::cpu::jit
