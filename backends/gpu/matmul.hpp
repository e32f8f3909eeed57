#pragma once

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

Recipe matmul_recipe(const plan::MatmulRequest& request);

}  // namespace weft::gpu
