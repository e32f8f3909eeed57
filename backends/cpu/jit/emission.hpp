// From vector code to x86-64, with Xbyak.
#pragma once

#include <optional>

#include "backends/cpu/jit/lowering.hpp"

namespace weft::cpu::jit {

/// For each of the routine's registers: where its lanes are, in bytes from the table of registers. Nothing for one
/// that the table may point elsewhere.
using Layout = std::vector<std::optional<int>>;

/// Appends a CompiledLoop for AVX2 or AVX-512. It runs at any address that is a multiple of 64, and its size is one.
void emit(const VectorLoop& loop, const Layout& layout, Isa isa, std::vector<std::uint8_t>& code);

}  // namespace weft::cpu::jit
