// From vector code to x86-64, with Xbyak.
#pragma once

#include "backends/cpu/emit/vector_code.hpp"
#include "backends/cpu/simd/isa.hpp"

namespace weft::cpu::jit {

constexpr int vector_bytes_of(Isa isa) { return isa == Isa::avx512 ? 64 : 32; }

/// Appends a CompiledLoop for AVX2 or AVX-512. It runs at any address that is a multiple of 64, and its size is one.
void emit(const VectorLoop& loop, Isa isa, std::vector<std::uint8_t>& code);

}  // namespace weft::cpu::jit
