// Running every kernel program twice: interpreted, and compiled.
#pragma once

#include <weft/weft.hpp>

namespace weft::test {

/// Evaluates `outputs`. Each program runs in the interpreter as the planner wrote it. It then runs rewritten, with and
/// without its arguments as constants, and compiled for each instruction set that this CPU has; those must all give the
/// same bits, but for a NaN's and a sum's rounding. Every buffer lies against a page that cannot be touched, first
/// after it and then before, since sanitizers do not see generated code.
void check_compiled_twins(const Tensors& outputs);

}  // namespace weft::test
