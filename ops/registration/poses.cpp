// Matrices from a turn, a shift and a scale.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>
#include <weft/registration.hpp>

#include "ops/formula.hpp"

namespace weft {
namespace {

using namespace detail;

/// sin(sqrt(x)) / sqrt(x). Near 0 by its series, since the root has no derivative where every fit starts.
Tensor sinc_of_root(const Tensor& x) {
  Tensor series = ones_like(x);
  for (int k = 8; k > 0; --k) series = 1 - series * x / (2 * k * (2 * k + 1));
  return where(x < 1, series, sin(sqrt(x)) / sqrt(x));
}

Tensor turn_in_plane(const Tensor& angle) {
  return reshape(concat({cos(angle), -sin(angle), sin(angle), cos(angle)}, 1), {angle.size(0), 2, 2});
}

// Rodrigues' formula.
Tensor turn_in_space(const Tensor& axis) {
  const Tensors v = split(axis, 1, 1);
  const Tensor zero = zeros_like(v[0]), squared = unsqueeze(sum(square(axis), 1, true), 2);
  const Tensor cross =
      reshape(concat({zero, -v[2], v[1], v[2], zero, -v[0], -v[1], v[0], zero}, 1), {axis.size(0), 3, 3});
  const Tensor identity = eye(3, 3, axis.dtype()), twice = unsqueeze(axis, 2) * unsqueeze(axis, 1) - squared * identity;
  return identity + sinc_of_root(squared) * cross + 0.5 * square(sinc_of_root(squared / 4)) * twice;
}

/// Inputs (rotation, translation, scale).
Tensor pose_matrix(const Tensors& inputs) {
  const Tensor turn = inputs[1].size(1) == 2 ? turn_in_plane(inputs[0]) : turn_in_space(inputs[0]);
  return concat({turn * unsqueeze(inputs[2], 2), unsqueeze(inputs[1], 2)}, 2);
}

Tensor posed(const char* op, const Tensor& rotation, const Tensor& translation, const Tensor& scale) {
  const Shape &turn = type_of(op, rotation).shape, &shift = type_of(op, translation).shape;
  if (shift.size() != 2 || (shift[1] != 2 && shift[1] != 3))
    fail(op, "expected a translation [N, 2] or [N, 3], got shape {}", shift);
  const Shape angles = {shift[0], shift[1] == 2 ? 1 : 3}, column = {shift[0], 1};
  if (turn != angles && (angles != column || turn != Shape(shift[0])))
    fail(op, "expected a rotation {} for a translation {}, got shape {}", angles, shift, turn);
  const Tensor factors = type_of(op, scale).shape == Shape(shift[0]) ? reshaped(scale, column) : scale;
  check_broadcasts_to(op, "a scale", factors.shape(), column);
  const DType dtype = floating(promote(promote(rotation.dtype(), translation.dtype()), scale.dtype()));
  return call(formula<pose_matrix>("pose_matrix"),
              {as_dtype(reshaped(rotation, angles), dtype), as_dtype(translation, dtype),
               broadcast_to(as_dtype(factors, dtype), column)},
              {{shift[0], shift[1], shift[1] + 1}, dtype});
}

}  // namespace

Tensor rigid_matrix(const Tensor& rotation, const Tensor& translation) {
  const OpScope scope("rigid_matrix");
  return posed("rigid_matrix", rotation, translation, ones({}));
}

Tensor similarity_matrix(const Tensor& rotation, const Tensor& translation, const Tensor& scale) {
  const OpScope scope("similarity_matrix");
  return posed("similarity_matrix", rotation, translation, scale);
}

}  // namespace weft
