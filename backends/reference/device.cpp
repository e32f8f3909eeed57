#include "backends/reference/device.hpp"

#include "backends/reference/arrays.hpp"
#include "core/error.hpp"
#include "core/graph/random.hpp"

namespace weft::reference {

namespace prim = plan::prim;

namespace {

// Calls visit(coordinates) for every element of a shape, in row-major order.
template <class Visit>
void for_each_position(const Shape& shape, const Visit& visit) {
  Sizes at(shape.size());
  for (std::int64_t left = detail::numel(shape); left > 0; --left) {
    visit(at);
    for (int axis = detail::rank_of(shape) - 1; axis >= 0 && ++at[axis] == static_cast<std::size_t>(shape[axis]);
         --axis)
      at[axis] = 0;
  }
}

// The element at `at`, where an axis of size 1 takes any position.
template <class Array>
auto& element(Array& array, const Sizes& at) {
  std::size_t offset = 0;
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    offset = offset * array.shape()[axis] + (array.shape()[axis] == 1 ? 0 : at[axis]);
  }
  return array.data()[offset];
}

template <class T>
struct Evaluator {
  using Array = xt::xarray<T>;
  const plan::SinglePrimitive& primitive;
  const plan::Bindings& bindings;
  const Shape& shape = primitive.value.type.shape;

  template <class Wide = T>
  xt::xarray<Wide> input(std::size_t i) const {
    return load<Wide>(*bindings.inputs[i], primitive.inputs[i].dtype, primitive.inputs[i].shape);
  }
  std::int64_t bound(std::int64_t own, std::size_t i = 0) const {
    return primitive.value.binding >= 0 ? bindings.arguments[i] : own;
  }
  Array filled(T value) const {
    Array result = Array::from_shape(sizes_of(shape));
    result.fill(value);
    return result;
  }
  template <class ValueAt>
  Array tabulated(const ValueAt& value_at) const {
    Array result = filled(0);
    for (std::size_t i = 0; i < result.size(); ++i) result.data()[i] = static_cast<T>(value_at(i));
    return result;
  }

  template <class Window>
  Sizes in_window(const Window& window, Sizes at) const {
    for (std::size_t axis = 0; axis < at.size(); ++axis)
      at[axis] = bound(window.start[axis], axis) + at[axis] * window.step[axis];
    return at;
  }

  // Calls visit(position in the index, position that it names in input 0).
  template <class Op, class Visit>
  void for_each_index(const Op& op, const Visit& visit) const {
    const xt::xarray<std::int64_t> index = input<std::int64_t>(1);
    const std::int64_t size = primitive.inputs[0].shape[op.axis];
    for_each_position(primitive.inputs[1].shape, [&](const Sizes& at) {
      const std::int64_t position = element(index, at);
      if (position < -size || position >= size) {
        if (op.check == detail::trusted)
          detail::fail("internal", "expected a trusted index in range, got {}", position);
        detail::throw_bad_index(*op.check, position, size);
      }
      Sizes named = at;
      named[op.axis] = position < 0 ? position + size : position;
      visit(at, named);
    });
  }

  // Never asked for: these are supplied, erased, inlined, shared or run elsewhere.
  Array operator()(const prim::Input&) const { return {}; }
  Array operator()(const prim::Leaf&) const { return {}; }
  Array operator()(const prim::Call&) const { return {}; }
  Array operator()(const prim::Reshape&) const { return {}; }
  Array operator()(const prim::Map&) const { return {}; }

  Array operator()(const prim::Barrier&) const { return input(0); }
  Array operator()(const prim::Scalar& op) const { return filled(std::bit_cast<T>(bound(op.value))); }
  Array operator()(const prim::Iota&) const {
    return tabulated([](std::size_t i) { return i; });
  }
  Array operator()(const prim::Random& op) const {
    const auto key = static_cast<std::uint64_t>(bound(static_cast<std::int64_t>(op.key)));
    const bool is_single = primitive.value.type.dtype == DType::f32;
    const auto positions = primitive.inputs.empty() ? xt::xarray<std::int64_t>() : input<std::int64_t>(0);
    return tabulated([&](std::size_t at) {
      const std::uint64_t i = primitive.inputs.empty() ? at : positions.data()[at];
      return is_single ? detail::random_uniform<float>(key, i) : detail::random_uniform<double>(key, i);
    });
  }
  Array operator()(const prim::Permute& op) const { return xt::transpose(input(0), sizes_of(op.axes)); }
  Array operator()(const prim::Broadcast&) const { return xt::broadcast(input(0), sizes_of(shape)); }

