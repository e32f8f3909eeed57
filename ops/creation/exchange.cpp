// The parts of <weft/dlpack.hpp> that need none of DLPack's types.
#include <cstring>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

bool is_row_major(const Shape& shape, const std::int64_t* strides) {
  const Shape dense = strides_of(shape);
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (shape[axis] > 1 && strides[axis] != dense[axis]) return false;
  }
  return true;
}

/// Returns the end of what it wrote. `from` need not be aligned.
template <class T>
T* copy_strided(T* to, const char* from, std::span<const std::int64_t> sizes, const std::int64_t* strides) {
  if (sizes.empty()) return static_cast<T*>(std::memcpy(to, from, sizeof(T))) + 1;
  const std::int64_t step = sizes[0] > 1 ? strides[0] * std::int64_t{sizeof(T)} : 0;
  for (std::int64_t i = 0; i < sizes[0]; ++i) {
    if (sizes.size() == 1) {
      std::memcpy(to++, from + i * step, sizeof(T));
    } else {
      to = copy_strided(to, from + i * step, sizes.subspan(1), strides + 1);
    }
  }
  return to;
}

}  // namespace

HostElements host_elements(const char* op, const Tensor& tensor) {
  const Node& node = node_of(op, tensor);
  eval({tensor});
  // The buffer alone, since the tensor may hold a tape.
  BufferPtr buffer = node.result;
  if (buffer->is_state) buffer = copy_of(*buffer);
  buffer->is_lent = true;
  HostElements elements = {buffer, tensor.numel() > 0 ? buffer->host() : nullptr, {}, {}};
  const Shape strides = strides_of(node.type.shape);
  std::ranges::copy(node.type.shape, elements.sizes);
  std::ranges::copy(strides, elements.strides);
  return elements;
}

Tensor take_strided(const char* op, const void* first, DType dtype, int rank, const std::int64_t* sizes,
                    const std::int64_t* strides, std::shared_ptr<const void> owner) {
  if (rank < 0 || rank > max_rank) fail(op, "expected 0 to {} axes, got {}", max_rank, rank);
  if (rank > 0 && sizes == nullptr) fail(op, "expected the sizes of {} axes, got a null pointer", rank);
  const TensorType type = checked_type(op, std::vector(sizes, sizes + rank), dtype);
  if (numel(type.shape) == 0) return make_input(type, std::make_shared<Buffer>(0));
  if (first == nullptr) fail(op, "expected the elements of a tensor {}, got a null pointer", type.shape);
  if (dtype == DType::boolean) {
    // Other libraries take any byte but 0 for true. Here it must be 1.
    const Tensor bytes = take_strided(op, first, DType::u8, rank, sizes, strides, std::move(owner));
    if (std::ranges::max(bytes.data<std::uint8_t>()) > 1) return as_dtype(bytes, dtype);
    return make_input(type, node_of(bytes).result);
  }
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(first) % size_of(dtype) == 0;
  if (is_aligned && (strides == nullptr || is_row_major(type.shape, strides)))
    return make_input(type, std::make_shared<Buffer>(first, bytes_of(type), std::move(owner)));

  const Shape dense = strides_of(type.shape);
  auto buffer = std::make_shared<Buffer>(bytes_of(type));
  visit_dtype(dtype, [&]<class T>(T) {
    copy_strided(buffer->as<T>(), static_cast<const char*>(first), type.shape,
                 strides != nullptr ? strides : dense.begin());
  });
  return make_input(type, std::move(buffer));
}

}  // namespace weft::detail
