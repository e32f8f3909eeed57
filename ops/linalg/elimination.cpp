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

/// The rows of matrices [B, n, columns], each [columns, B], so that a vector holds the same entry of many matrices.
struct Echelon {
  /// Clears what lies below the diagonal. Row i then starts at column i.
  explicit Echelon(const Tensors& parts) : is_odd(constant(0, DType::boolean)) {
    Tensors scales;  // A pivot is judged beside its row's largest entry.
    for (std::int64_t i = 0; i < parts[0].size(row_axis); ++i) {
      Tensors pieces;
      for (const Tensor& part : parts) pieces.push_back(transpose(select(part, row_axis, i)));
      rows.push_back(concat(pieces));
      scales.push_back(max(abs(make_leaf(pieces[0], false)), 0, true));
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t j = i + 1; j < rows.size(); ++j) {
        const Tensor swaps = (abs(head(rows[j], 0)) / scales[j] > abs(pivot(i)) / scales[i]) | equal(pivot(i), 0);
        for (Tensors* list : {&rows, &scales}) {
          const Tensor upper = (*list)[i], lower = (*list)[j];
          (*list)[i] = where(swaps, lower, upper);
          (*list)[j] = where(swaps, upper, lower);
        }
        is_odd = not_equal(is_odd, swaps);
      }
      const Tensor divisor = where(equal(pivot(i), 0), 1, pivot(i));
      for (std::size_t j = i + 1; j < rows.size(); ++j)
        rows[j] = tail(rows[j], 0) - head(rows[j], 0) / divisor * tail(rows[i], 0);
    }
  }

  Tensor pivot(std::size_t i) const { return head(rows[i], 0); }

  /// For the columns beyond the square: [n, columns, B].
  Tensor solution() const {
    const std::int64_t size = std::ssize(rows);
    Tensors known(size);
    for (std::int64_t i = size; i-- > 0;) {
      Tensor side = slice(rows[i], 0, size - i);
      for (std::int64_t j = i + 1; j < size; ++j) side -= select(rows[i], 0, j - i) * known[j];
      known[i] = side / pivot(i);
    }
    return stack(known);
  }

  Tensors rows;
  Tensor is_odd;  ///< Whether the count of swaps is.
};

Tensor determinant_sign(const Tensors& inputs) {
  const Echelon echelon(inputs);
  Tensor product = where(echelon.is_odd, constant(-1, inputs[0].dtype()), 1);
  for (std::size_t i = 0; i < echelon.rows.size(); ++i) product *= sign(echelon.pivot(i));
  return flatten(product + 0);
}

Tensor determinant_logarithm(const Tensors& inputs) {
  const Echelon echelon(inputs);
  Tensor total = constant(0, inputs[0].dtype());
  for (std::size_t i = 0; i < echelon.rows.size(); ++i) total += log(abs(echelon.pivot(i)));
  return flatten(total);
}

// The sum is how much the determinant can change, relatively, for each relative change of the entries. Scaling rows
// or columns leaves it as it is.
template <const IndexCheck* Check>
Tensor solution(const Tensors& inputs) {
  const Tensor& a = inputs[0];
  const std::int64_t size = a.size(row_axis);
  Tensors parts = {a, broadcast_to(eye(size, size, a.dtype()), a.shape())};
  if (inputs.size() > 1) parts.push_back(inputs[1]);
  const Echelon echelon(parts);
  const Tensor solved = echelon.solution(), inverse = slice(solved, 1, 0, size), turned = permute(a, {2, 1, 0});
  const double epsilon = a.dtype() == DType::f32 ? 0x1p-23 : 0x1p-52;
  Tensor is_singular = !(sum(abs(where(equal(turned, 0), 0, turned * inverse)), {0, 1}) * epsilon < 1);
  for (std::int64_t i = 0; i < size; ++i) is_singular = is_singular | flatten(equal(echelon.pivot(i), 0));
  is_singular = is_singular & all(is_finite(turned), {0, 1});
  // A kernel can report only an index out of range, so the place is fetched with one.
  const Tensor places = unsqueeze(where(is_singular, arange(a.size(0)) + 1, 0), 0);
  const Tensor one = take(unsqueeze(as_dtype(!is_singular, a.dtype()), 0), 0, places, Check);
  return permute((inputs.size() > 1 ? slice(solved, 1, size) : inverse) * one, {2, 0, 1});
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

Slogdet detail::unrolled_slogdet(const Tensor& a) {
  const TensorType type = {a.size(0), a.dtype()};
  return {call(formula<determinant_sign>("slogdet"), {make_leaf(a, false)}, type),
          call(formula<determinant_logarithm>("slogdet"), {a}, type)};
}

Tensor detail::unrolled_determinant(const Tensor& a) {
  return call(formula<determinant>("det"), {a}, {{a.size(0), 1, 1}, a.dtype()});
}

}  // namespace weft
