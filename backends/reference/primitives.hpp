// The reference backend: one primitive at a time with xtensor, written to be obviously right.
#pragma once

#include "backends/plan/passes.hpp"

namespace weft::reference {

plan::Launch prepare(const plan::SinglePrimitive& primitive);

}  // namespace weft::reference
