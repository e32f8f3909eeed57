// Watching what a user's kernel does to memory.
//
// Each input and output lies between two margins, and the kernel runs three times: with all bits set in the margins and
// the outputs, which as floats is NaN; with the outputs' cleared; and with the inputs' cleared. An element that keeps
// both fillings was not written, and a result that changes with a filling has read it.
#pragma once

#include <weft/check_op.hpp>

#include "autodiff/custom/launch.hpp"

namespace weft::detail {

struct KernelFault : Error {
  KernelFault(OpFault kind, const std::string& message) : Error(message), kind(kind) {}
  OpFault kind;
};

/// A Scrutiny::guard. Throws a KernelFault.
void run_guarded(const KernelLaunch& launch);

}  // namespace weft::detail
