#include "backends/cpu/native/table.hpp"

#include <vector>

#include "backends/cpu/native/sample/kernels.hpp"

namespace weft::cpu {

const NativeKernel* find_native(const plan::NativeRequest& request) {
  static const std::vector<NativeKernel> table = {
      {typeid(detail::SampleDefinition), prepare_sample},
      {typeid(detail::AffineGridDefinition), prepare_affine_grid},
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
