#include "backends/cpu/simd/isa.hpp"

#include <vector>

#include "core/error.hpp"
#include "core/setting.hpp"

namespace weft::cpu {
namespace {

/// Those that this CPU runs, widest last.
std::vector<Isa> runnable_isas() {
  std::vector<Isa> isas = {Isa::baseline};
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("x86-64-v4")) isas.push_back(Isa::avx512);
#endif
  return isas;
}

Isa chosen_isa() {
  const std::vector<Isa> isas = runnable_isas();
  const std::string_view name = detail::setting("WEFT_ISA");
  if (name.empty()) return isas.back();
  std::vector<std::string_view> names;
  for (const Isa isa : isas) {
    if (name == names.emplace_back(name_of(isa))) return isa;
  }
  detail::fail("WEFT_ISA", "expected one that this CPU runs ({}), got {}", fmt::to_string(fmt::join(names, ", ")),
               name);
}

}  // namespace

Isa active_isa() {
  static const Isa isa = chosen_isa();
  return isa;
}

bool multiplies_bf16() {
#if defined(__x86_64__)
  return active_isa() == Isa::avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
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
