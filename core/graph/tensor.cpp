#include <weft/tensor.hpp>

#include "core/error.hpp"
#include "core/graph/node.hpp"

namespace weft {

using detail::node_of;

Shape Tensor::shape() const { return node_of("shape", *this).type.shape; }
int Tensor::rank() const { return detail::rank_of(node_of("rank", *this).type.shape); }
std::int64_t Tensor::numel() const { return detail::numel(node_of("numel", *this).type.shape); }
DType Tensor::dtype() const { return node_of("dtype", *this).type.dtype; }
bool Tensor::is_tracked() const { return node_of("is_tracked", *this).is_tracked; }
bool Tensor::is_evaluated() const {
  return node_of("is_evaluated", *this).is_evaluated.load(std::memory_order_acquire);
}

std::int64_t Tensor::size(int axis) const {
  const Shape& sizes = node_of("size", *this).type.shape;
  return sizes[detail::checked_axis("size", axis, detail::rank_of(sizes))];
}

const void* Tensor::elements(DType expected) const {
  const detail::Node& node = node_of("data", *this);
  if (node.type.dtype != expected) {
    throw detail::WrongDType(fmt::format("data: expected a tensor of {}, got one of {}; cast it, or use to_vector",
                                         expected, node.type.dtype));
  }
  if (!is_evaluated()) eval({*this});
  return node.result->host();
}

double Tensor::item() const {
  const detail::TensorType& type = detail::type_of("item", *this);
  if (detail::numel(type.shape) != 1) detail::fail("item", "expected one element, got shape {}", type.shape);
  const void* element = elements(type.dtype);
  return detail::visit_dtype(type.dtype,
                             [&]<class T>(T) { return static_cast<double>(*static_cast<const T*>(element)); });
}

}  // namespace weft