  Array operator()(const prim::Slice& op) const {
    const Array source = input(0);
    Array result = filled(0);
    for_each_position(shape, [&](const Sizes& at) { element(result, at) = element(source, in_window(op, at)); });
    return result;
  }

  Array operator()(const prim::Pad& op) const {
    Array result = input(0);
    const Array part = input(1);
    for_each_position(primitive.inputs[1].shape, [&](const Sizes& at) {
      T& target = element(result, in_window(op, at));
      target = op.accumulate ? plus(target, element(part, at)) : element(part, at);
    });
    return result;
  }

  Array operator()(const prim::Concat& op) const {
    Array result = filled(0);
    for (std::size_t i = 0; i < primitive.inputs.size(); ++i) {
      const Array part = input(i);
      for_each_position(primitive.inputs[i].shape, [&](const Sizes& at) {
        Sizes shifted = at;
        shifted[op.axis] += op.starts[i];
        element(result, shifted) = element(part, at);
      });
    }
    return result;
  }

  Array operator()(const prim::Gather& op) const {
    const Array source = input(0);
    Array result = filled(0);
    for_each_index(op, [&](const Sizes& at, const Sizes& named) { element(result, at) = element(source, named); });
    return result;
  }

  Array operator()(const prim::ScatterAdd& op) const {
    Array result = input(0);
    const Array values = input(2);
    for_each_index(op, [&](const Sizes& at, const Sizes& named) {
      element(result, named) = plus(element(result, named), element(values, at));
    });
    return result;
  }

  Array operator()(const prim::Reduce& op) const {
    using Limits = std::numeric_limits<T>;
    const bool is_sum = op.reduction == plan::Reduction::sum;
    const bool is_min = op.reduction == plan::Reduction::min;
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T lowest = Limits::has_infinity ? -highest : Limits::lowest();
    const auto fold = is_sum ? plus<T> : is_min ? smaller<T> : larger<T>;
    const Array source = input(0);
    Array result = filled(is_sum ? 0 : is_min ? highest : lowest);
    for_each_position(primitive.inputs[0].shape,
                      [&](const Sizes& at) { element(result, at) = fold(element(result, at), element(source, at)); });
    return result;
  }

  Array operator()(const prim::Matmul&) const {
    const Array a = input(0);
    const Array b = input(1);
    const std::size_t m = shape[-2];
    const std::size_t n = shape[-1];
    const std::size_t k = a.shape().back();
    return tabulated([&](std::size_t at) {
      const std::size_t row = at / n;
      T total = 0;
      for (std::size_t i = 0; i < k; ++i) total += a.data()[row * k + i] * b.data()[(row / m * k + i) * n + at % n];
      return total;
    });
  }
};

template <class Wide>
void run_widened(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings) {
  store(std::visit(Evaluator<Wide>{primitive, bindings}, primitive.value.op), *bindings.outputs[0],
        primitive.value.type.dtype);
}

class ReferenceDevice final : public plan::Device {
 public:
  plan::Capabilities capabilities() const override {
    return {.name = "reference", .takes_programs = false, .user_kernels = plan::Capabilities::UserKernels::never};
  }

  bool has_native(const plan::NativeRequest&) const override { return false; }

  plan::Launch prepare(const plan::Work& work) const override {
    return {[primitive = std::get<plan::SinglePrimitive>(work)](const plan::Bindings& bindings) {
      if (primitive.value.numel() == 0) return;
      if (primitive.value.is<prim::Map>()) return run_map(primitive, bindings);
      if (detail::is_floating(primitive.value.type.dtype)) return run_widened<double>(primitive, bindings);
      run_widened<std::int64_t>(primitive, bindings);
    }};
  }
};

}  // namespace

const plan::Device& device() {
  static const ReferenceDevice& instance = *new ReferenceDevice;
  return instance;
}

}  // namespace weft::reference
