/// @file
/// Tensors, their dtypes, and evaluation.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <weft/arguments.hpp>
#include <weft/error.hpp>
#include <weft/shape.hpp>

namespace weft {

/// Element types, in the order in which they promote.
enum class DType { boolean, u8, i32, i64, f32, f64 };
/// Prints the enumerator's name.
std::ostream& operator<<(std::ostream& out, DType dtype);

/// Everything in `detail` serves the templates in these headers and may change in any release.
namespace detail {
struct Node;
struct TensorAccess;

template <class T>
constexpr DType dtype_of() {
  constexpr bool is_signed_integer = std::is_integral_v<T> && std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, bool>) {
    return DType::boolean;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return DType::u8;
  } else if constexpr (is_signed_integer && sizeof(T) == 4) {
    return DType::i32;
  } else if constexpr (is_signed_integer && sizeof(T) == 8) {
    return DType::i64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else {
    static_assert(std::is_same_v<T, double>, "weft's elements are bool, uint8_t, int32_t, int64_t, float or double");
    return DType::f64;
  }
}

template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor(bool{});
    case DType::u8: return visitor(std::uint8_t{});
    case DType::i32: return visitor(std::int32_t{});
    case DType::i64: return visitor(std::int64_t{});
    case DType::f32: return visitor(float{});
    case DType::f64: break;
  }
  return visitor(double{});
}

// Float to integer truncates and saturates, and NaN gives 0; a plain cast would be undefined there.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    if (value > static_cast<From>(std::numeric_limits<To>::min())) return static_cast<To>(value);
    return value < 0 ? std::numeric_limits<To>::min() : To{0};
  } else {
    return static_cast<To>(value);
  }
}

[[noreturn]] void throw_out_of_memory(const char* op, std::size_t bytes);
}  // namespace detail

class TensorIndex;

/// An immutable value. Shape and dtype are known at once; the data are computed when first read.
/// Copies are cheap, and any thread may read one.
class Tensor {
 public:
  /// Holds nothing; using it throws.
  Tensor() = default;
  /// Shares the value.
  Tensor(const Tensor&) = default;
  /// Takes the value over.
  Tensor(Tensor&&) noexcept = default;
  /// Rebinds this handle. The & makes `slice(x, ...) = y` a compile error.
  Tensor& operator=(const Tensor&) & = default;
  /// Rebinds this handle, taking the value over.
  Tensor& operator=(Tensor&&) & noexcept = default;

  /// The size of every axis.
  Shape shape() const;
  /// The number of axes.
  int rank() const;
  /// The size of one axis; negative counts from the last.
  std::int64_t size(int axis) const;
  /// The number of elements.
  std::int64_t numel() const;
  /// The element type.
  DType dtype() const;
  /// Whether it is on the tape, so that gradients can flow through it.
  bool is_tracked() const;
  /// Whether its data are stored, so that reading computes nothing.
  bool is_evaluated() const;

  /// Evaluates a tensor of one element and returns that element.
  double item() const;
  /// The same, converted to T as by `cast`. A 64-bit integer keeps every bit.
  template <class T>
  T item() const {
    static_cast<void>(item());
    return to_vector<T>()[0];
  }

  /// By NumPy's rules: see weft/indexing.hpp. The result is a new value; index_put replaces a part.
  Tensor operator[](const TensorIndex& index) const;
  /// With an index for each of several axes, as in `x[{-1, Slice(0, 2), 3}]`.
  Tensor operator[](std::initializer_list<TensorIndex> indices) const;
  /// The same, for a list that is built at run time.
  Tensor operator[](std::span<const TensorIndex> indices) const;

  /// Evaluates and copies: row-major, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    const void* source = elements(dtype());
    std::vector<T> values;
    try {
      values.resize(static_cast<std::size_t>(numel()));
    } catch (const std::bad_alloc&) {
      detail::throw_out_of_memory("to_vector", static_cast<std::size_t>(numel()) * sizeof(T));
    }
    detail::visit_dtype(dtype(), [&]<class From>(From) {
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = detail::convert<T>(static_cast<const From*>(source)[i]);
    });
    return values;
  }

  /// Evaluates without copying: row-major, and T must be the dtype. Lives as long as *this.
  template <class T>
  std::span<const T> data() const& {
    return {static_cast<const T*>(elements(detail::dtype_of<std::remove_cv_t<T>>())),
            static_cast<std::size_t>(numel())};
  }
  /// A temporary's data would dangle.
  template <class T>
  void data() const&& = delete;

 private:
  friend struct detail::TensorAccess;
  const void* elements(DType expected) const;

  std::shared_ptr<const detail::Node> node_;
};

/// A list of tensors.
using Tensors = std::vector<Tensor>;
/// Tensors by name: a checkpoint, or a file's contents.
using NamedTensors = std::map<std::string, Tensor>;
/// A computation to differentiate, check or compare.
using Function = std::function<Tensor(const Tensors&)>;

/// Prints as NumPy does; long axes are elided.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// Computes the outputs together, sharing work.
void eval(const Tensors& outputs);
/// The same without braces.
template <std::convertible_to<Tensor>... More>
void eval(const std::convertible_to<Tensor> auto& first, const More&... more) {
  eval(Tensors{first, more...});
}

/// How an op with a native kernel runs. The choice binds its first derivatives too.
enum class Impl {
  automatic,  ///< The native kernel where the backend has one, else composed.
  fused,      ///< The native kernel, or an Error: never a silent fallback.
  composed,   ///< The graph of primitives, never rewritten back into the native kernel.
};

}  // namespace weft
