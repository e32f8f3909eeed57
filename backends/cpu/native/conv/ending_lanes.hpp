// An Ending for one vector of filters. Only for *.isa.cpp files.
#pragma once

#include "backends/cpu/native/conv/ending.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {

class EndingLanes {
 public:
  using Floats = xsimd::batch<float>;

  /// The ending must have terms.
  [[gnu::always_inline]] EndingLanes(const Ending& ending, std::int64_t filter, FirstLanes<float> part)
      : part_(part),
        residual_(ending.residual),
        centre_(part.load(ending.terms + filter)),
        scale_(part.load(ending.terms + ending.filters + filter)),
        shift_(part.load(ending.terms + 2 * ending.filters + filter)),
        low_(part.load(ending.terms + 3 * ending.filters + filter)),
        high_(part.load(ending.terms + 4 * ending.filters + filter)) {}

  [[gnu::always_inline]] Floats operator()(Floats sum, std::int64_t element) const {
    Floats x = multiply_add(sum - centre_, scale_, shift_);
    if (residual_ != nullptr) x += part_.load(residual_ + element);
    // In this order of the operands, a NaN stays.
#if defined(__AVX512F__)
    return _mm512_min_ps(high_, _mm512_max_ps(low_, x));
#elif defined(__AVX2__)
    return _mm256_min_ps(high_, _mm256_max_ps(low_, x));
#else
    x = xsimd::select(x < low_, low_, x);
    return xsimd::select(x > high_, high_, x);
#endif
  }

 private:
  FirstLanes<float> part_;
  const float* residual_;
  Floats centre_, scale_, shift_, low_, high_;
};

}  // namespace weft::cpu::WEFT_ISA
