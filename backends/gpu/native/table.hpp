// The GPU backends' native kernels, by definition.
#pragma once

#include "backends/gpu/recipe.hpp"

namespace weft::gpu {

/// Serves an op and its first derivatives, for every option and dtype.
using NativeKernel = Recipe (*)(const plan::NativeRequest&, const plan::Capabilities&);

/// nullptr if there is none.
NativeKernel find_native(const plan::NativeRequest& request);

Recipe sample_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe splat_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe affine_grid_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe separable_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe extract_patches_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe fold_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe conv_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
Recipe conv_transpose_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);
bool accepts_max_pool(const plan::NativeRequest& request);
Recipe max_pool_recipe(const plan::NativeRequest& request, const plan::Capabilities& capabilities);

}  // namespace weft::gpu
