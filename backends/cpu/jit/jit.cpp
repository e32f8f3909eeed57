#include "backends/cpu/jit/jit.hpp"

#include <algorithm>

#include "backends/cpu/jit/executable.hpp"
#include "backends/cpu/jit/lowering.hpp"
#include "backends/plan/ir/print.hpp"
#include "core/error.hpp"
#include "core/log.hpp"
#include "core/setting.hpp"

namespace weft::cpu::jit {
namespace {

using Kind = LoopCall::Kind;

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

// A lone elementary function, or a lone reduction of long rows, is at its best there. A mean of f64 would take two
// sums.
bool is_one_precompiled_loop(const plan::Program& program) {
  constexpr std::int64_t long_row = 128;
  const std::vector<plan::Instruction>& code = program.code;
  if (code.size() == 3) return code[1].action == plan::Action::map && detail::is_costly(code[1].opcode);
  return code.size() == 2 && code[1].action == plan::Action::reduce && code[1].address.strides.back() == 0 &&
         program.extents.back() >= long_row && !(is_mean(code[1]) && code[1].dtype == DType::f64);
}

Layout layout_of(const Routine& routine) {
  Layout layout(routine.registers);
  for (const LoopCall& call : routine.calls) {
    const bool may_point_elsewhere =
        call.kind == Kind::table || call.kind == Kind::address || call.destination >= 0 || call.in_place_size > 0;
    if (!may_point_elsewhere) layout[call.result] = call.storage - routine.scratch_bytes;
  }
  return layout;
}

}  // namespace

std::optional<Isa> target_for(const plan::Program& program) {
  if (mode() == Mode::off || !has_emitter || active_isa() == Isa::baseline || has_byte_lanes(program)) return {};
  if (is_one_precompiled_loop(program)) return {};
  auto work = static_cast<double>(program.code.size());
  for (const std::int64_t extent : program.extents) work *= static_cast<double>(extent);
  return work >= least_work || mode() == Mode::all ? std::optional(active_isa()) : std::nullopt;
}

std::optional<MachineCode> machine_code(const plan::Program& program, std::span<const VectorLoop> loops,
                                        const Layout& layout, Isa isa) {
  if (detail::logs_code()) detail::log_debug("after rewrites:\n" + plan::to_text(program));
  std::vector<std::uint8_t> bytes;
  std::vector<std::size_t> starts = {0};
  for (const VectorLoop& loop : loops) {
    if (detail::logs_code())
      detail::log_debug(fmt::format("loop {}, after lowering:\n{}", starts.size(), to_text(loop)));
    if constexpr (has_emitter) emit(loop, layout, isa, bytes);
    starts.push_back(bytes.size());
  }
  MachineCode code = {make_executable(bytes), in_whole_pages(bytes.size())};
  if (!code.pages) return {};
  const std::string name =
      fmt::format("program {}, {} instructions", fmt::join(program.extents, "x"), program.code.size());
  if (detail::logs_debug()) {
    const bool is_guarded = std::ranges::count(loops, VectorLoop::Choice::by_guard, &VectorLoop::choice) > 0;
    detail::log_debug(fmt::format("compiled {}, for {}{}", name, name_of(isa), is_guarded ? ", with a guard" : ""));
  }
  for (std::size_t i = 0; i < loops.size(); ++i) {
    const std::span loop(code.pages.get() + starts[i], code.pages.get() + starts[i + 1]);
    code.loops.push_back(reinterpret_cast<CompiledLoop>(const_cast<std::uint8_t*>(loop.data())));
    if (mode() == Mode::perf) name_for_perf(loop, fmt::format("weft {}, loop {}", name, i + 1));
  }
  return code;
}

std::optional<Routine> compile(const plan::Program& program, const Tiling& tiling, Isa isa) {
  Routine routine = translate(program, tiling);
  const Segmentation segmentation = find_segments(routine.calls, tiling.lane_bytes);
  if (segmentation.segments.empty()) return {};
  const std::vector<VectorLoop> loops = lower(routine, segmentation);
  allocate_registers(routine);
  const std::optional<MachineCode> code = machine_code(program, loops, layout_of(routine), isa);
  if (!code) return {};
  routine.code = code->pages;
  routine.code_bytes = code->bytes;
  for (LoopCall& call : routine.calls) {
    if (call.kind == Kind::compiled) call.compiled = code->loops[call.immediate];
  }
  return routine;
}

}  // namespace weft::cpu::jit
