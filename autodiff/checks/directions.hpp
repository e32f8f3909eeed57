// gradcheck for large inputs. f(x + t0 v0 + t1 v1 + ...) is a function of a few numbers t, which is checked as any
// other is. Where it fails, halving a direction finds an element whose gradient is wrong.
#pragma once

#include "autodiff/checks/differences.hpp"

namespace weft::detail {

GradcheckReport check_along_directions(const Function& f, const Tensors& inputs, const GradcheckOptions& options);
/// The plain check, in judging.cpp.
GradcheckReport check_each_element(const Function& f, const Tensors& inputs, const GradcheckOptions& options,
                                   Moves moves = Moves::elements);

}  // namespace weft::detail
