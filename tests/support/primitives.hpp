// One small function for each primitive, for the tests of backends and of gradients.
#pragma once

#include <string>
#include <vector>

#include <weft/weft.hpp>

namespace weft::test {

struct PrimitiveCase {
  std::string name;
  /// Of two tensors of one shape and dtype, with at least two axes and no empty one.
  Tensor (*apply)(const Tensor& a, const Tensor& b);
  bool takes_booleans = true;
};
const std::vector<PrimitiveCase>& primitive_cases();

}  // namespace weft::test
