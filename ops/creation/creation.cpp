#include <weft/creation.hpp>

#include <cstring>

#include <weft/arrange.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

TensorType type_of_values(std::string_view op, std::size_t count, const Shape& shape, DType dtype) {
  const TensorType type = checked_type(op, shape, dtype);
  if (count != static_cast<std::size_t>(numel(shape))) {
    fail(op, "expected {} values for shape {}, got {}", numel(shape), shape, count);
  }
  return type;
}

template <class ValueAt>
Tensor tabulate(const TensorType& type, const ValueAt& value_at) {
  auto buffer = std::make_shared<Buffer>(bytes_of(type));
  visit_dtype(type.dtype, [&]<class T>(T) {
    T* elements = buffer->as<T>();
    for (std::int64_t i = 0, count = numel(type.shape); i < count; ++i) elements[i] = convert<T>(value_at(i));
  });
  return make_input(type, std::move(buffer));
}

}  // namespace

Tensor detail::copy_elements(const void* values, std::size_t count, DType dtype, const Shape& shape) {
  const TensorType type = type_of_values("from_data", count, shape, dtype);
  auto buffer = std::make_shared<Buffer>(bytes_of(type));
  if (count > 0) std::memcpy(buffer->host(), values, static_cast<std::size_t>(buffer->bytes()));
  return make_input(type, std::move(buffer));
}

Tensor detail::borrow_elements(const void* values, std::size_t count, DType dtype, const Shape& shape,
                               std::shared_ptr<const void> owner) {
  const TensorType type = type_of_values("borrow", count, shape, dtype);
  return make_input(type, std::make_shared<Buffer>(values, bytes_of(type), std::move(owner)));
}

Tensor detail::from_numbers(std::span<const PlainNumber> values, const Shape& shape, DType dtype) {
  const OpScope scope("tensor");
  const TensorType type = type_of_values("tensor", values.size(), shape, dtype);
  if (dtype == DType::i64) return tabulate(type, [&](std::int64_t i) { return exact_word(values[i], dtype); });
  return tabulate(type, [&](std::int64_t i) { return values[i].rounded; });
}

Tensor tensor(std::initializer_list<PlainNumber> values, const Shape& shape, DType dtype) {
  return from_numbers(values, shape, dtype);
}

Tensor zeros(const Shape& shape, DType dtype) {
  const OpScope scope("zeros");
  return constant(0, dtype, checked_type("zeros", shape, dtype).shape);
}
Tensor ones(const Shape& shape, DType dtype) {
  const OpScope scope("ones");
  return constant(1, dtype, checked_type("ones", shape, dtype).shape);
}

Tensor full(const Shape& shape, PlainNumber value, DType dtype) {
  const OpScope scope("full");
  const TensorType type = checked_type("full", shape, dtype);
  return scalar(exact_word(value, dtype), type);
}

Tensor zeros_like(const Tensor& x) {
  const OpScope scope("zeros_like");
  const auto& [shape, dtype] = type_of("zeros_like", x);
  return constant(0, dtype, shape);
}

Tensor ones_like(const Tensor& x) {
  const OpScope scope("ones_like");
  const auto& [shape, dtype] = type_of("ones_like", x);
  return constant(1, dtype, shape);
}

Tensor full_like(const Tensor& x, PlainNumber value) {
  const OpScope scope("full_like");
  const auto& [shape, dtype] = type_of("full_like", x);
  return full(shape, value, dtype);
}

Tensor arange(std::int64_t count, DType dtype) {
  const OpScope scope("arange");
  const TensorType type = checked_type("arange", count, dtype);
  if (dtype == DType::boolean) fail("arange", "expected a numeric dtype, got boolean");
  return make_node(prim::Iota{}, type);
}

Tensor detail::counted_by_steps(PlainNumber start, PlainNumber stop, PlainNumber step, bool are_whole, DType dtype) {
  const OpScope scope("arange");
  check_option("arange", dtype);
  if (dtype == DType::boolean) fail("arange", "expected a numeric dtype, got boolean");
  const double steps = std::ceil((stop.rounded - start.rounded + (stop.error - start.error)) / step.rounded);
  if (!std::isfinite(steps) || !std::isfinite(step.rounded) || steps > 0x1p52)
    fail("arange", "expected a finite count of steps, got {} to {} by {}", start.rounded, stop.rounded, step.rounded);
  const auto count = static_cast<std::int64_t>(std::max(steps, 0.0));
  if (are_whole) return cast(full({}, start, DType::i64) + arange(count) * full({}, step, DType::i64), dtype);
  // On the host, in f64, which not every device has.
  const BufferPtr values = make_buffer(bytes_of(checked_type("arange", count, dtype)));
  visit_dtype(dtype, [&]<class T>(T) {
    for (std::int64_t i = 0; i < count; ++i)
      values->as<T>()[i] = convert<T>(start.rounded + static_cast<double>(i) * step.rounded);
  });
  return make_input({count, dtype}, values);
}

Tensor eye(std::int64_t rows, std::int64_t columns, DType dtype) {
  const OpScope scope("eye");
  checked_type("eye", {rows, columns}, dtype);
  return cast(equal(unsqueeze(arange(rows), 1), arange(columns)), dtype);
}

Tensor linspace(double first, double last, std::int64_t count, DType dtype) {
  const OpScope scope("linspace");
  const TensorType type = checked_type("linspace", count, dtype);
  const double step = count > 1 ? (last - first) / static_cast<double>(count - 1) : 0;
  // Stepping from the nearer end makes both ends exact.
  return tabulate(type, [&](std::int64_t i) {
    return 2 * i < count ? first + step * static_cast<double>(i) : last - step * static_cast<double>(count - 1 - i);
  });
}

Tensors meshgrid(const Tensors& vectors) {
  constexpr auto op = "meshgrid";
  const OpScope scope(op);
  check_range(op, "a number of vectors", static_cast<double>(vectors.size()), 1, max_rank);
  Shape shape;
  for (const Tensor& vector : vectors) {
    if (type_of(op, vector).shape.size() > 1) fail(op, "expected vectors, got shape {}", vector.shape());
    shape = appended(shape, vector.numel());
  }
  check_shape(op, shape);
  Tensors grids;
  for (int axis = 0; axis < rank_of(shape); ++axis)
    grids.push_back(expand(reshaped(vectors[axis], with_size(filled(rank_of(shape), 1), axis, shape[axis])), shape));
  return grids;
}

}  // namespace weft
