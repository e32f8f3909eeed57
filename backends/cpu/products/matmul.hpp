// Cutting matrix products into tasks.
#pragma once

#include "backends/cpu/products/finish.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

ProductLaunch prepare_matmul(const plan::MatmulRequest& request);

/// For Capabilities.
std::int64_t panel_bytes();
/// Where one matrix of a batch starts.
std::int64_t batch_offset(std::int64_t matrix, const Shape& batch, const Shape& strides);

}  // namespace weft::cpu
