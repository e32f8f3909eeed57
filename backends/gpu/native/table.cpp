#include "backends/gpu/native/table.hpp"

#include <typeinfo>

#include "ops/sampling/samplers.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::gpu {

NativeKernel find_native(const plan::NativeRequest& request) {
  const struct {
    const std::type_info& definition;
    NativeKernel kernel;
    bool (*accepts)(const plan::NativeRequest&) = nullptr;
  } table[] = {
      {typeid(detail::SampleDefinition), sample_recipe},
      {typeid(detail::SplatDefinition), splat_recipe},
      {typeid(detail::AffineGridDefinition), affine_grid_recipe},
      {typeid(detail::Separable), separable_recipe},
      {typeid(detail::ExtractPatches), extract_patches_recipe},
      {typeid(detail::Fold), fold_recipe},
      {typeid(detail::Convolution), conv_recipe},
      {typeid(detail::TransposedConvolution), conv_transpose_recipe},
      {typeid(detail::MaxPool), max_pool_recipe, accepts_max_pool},
  };
  const detail::Definition& definition = *request.definition;
  for (const auto& row : table) {
    if (row.definition == typeid(definition) && (row.accepts == nullptr || row.accepts(request))) return row.kernel;
  }
  return nullptr;
}

}  // namespace weft::gpu
