// Prints kernel programs in the C that OpenCL and CUDA share.
#pragma once

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

Recipe program_recipe(const plan::Program& program);

/// Adds the steps that sum `from`, of shape [outer, count, inner], over its middle axis.
void add_sum(Recipe& recipe, Slot from, Slot to, DType dtype, std::int64_t outer, std::int64_t count,
             std::int64_t inner);

}  // namespace weft::gpu
