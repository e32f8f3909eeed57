// The checks that public ops make of their arguments. Each throws an Error that names `op`.
// check_shape and checked_axis, which core needs too, come with core/graph/types.hpp.
#pragma once

#include <functional>
#include <string_view>

#include <weft/resize.hpp>

#include "core/error.hpp"
#include "core/graph/types.hpp"
#include "ops/image_shape.hpp"

namespace weft::detail {

// An option must be one of its enumerators.
void check_option(std::string_view op, DType dtype);
void check_option(std::string_view op, Impl impl);
void check_option(std::string_view op, Mode mode);
void check_option(std::string_view op, Padding padding);
void check_option(std::string_view op, Coords coords);
void check_option(std::string_view op, Layout layout);
void check_option(std::string_view op, Align align);

/// `role` names the value in the message, as "a window" does. NaN is in no range.
void check_range(std::string_view op, const char* role, double value, double lowest, double highest);
/// Finite and at least 0.
void check_amount(std::string_view op, const char* name, double value);
/// An option with one entry for all of `rank` spatial axes, or one for each, as the latter.
Shape per_axis(std::string_view op, const char* name, const Shape& values, int rank, std::int64_t lowest);

template <class Signature>
void check_function(std::string_view op, const std::function<Signature>& function) {
  if (!function) fail(op, "expected a function, got an empty one");
}

TensorType checked_type(std::string_view op, const Shape& shape, DType dtype);
/// The shape of a tensor that must be f32 or f64.
const Shape& floating_shape(std::string_view op, const char* role, const Tensor& x);
void check_boolean(std::string_view op, const char* role, const Tensor& x);

void check_room_for_axis(std::string_view op, const Shape& shape);
/// The axes as a bit set. Each must be in range, and listed once.
unsigned checked_axes(std::string_view op, const Axes& axes, int rank);
/// By NumPy's rule.
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
void check_broadcasts_to(std::string_view op, const char* role, const Shape& from, const Shape& to);

/// An image has 1 to 3 spatial axes.
void check_image_rank(std::string_view op, const Tensor& image, Layout layout = Layout::channels_first);
/// That, with a valid layout and no empty spatial axis.
ImageShape checked_image(std::string_view op, const Tensor& image, Layout layout = Layout::channels_first);
/// An image with a channel for each spatial axis.
ImageShape checked_flow(std::string_view op, const Tensor& flow);
/// `rank` positive entries.
void check_spatial_size(std::string_view op, const Shape& size, int rank);

}  // namespace weft::detail
