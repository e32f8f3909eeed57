// Cutting matrix products into tasks.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::cpu {

plan::Launch prepare_matmul(const plan::MatmulRequest& request);

}  // namespace weft::cpu
