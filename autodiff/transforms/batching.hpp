// vmap's machinery. A function is traced on stand-ins for one example, and each node that depends on them is then made
// again with the batch as a new axis 0. For [B, 3] mapped and w of [3]: sum(x * w) -> sum(x * broadcast(w), axis 1).
#pragma once

#include <functional>
#include <vector>

#include "core/graph/scan.hpp"

namespace weft::detail {

/// What a value of the trace is for the whole batch.
struct Batched {
  Tensor tensor;
  bool has_batch_axis;  ///< If not, it is the same for every example.

  Shape example_shape() const { return part(tensor.shape(), has_batch_axis ? 1 : 0); }
  /// With the batch axis, by a broadcast if need be.
  Tensor spread(std::int64_t size) const;
};
using BatchedInputs = std::vector<Batched>;

/// f's results for `size` examples, each with the batch axis. One that holds nothing stays so.
Tensors map_over_batch(std::int64_t size, const BatchedInputs& inputs, const std::function<Tensors(const Tensors&)>& f);

/// The node for the whole batch, with the batch axis. At least one input has that axis, or the node is random.
Tensor batch_node(const Node& node, const BatchedInputs& inputs, std::int64_t size);
/// The same for a Call, whose result for one example has that type.
Tensor batch_call(const prim::Call& call, const TensorType& type, const BatchedInputs& inputs, std::int64_t size);
/// The same for those results of a scan.
Tensors batch_scan(const Scan& scan, const BatchedInputs& inputs, std::int64_t size, const std::vector<int>& wanted);

}  // namespace weft::detail
