/// @file
/// What the kernels of a CustomOp work with. parallel_for is in weft/backend.hpp.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <weft/backend.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Dense row-major elements that it does not own. Indices are not checked.
template <class T>
class TensorView {
 public:
  /// Over as many elements as the shape has.
  TensorView(T* data, const Shape& shape) : data_(data), shape_(shape) {
    for (const std::int64_t size : shape_) count_ *= size;
  }

  /// The size of every axis.
  const Shape& shape() const { return shape_; }
  /// The size of one axis; negative counts from the last.
  std::int64_t size(int axis) const { return shape_[axis]; }
  /// The number of elements.
  std::int64_t numel() const { return count_; }
  /// The first element.
  T* data() const { return data_; }
  /// The same, for range-for loops and algorithms.
  T* begin() const { return data_; }
  /// One past the last element.
  T* end() const { return data_ + count_; }
  /// By its place in row-major order.
  T& operator[](std::int64_t place) const { return data_[place]; }
  /// By an index for each axis.
  template <std::integral... Indices>
  T& operator()(Indices... indices) const {
    [[maybe_unused]] const std::int64_t* size = shape_.begin();
    std::int64_t place = 0;
    ((place = place * *size++ + static_cast<std::int64_t>(indices)), ...);
    return data_[place];
  }
  /// Sets every element.
  void fill(const T& value) const {
    for (T& element : *this) element = value;
  }

 private:
  T* data_;
  Shape shape_;
  std::int64_t count_ = 1;
};

namespace detail {
struct KernelFrame;
enum class Role : std::uint8_t { input, output, saved, cotangent, gradient };
}  // namespace detail

/// What a forward and a backward kernel both have. A view whose T is not the tensor's dtype throws.
class KernelArguments {
 public:
  /// That of the first floating input, or else of the first input: the T for which to run a template.
  DType dtype() const;
  /// The op's inputs, evaluated.
  const Tensors& inputs() const;
  /// One of them.
  template <class T>
  TensorView<const T> input(int index) const {
    return view<const T>(detail::Role::input, index);
  }

 protected:
  /// Only weft makes these.
  explicit KernelArguments(const detail::KernelFrame& frame) : frame_(frame) {}
  /// Throws unless there is such a tensor, of that type.
  template <class T>
  TensorView<T> view(detail::Role role, int index) const {
    const Elements found = elements(role, index, detail::dtype_of<std::remove_cv_t<T>>());
    return {static_cast<T*>(found.data), found.shape};
  }
  /// Whether there is such a tensor.
  bool has(detail::Role role, int index) const;

 private:
  struct Elements {
    void* data;
    const Shape& shape;
  };
  Elements elements(detail::Role role, int index, DType dtype) const;

  const detail::KernelFrame& frame_;
};

/// For OpDefinition::forward_kernel, which must write every element of its outputs and saved values.
class ForwardArguments : public KernelArguments {
 public:
  /// Only weft makes these.
  explicit ForwardArguments(const detail::KernelFrame& frame) : KernelArguments(frame) {}

  /// One of the op's results, uninitialised.
  template <class T>
  TensorView<T> output(int index = 0) const {
    return view<T>(detail::Role::output, index);
  }
  /// One of the values of OpDefinition::saved, uninitialised.
  template <class T>
  TensorView<T> saved(int index = 0) const {
    return view<T>(detail::Role::saved, index);
  }
};

/// For OpDefinition::backward_kernel, which must write every element of the gradients that are wanted.
class BackwardArguments : public KernelArguments {
 public:
  /// Only weft makes these.
  explicit BackwardArguments(const detail::KernelFrame& frame) : KernelArguments(frame) {}

  /// Whether this launch is to write that input's gradient. It wants at least one.
  bool wants(int input) const { return has(detail::Role::gradient, input); }
  /// A wanted gradient, uninitialised, in its input's shape and dtype.
  template <class T>
  TensorView<T> gradient(int input) const {
    return view<T>(detail::Role::gradient, input);
  }
  /// Of a floating result. It is zeros for one that was not used.
  template <class T>
  TensorView<const T> cotangent(int result = 0) const {
    return view<const T>(detail::Role::cotangent, result);
  }
  /// One of the values of OpDefinition::saved.
  template <class T>
  TensorView<const T> saved(int index = 0) const {
    return view<const T>(detail::Role::saved, index);
  }
  /// One of the op's results, if OpDefinition::saves_outputs.
  template <class T>
  TensorView<const T> output(int index = 0) const {
    return view<const T>(detail::Role::output, index);
  }
};

}  // namespace weft
