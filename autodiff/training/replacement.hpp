// An optimiser that was made before its model replaced a member would leave the new one untrained.
#pragma once

#include "autodiff/training/parameter.hpp"

namespace weft::detail {

/// A module lists `successors` where it listed `replaced`.
void record_replacement(const Parameters& replaced, const Parameters& successors);

/// Throws if one was replaced after `made_at`, by parameters that the list lacks and that are not frozen. One that
/// still has a gradient is only refused if that, or one of `outputs`, is computed from such a successor.
void check_not_replaced(std::string_view op, const Parameters& parameters, std::uint64_t made_at,
                        const Tensors& gradients = {}, const Tensors& outputs = {});

}  // namespace weft::detail
