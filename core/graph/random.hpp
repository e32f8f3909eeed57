// Counter-based random numbers: an element depends on the key and its index alone, so any backend, in any
// order, draws the same values.
#pragma once

#include <cstdint>
#include <limits>

namespace weft::detail {

/// Output number `index` of SplitMix64 seeded with `key`. Always inlined, because per-ISA files call it.
[[gnu::always_inline]] constexpr std::uint64_t random_bits(std::uint64_t key, std::uint64_t index) {
  std::uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

/// Uniform on [0, 1), from as many of the top bits as T holds exactly.
template <class T>
[[gnu::always_inline]] constexpr T random_uniform(std::uint64_t key, std::uint64_t index) {
  constexpr int digits = std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<std::int64_t>(random_bits(key, index) >> (64 - digits))) /
         static_cast<T>(std::uint64_t{1} << digits);
}

}  // namespace weft::detail
