#include "backends/cpu/native/table.hpp"

#include <vector>

#include "backends/cpu/native/kernels.hpp"
#include "ops/sampling/antialias.hpp"
#include "ops/sampling/samplers.hpp"
#include "ops/sequences/definitions.hpp"
#include "ops/windows/definitions.hpp"
#include "ops/windows/separable.hpp"

namespace weft::cpu {

const NativeKernel* find_native(const plan::NativeRequest& request) {
  static const std::vector<NativeKernel> table = {
      {typeid(detail::SampleDefinition), prepare_sample},
      {typeid(detail::SplatDefinition), prepare_splat},
      {typeid(detail::AffineGridDefinition), prepare_affine_grid},
      {typeid(detail::Antialias), prepare_antialias, accepts_antialias},
      {typeid(detail::Separable), prepare_separable},
      {typeid(detail::ExtractPatches), prepare_extract_patches},
      {typeid(detail::Fold), prepare_fold},
      {typeid(detail::Convolution), prepare_conv},
      {typeid(detail::MaxPool), prepare_max_pool, accepts_max_pool},
      {typeid(detail::TransposedConvolution), prepare_conv_transpose},
      {typeid(detail::Cumulative), prepare_cumulative},
      {typeid(detail::Ordering), prepare_ordering},
  };
  const detail::Definition& definition = *request.definition;
  for (const NativeKernel& kernel : table) {
    if (kernel.definition == typeid(definition) && (kernel.accepts == nullptr || kernel.accepts(request))) {
      return &kernel;
    }
  }
  return nullptr;
}

}  // namespace weft::cpu
