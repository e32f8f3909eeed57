#include "backends/cpu/simd/rotation.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

template <class T>
void rotate(T* __restrict x, T* __restrict y, std::int64_t count, T c, T s) {
  for (std::int64_t i = 0; i < count; ++i) {
    const T old = x[i];
    x[i] = c * old + s * y[i];
    y[i] = c * y[i] - s * old;
  }
}

}  // namespace

const RotationLoops rotation_loops = {rotate<float>, rotate<double>};

}  // namespace weft::cpu::WEFT_ISA
