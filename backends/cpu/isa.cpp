#include "backends/cpu/isa.hpp"

#include <cstdlib>

#include "core/error.hpp"

namespace weft::cpu {
namespace {

Isa widest_isa() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::baseline;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512cd");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
#else
  return Isa::baseline;
#endif
}

Isa chosen_isa() {
  const Isa widest = widest_isa();
  const char* setting = std::getenv("WEFT_ISA");
  if (setting == nullptr || *setting == '\0') return widest;
  std::string runnable;
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (isa > widest) break;
    if (std::string_view(setting) == name_of(isa)) return isa;
    runnable += detail::join_text(runnable.empty() ? "" : ", ", name_of(isa));
  }
  detail::fail("WEFT_ISA", "expected one that this CPU runs (", runnable, "), got ", setting);
}

}  // namespace

Isa active_isa() {
  static const Isa isa = chosen_isa();
  return isa;
}

const char* name_of(Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::baseline) return "sse2";
#else
  if (isa == Isa::baseline) return "neon";
#endif
  return isa == Isa::avx2 ? "avx2" : "avx512";
}

}  // namespace weft::cpu
