// A traced function, which can be made again on other tensors: a scan's turn, a checkpoint's replay, or the composition
// of a CustomOp.
#pragma once

#include <functional>

#include "core/graph/node.hpp"

namespace weft::detail {

/// It holds no tensor.
struct Body {
  struct Value {
    Primitive op;
    TensorType type;
    Origin origin;
    bool is_tracked;
    std::vector<int> inputs = {};
  };
  /// The parameters come first, and inputs before their readers.
  std::vector<Value> values;
  int parameters = 0;
  std::vector<int> results;

  int size() const { return static_cast<int>(values.size()); }
  /// A tensor for each value, given one for each parameter.
  Tensors values_for(Tensors arguments, bool is_on_tape = true) const;
};

struct Closure {
  Body body;
  /// What the function read besides its arguments. These are the body's last parameters.
  Tensors captured;

  Tensors operator()(Tensors arguments) const;
};

/// The function from `arguments` to `results`, as far as it is made of nodes that are inside. `is_inside` is called
/// under graph_mutex().
Closure capture(const Tensors& arguments, const Tensors& results, const std::function<bool(const Node&)>& is_inside);

}  // namespace weft::detail
