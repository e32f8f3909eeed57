#include "ops/linalg/elimination.hpp"

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "ops/arithmetic/exponents.hpp"
#include "ops/formula.hpp"

namespace weft {

using namespace detail;

namespace {

constexpr int row_axis = 1, column_axis = 2;
/// Determinants up to this size are written out. They divide by nothing, so their derivatives hold at any matrix.
constexpr std::int64_t largest_expanded = 3;

std::string singular(std::int64_t index, std::int64_t size) { return at_place(singular_complaint, index - size); }
constexpr IndexCheck solve_check = {"solve", singular};
constexpr IndexCheck inverse_check = {"inverse", singular};

Tensor head(const Tensor& x, int axis) { return slice(x, axis, 0, 1); }
Tensor tail(const Tensor& x, int axis) { return slice(x, axis, 1); }

/// Where each matrix has its largest entry along an axis, as [B, 1, 1].
Tensor pivot_position(const Tensor& x, int axis) {
  return reshaped(argmax(max(abs(x), row_axis + column_axis - axis, true), axis), {x.size(0), 1, 1});
}

Tensor swapped_to_front(const Tensor& x, int axis, const Tensor& position) {
  const Tensor i = reshaped(arange(x.size(axis)), with_size({1, 1, 1}, axis, x.size(axis)));
  return take(x, axis, broadcast_to(where(equal(i, 0), position, where(equal(i, position), 0, i)), x.shape()));
}

/// What is left of the other rows and columns, once the first row has cleared the first column.
Tensor eliminated(const Tensor& x, const Tensor& pivot) {
  const Tensor others = tail(x, row_axis);
  return tail(others, column_axis) - head(others, column_axis) / pivot * tail(head(x, row_axis), column_axis);
}

/// Of [a b].
Tensor unchecked_solution(Tensor rest) {
  const std::int64_t size = rest.size(row_axis);
  Tensors rows, pivots;
  for (std::int64_t i = 0; i < size; ++i) {
    rest = swapped_to_front(rest, row_axis, pivot_position(head(rest, column_axis), row_axis));
    rows.push_back(head(rest, row_axis));
    pivots.push_back(head(rows.back(), column_axis));
    rest = eliminated(rest, pivots.back());
  }
  Tensor known;
  for (std::int64_t i = size; i-- > 0;) {
    Tensor side = slice(rows[i], column_axis, size - i);
    if (holds_value(known)) side -= sum(transpose(slice(rows[i], column_axis, 1, size - i)) * known, row_axis, true);
    known = holds_value(known) ? concat({side / pivots[i], known}, row_axis) : side / pivots[i];
  }
  return known;
}

// The sum is how much the determinant can change, relatively, for each relative change of the entries. Scaling rows
// or columns leaves it as it is.
template <const IndexCheck* Check>
Tensor solution(const Tensors& inputs) {
  const Tensor& a = inputs[0];
  const std::int64_t size = a.size(row_axis);
  Tensors parts = {a, broadcast_to(eye(size, size, a.dtype()), a.shape())};
  if (inputs.size() > 1) parts.push_back(inputs[1]);
  const Tensor all = unchecked_solution(concat(parts, column_axis)), inverse = slice(all, column_axis, 0, size);
  const Tensor condition = sum(abs(a * transpose(inverse)), {row_axis, column_axis}, true);
  const double epsilon = a.dtype() == DType::f32 ? 0x1p-23 : 0x1p-52;
  const Tensor is_singular = !(condition * epsilon < 1) & weft::all(is_finite(a), {row_axis, column_axis}, true);
  // A kernel can report only an index out of range, so the place is fetched with one.
  const Tensor places = where(is_singular, reshaped(arange(a.size(0)), {a.size(0), 1, 1}) + 1, 0);
  const Tensor one = take(where(is_singular, constant(0, a.dtype()), 1), column_axis, places, Check);
  return (inputs.size() > 1 ? slice(all, column_axis, size) : inverse) * one;
}

Tensor expanded_determinant(const Tensor& x) {
  const auto at = [&](std::int64_t i, std::int64_t j) { return window(x, {0, i, j}, {1, 1, 1}, {x.size(0), 1, 1}); };
  const auto minor = [&](int row, int left, int right) {
    return at(row, left) * at(row + 1, right) - at(row, right) * at(row + 1, left);
  };
  if (x.size(row_axis) == 1) return x;
  if (x.size(row_axis) == 2) return minor(0, 0, 1);
  return at(0, 0) * minor(1, 1, 2) + at(0, 1) * minor(1, 2, 0) + at(0, 2) * minor(1, 0, 1);
}

// Large entries that are nearly equal would cancel in the expansion. Taking constant multiples of one row from the
// others removes them first, and leaves the determinant the same function of the entries.
Tensor last_determinant(const Tensor& x) {
  if (x.size(row_axis) < largest_expanded) return expanded_determinant(x);
  const Tensor row = pivot_position(head(x, column_axis), row_axis), swapped = swapped_to_front(x, row_axis, row);
  const Tensor first = head(swapped, row_axis), others = tail(swapped, row_axis), pivot = head(first, column_axis);
  const Tensor multiples = make_leaf(head(others, column_axis) / where(equal(pivot, 0), 1, pivot), false);
  const Tensor value = expanded_determinant(concat({first, others - multiples * first}, row_axis));
  return where(row > 0, -value, value);
}

/// Brings each row's and each column's largest entry near 1. Adds the power of two that the determinant has lost.
Tensor balanced(const Tensor& x, Tensor& exponent) {
  const auto exponents_of_lines = [](const Tensor& matrices, int across) {
    return coarse_exponent(binary_magnitude(max(abs(matrices), across, true)));
  };
  // Rows only grow, since a row's smallest entry may be its column's largest.
  const Tensor rows = exponents_of_lines(x, column_axis), growth = max(rows, row_axis, true) - rows;
  const Tensor grown = times_power_of_two(x, growth), columns = exponents_of_lines(grown, row_axis);
  exponent += sum(columns, column_axis, true) - sum(growth, row_axis, true);
  return times_power_of_two(grown, -columns);
}

// The pivot is the largest of all entries. So it is 0 only if the rest is all zeros, where the determinant is flat.
Tensor determinant(const Tensors& inputs) {
  // Three factors of f32 cannot overflow f64, and that is much quicker than balancing.
  if (inputs[0].dtype() == DType::f32 && inputs[0].size(row_axis) <= largest_expanded)
    return as_dtype(last_determinant(as_dtype(inputs[0], DType::f64)), DType::f32);
  Tensor product = constant(1, inputs[0].dtype()), exponent = constant(0, inputs[0].dtype());
  Tensor rest = inputs[0].size(row_axis) > largest_expanded ? balanced(inputs[0], exponent) : inputs[0];
  while (rest.size(row_axis) > largest_expanded) {
    const Tensor row = pivot_position(rest, row_axis);
    rest = swapped_to_front(rest, row_axis, row);
    const Tensor column = pivot_position(head(rest, row_axis), column_axis);
    rest = swapped_to_front(rest, column_axis, column);
    const Tensor pivot = head(head(rest, row_axis), column_axis);
    product *= where(equal(row > 0, column > 0), pivot, -pivot);
    const Tensor excess = coarse_exponent(binary_magnitude(product));
    product = times_power_of_two(product, -excess);
    exponent += excess;
    rest = eliminated(rest, where(equal(pivot, 0), 1, pivot));
  }
  rest = balanced(rest, exponent);
  return times_power_of_two(product * last_determinant(rest), exponent);
}

}  // namespace

std::string detail::at_place(const char* complaint, std::int64_t place) {
  return fmt::format("{}; it is matrix {} of the batch", complaint, place);
}

Tensor detail::unrolled_solution(const Tensor& a, const Tensor& b) {
  return b.numel() == 0 ? b : call(formula<solution<&solve_check>>("solve"), {a, b}, type_of(b));
}

Tensor detail::unrolled_inverse(const Tensor& a) {
  return a.numel() == 0 ? a : call(formula<solution<&inverse_check>>("inverse"), {a}, type_of(a));
}

Tensor detail::unrolled_determinant(const Tensor& a) {
  return call(formula<determinant>("det"), {a}, {{a.size(0), 1, 1}, a.dtype()});
}

}  // namespace weft
