// The cpu backend, as the planner sees it.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::cpu {

const plan::Device& device();

}  // namespace weft::cpu
