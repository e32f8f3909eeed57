// Cutting matrix products into tasks.
#pragma once

#include "backends/cpu/products/finish.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

ProductLaunch prepare_matmul(const plan::MatmulRequest& request);

}  // namespace weft::cpu
