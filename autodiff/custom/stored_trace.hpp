// A trace that can be made again on other inputs. It holds what the composition captured, but not what it was given.
#pragma once

#include "core/graph/node.hpp"

namespace weft::detail {

class StoredTrace {
 public:
  /// The traces were made from `arguments`, by nodes from number `first_node` on.
  StoredTrace(const Tensors& arguments, const Tensors& traces, std::uint64_t first_node);
  Tensors operator()(Tensors arguments) const;

 private:
  struct Entry {
    Primitive op;
    TensorType type;
    bool is_tracked;
    std::vector<int> inputs;
    Tensor captured = {};  ///< If it holds a value, the entry is that.
  };
  /// Values are numbered through the arguments, and then the entries.
  std::vector<Entry> entries_;
  std::vector<int> results_;
};

}  // namespace weft::detail
