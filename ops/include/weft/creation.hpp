/// @file
/// Making tensors: from data, from constants, and at random.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>

#include <weft/tensor.hpp>

namespace weft {

namespace detail {
Tensor copy_elements(const void* values, std::size_t count, DType dtype, const Shape& shape);
Tensor borrow_elements(const void* values, std::size_t count, DType dtype, const Shape& shape,
                       std::shared_ptr<const void> owner);
/// As borrow_elements if they are dense and aligned, and else a copy. `strides` are in elements, or null if dense.
Tensor take_strided(const char* op, const void* first, DType dtype, int rank, const std::int64_t* sizes,
                    const std::int64_t* strides, std::shared_ptr<const void> owner);
Tensor from_numbers(std::span<const PlainNumber> values, const Shape& shape, DType dtype);
Tensor counted_by_steps(PlainNumber start, PlainNumber stop, PlainNumber step, bool are_whole, DType dtype);
template <class... Numbers>
inline constexpr DType counting_dtype = (... && std::integral<Numbers>) ? DType::i64 : DType::f32;
template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;
struct HostElements {
  std::shared_ptr<const void> owner;
  const void* data;
  std::int64_t sizes[8], strides[8];
};
HostElements host_elements(const char* op, const Tensor& tensor);
}  // namespace detail

/// Copies a vector, array or span. The dtype follows the element type.
template <class Contiguous>
  requires requires(const Contiguous& values) { std::span(values); }
Tensor from_data(const Contiguous& values, const Shape& shape) {
  const std::span view(values);
  using Element = typename decltype(view)::value_type;
  return detail::copy_elements(view.data(), view.size(), detail::dtype_of<Element>(), shape);
}

/// No copy: the values must not change while a tensor that depends on them lives. `owner` is kept that long.
template <class T, std::size_t N>
Tensor borrow(std::span<T, N> values, const Shape& shape, std::shared_ptr<const void> owner) {
  return detail::borrow_elements(values.data(), values.size(), detail::dtype_of<std::remove_cv_t<T>>(), shape,
                                 std::move(owner));
}

/// From values written out in row-major order.
Tensor tensor(std::initializer_list<PlainNumber> values, const Shape& shape, DType dtype = DType::f32);
/// The same, for a list of doubles that is held in a variable.
template <std::same_as<double> T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape, DType dtype = DType::f32) {
  return detail::from_numbers(std::vector<PlainNumber>(values.begin(), values.end()), shape, dtype);
}
/// All zeros.
Tensor zeros(const Shape& shape, DType dtype = DType::f32);
/// All ones.
Tensor ones(const Shape& shape, DType dtype = DType::f32);
/// One value everywhere.
Tensor full(const Shape& shape, PlainNumber value, DType dtype = DType::f32);
/// Zeros of x's shape and dtype.
Tensor zeros_like(const Tensor& x);
/// Ones of x's shape and dtype.
Tensor ones_like(const Tensor& x);
/// One value everywhere, in x's shape and dtype.
Tensor full_like(const Tensor& x, PlainNumber value);
/// Ones on the diagonal, zeros elsewhere.
Tensor eye(std::int64_t rows, std::int64_t columns, DType dtype = DType::f32);
/// The square one.
inline Tensor eye(std::int64_t size, DType dtype = DType::f32) { return eye(size, size, dtype); }
/// 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, DType dtype = DType::i64);
/// start, start + step, ..., up to but without stop. Integers give i64, and other numbers f32.
template <detail::Arithmetic Start, detail::Arithmetic Stop, detail::Arithmetic Step = int>
Tensor arange(Start start, Stop stop, Step step = 1, DType dtype = detail::counting_dtype<Start, Stop, Step>) {
  return detail::counted_by_steps(start, stop, step, detail::counting_dtype<Start, Stop, Step> == DType::i64, dtype);
}
/// Evenly spaced values, both ends included.
Tensor linspace(double first, double last, std::int64_t count, DType dtype = DType::f32);
/// Integer labels [...] -> i64 [..., classes]. One outside 0 to classes - 1 throws when evaluated.
Tensor one_hot(const Tensor& labels, std::int64_t classes);
/// Grid i holds vector i along its axis i, and has every vector's length as an axis: PyTorch's "ij" indexing.
Tensors meshgrid(const Tensors& vectors);

/// Seeds this thread's generator, and those of threads that have not drawn yet.
/// A draw's values are fixed when it is made, however often it is computed.
void manual_seed(std::uint64_t seed);
/// Seeds it with one of a seed's independent streams: give each worker thread its number. Stream 0 is the seed's own.
void manual_seed(std::uint64_t seed, std::uint64_t stream);
/// Where this thread's generator stands, as an i64 [2] that can go in a checkpoint.
Tensor random_state();
/// Makes this thread's generator go on from there.
void set_random_state(const Tensor& state);
/// Uniform on [0, 1).
Tensor rand(const Shape& shape, DType dtype = DType::f32);
/// Standard normal.
Tensor randn(const Shape& shape, DType dtype = DType::f32);
/// rand in x's shape and dtype.
Tensor rand_like(const Tensor& x);
/// randn in x's shape and dtype.
Tensor randn_like(const Tensor& x);
/// Whole numbers, uniform from `low` to `high` - 1.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype = DType::i64);
/// 0, ..., count - 1 in random order, as i64.
Tensor randperm(std::int64_t count);
/// Draws `count` classes for each row of `weights` [..., classes], as i64 [..., count]. A class's chance is its share
/// of the row's sum. Evaluating the result throws if a weight is negative or not finite, or if too few are above 0.
Tensor multinomial(const Tensor& weights, std::int64_t count = 1, FlagArgument replacement = false);

}  // namespace weft
