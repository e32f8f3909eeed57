#include "backends/cpu/jit/jit.hpp"

#include <algorithm>

#include "backends/cpu/jit/emission.hpp"
#include "backends/cpu/jit/executable.hpp"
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
  auto work = static_cast<double>(program.code.size());
  for (const std::int64_t extent : program.extents) work *= static_cast<double>(extent);
  return work >= least_work || mode() == Mode::all ? std::optional(active_isa()) : std::nullopt;
}

std::optional<Routine> compile(const plan::Program& program, const Tiling& tiling, Isa isa) {
  if (detail::logs_code()) detail::log_debug("after rewrites:\n" + plan::to_text(program));
  Routine routine = translate(program, tiling);
  const Segmentation segmentation = find_segments(routine.calls);
  if (segmentation.segments.empty()) return {};
  const std::vector<VectorLoop> loops = lower(routine, segmentation);
  allocate_registers(routine);

  const Layout layout = layout_of(routine);
  std::vector<std::uint8_t> bytes;
  std::vector<std::size_t> starts = {0};
  for (const VectorLoop& loop : loops) {
    if (detail::logs_code())
      detail::log_debug(fmt::format("loop {}, after lowering:\n{}", starts.size(), to_text(loop)));
    if constexpr (has_emitter) emit(loop, layout, isa, bytes);
    starts.push_back(bytes.size());
  }
  routine.code = make_executable(bytes);
  if (!routine.code) return {};
  routine.code_bytes = in_whole_pages(bytes.size());
  const std::string name =
      fmt::format("program {}, {} instructions", fmt::join(program.extents, "x"), program.code.size());
  if (detail::logs_debug()) {
    const bool is_guarded = std::ranges::count(loops, VectorLoop::Choice::by_guard, &VectorLoop::choice) > 0;
    detail::log_debug(fmt::format("compiled {}, for {}{}", name, name_of(isa), is_guarded ? ", with a guard" : ""));
  }
  for (LoopCall& call : routine.calls) {
    if (call.kind != Kind::compiled) continue;
    const std::span code(routine.code.get() + starts[call.immediate], routine.code.get() + starts[call.immediate + 1]);
    call.compiled = reinterpret_cast<CompiledLoop>(const_cast<std::uint8_t*>(code.data()));
    if (mode() == Mode::perf) name_for_perf(code, fmt::format("weft {}, loop {}", name, call.immediate + 1));
  }
  return routine;
}

}  // namespace weft::cpu::jit
