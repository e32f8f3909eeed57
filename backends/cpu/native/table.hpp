// The cpu backend's native kernels, by definition.
#pragma once

#include <typeinfo>

#include "backends/plan/device.hpp"

namespace weft::cpu {

struct NativeKernel {
  const std::type_info& definition;
  /// Serves the op and its first derivatives. Runs once for a plan, so tables belong here, in the closure.
  plan::Launch (*prepare)(const plan::NativeRequest&);
  /// For a kernel that leaves some calls to the decomposition.
  bool (*accepts)(const plan::NativeRequest&) = nullptr;
};

/// nullptr if there is none.
const NativeKernel* find_native(const plan::NativeRequest& request);

}  // namespace weft::cpu
