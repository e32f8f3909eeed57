#include "ops/checks.hpp"

#include <bit>
#include <cmath>

#include "core/error.hpp"
#include "core/graph/node.hpp"

namespace weft::detail {

void check_option(std::string_view op, DType dtype) {
  if (info_of(dtype).name == nullptr) fail(op, "expected a DType, got {}", dtype);
}

void check_option(std::string_view op, Impl impl) {
  switch (impl) {
    case Impl::automatic:
    case Impl::fused:
    case Impl::composed: return;
  }
  fail(op, "expected an impl of automatic, fused or composed, got {}", static_cast<int>(impl));
}

void check_option(std::string_view op, Mode mode) {
  switch (mode) {
    case Mode::nearest:
    case Mode::linear:
    case Mode::cubic:
    case Mode::bspline:
    case Mode::spline:
    case Mode::lanczos:
    case Mode::area: return;
  }
  fail(op, "expected a mode of nearest, linear, cubic, spline, bspline, lanczos or area, got {}",
       static_cast<int>(mode));
}

void check_option(std::string_view op, Padding padding) {
  switch (padding) {
    case Padding::zeros:
    case Padding::border:
    case Padding::reflection:
    case Padding::circular: return;
  }
  fail(op, "expected a padding of zeros, border, reflection or circular, got {}", static_cast<int>(padding));
}

void check_option(std::string_view op, Coords coords) {
  switch (coords) {
    case Coords::normalized:
    case Coords::pixel: return;
  }
  fail(op, "expected coords normalized or pixel, got {}", static_cast<int>(coords));
}

void check_option(std::string_view op, Layout layout) {
  switch (layout) {
    case Layout::channels_first:
    case Layout::channels_last: return;
  }
  fail(op, "expected a layout of channels_first or channels_last, got {}", static_cast<int>(layout));
}

void check_option(std::string_view op, Align align) {
  switch (align) {
    case Align::half_pixel:
    case Align::corners:
    case Align::asymmetric: return;
  }
  fail(op, "expected an align of half_pixel, corners or asymmetric, got {}", static_cast<int>(align));
}

void check_range(std::string_view op, const char* role, double value, double lowest, double highest) {
  if (!(value >= lowest && value <= highest))
    fail(op, "expected {} from {} to {}, got {}", role, lowest, highest, value);
}

void check_amount(std::string_view op, const char* name, double value) {
  if (!std::isfinite(value) || value < 0) fail(op, "expected a finite {} of at least 0, got {}", name, value);
}

Shape per_axis(std::string_view op, const char* name, const Shape& values, int rank, std::int64_t lowest) {
  // Keeps the product of two options, and so every position, within 64 bits.
  constexpr std::int64_t most = std::int64_t{1} << 31;
  if (values.size() != 1 && rank_of(values) != rank) {
    fail(op, "expected a {} with one entry, or one for each of {} spatial axes, got {}", name, rank, values);
  }
  for (const std::int64_t value : values) {
    if (value < lowest || value > most) {
      fail(op, "expected a {} from {} to {}, got {}", name, lowest, most, values);
    }
  }
  return values.size() == 1 ? filled(rank, values[0]) : values;
}

TensorType checked_type(std::string_view op, const Shape& shape, DType dtype) {
  check_shape(op, shape);
  check_option(op, dtype);
  return {shape, dtype};
}

const Shape& floating_shape(std::string_view op, const char* role, const Tensor& x) {
  const TensorType& type = type_of(op, x);
  if (!is_floating(type.dtype)) fail(op, "expected {} of dtype f32 or f64, got {}", role, type.dtype);
  return type.shape;
}

void check_boolean(std::string_view op, const char* role, const Tensor& x) {
  const DType dtype = type_of(op, x).dtype;
  if (dtype != DType::boolean) fail(op, "expected a boolean {}, got {}", role, dtype);
}

void check_room_for_axis(std::string_view op, const Shape& shape) {
  if (rank_of(shape) == max_rank) fail(op, "expected fewer than {} axes, got shape {}", max_rank, shape);
}

unsigned checked_axes(std::string_view op, const Axes& axes, int rank) {
  unsigned set = 0;
  for (const std::int64_t axis : axes) set |= 1U << checked_axis(op, axis, rank);
  if (std::popcount(set) != rank_of(axes)) fail(op, "expected each axis at most once, got {}", axes);
  return set;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  if (a == b || b.empty()) return a;
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  int axis = rank_of(result) - rank_of(shorter);
  for (const std::int64_t size : shorter) {
    std::int64_t& merged = ShapeAccess::at(result, axis++);
    if (merged == 1) merged = size;
    if (size != 1 && size != merged) fail(op, "expected shapes that broadcast, got {} and {}", a, b);
  }
  check_shape(op, result);
  return result;
}

void check_broadcasts_to(std::string_view op, const char* role, const Shape& from, const Shape& to) {
  bool fits = from.size() <= to.size();
  for (int back = 1; fits && back <= rank_of(from); ++back) fits = from[-back] == 1 || from[-back] == to[-back];
  if (!fits) fail(op, "expected {} that broadcasts to {}, got {}", role, to, from);
}

void check_image_rank(std::string_view op, const Tensor& image, Layout layout) {
  const Shape& shape = type_of(op, image).shape;
  if (shape.size() < 3 || shape.size() > 5) {
    fail(op, "expected a tensor {} with 1 to 3 spatial axes, got shape {}",
         layout == Layout::channels_first ? "[N, C, *size]" : "[N, *size, C]", shape);
  }
}

ImageShape checked_image(std::string_view op, const Tensor& image, Layout layout) {
  check_option(op, layout);
  check_image_rank(op, image, layout);
  const ImageShape shape = image_shape(type_of(image).shape, layout);
  if (numel(shape.size) == 0) fail(op, "expected no empty spatial axis, got shape {}", image.shape());
  return shape;
}

ImageShape checked_flow(std::string_view op, const Tensor& flow) {
  const ImageShape shape = checked_image(op, flow);
  if (shape.channels != rank_of(shape.size)) {
    fail(op, "expected a flow [N, D, *size] with a component for each of its {} spatial axes, got {}",
         shape.size.size(), flow.shape());
  }
  return shape;
}

void check_spatial_size(std::string_view op, const Shape& size, int rank) {
  if (rank_of(size) != rank)
    fail(op, "expected a size for each of {} spatial axes, got {}; an image also has a batch axis and a channel axis",
         rank, size);
  if (*std::ranges::min_element(size) < 1) fail(op, "expected a positive size, got {}", size);
  check_shape(op, size);
}

}  // namespace weft::detail
