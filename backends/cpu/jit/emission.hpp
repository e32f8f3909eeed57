// From vector code to x86-64, with Xbyak.
#pragma once

#include <optional>

#include "backends/cpu/isa.hpp"
#include "backends/cpu/jit/vector_code.hpp"

namespace weft::cpu::jit {

/// For each place: where its lanes are, in bytes from the table of pointers. Nothing for one that the table points to.
using Layout = std::vector<std::optional<int>>;

constexpr int vector_bytes_of(Isa isa) { return isa == Isa::avx512 ? 64 : 32; }

/// Appends a CompiledLoop for AVX2 or AVX-512. It runs at any address that is a multiple of 64, and its size is one.
void emit(const VectorLoop& loop, const Layout& layout, Isa isa, std::vector<std::uint8_t>& code);

}  // namespace weft::cpu::jit
