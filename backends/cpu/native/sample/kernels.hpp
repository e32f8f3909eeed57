// The native kernels of the three samplers and affine_grid.
#pragma once

#include "backends/plan/device.hpp"
#include "ops/sampling/samplers.hpp"

namespace weft::cpu {

plan::Launch prepare_sample(const plan::NativeRequest& request);
plan::Launch prepare_affine_grid(const plan::NativeRequest& request);

}  // namespace weft::cpu
