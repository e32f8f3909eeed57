// Prints kernel programs in the C that OpenCL and CUDA share.
#pragma once

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

Recipe program_recipe(const plan::Program& program);

/// Adds the calls that sum `from`, of shape [outer, count, inner], over its middle axis.
void add_sum(Recipe& recipe, Slot from, Slot to, DType dtype, std::int64_t outer, std::int64_t count,
             std::int64_t inner);

/// Appends a kernel that converts `count` elements.
void add_cast(Recipe& recipe, Slot from, DType from_dtype, Slot to, DType to_dtype, std::int64_t count);

}  // namespace weft::gpu
