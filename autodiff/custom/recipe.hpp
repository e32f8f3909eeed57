// A trace that can be made again on other inputs. It holds what the composition captured, but not what it was given.
#pragma once

#include "core/graph/node.hpp"

namespace weft::detail {

class Recipe {
 public:
  /// The traces were made from `arguments`, by nodes from number `first_node` on.
  Recipe(const Tensors& arguments, const Tensors& traces, std::uint64_t first_node);
  Tensors operator()(Tensors arguments) const;

 private:
  struct Step {
    Primitive op;
    TensorType type;
    bool is_tracked;
    std::vector<int> inputs;
    Tensor captured = {};  ///< If it holds a value, the step is that.
  };
  /// Values are numbered through the arguments, and then the steps.
  std::vector<Step> steps_;
  std::vector<int> results_;
};

}  // namespace weft::detail
