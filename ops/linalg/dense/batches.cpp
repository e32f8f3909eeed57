#include "ops/linalg/dense/batches.hpp"

#include <weft/arrange.hpp>
#include <weft/backend.hpp>

#include "ops/linalg/elimination.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {

Shape batch_of(std::string_view op, const Tensor& a, double most_work) {
  const Shape& shape = type_of(op, a).shape;
  if (shape.size() < 2) fail(op, "expected matrices [..., rows, columns], got shape {}", shape);
  const auto rows = static_cast<double>(shape[-2]), columns = static_cast<double>(shape[-1]);
  if (rows * columns * std::min(rows, columns) > most_work)
    fail(op, "expected no more work than for {:.0f} rows and columns, got shape {}", std::cbrt(most_work), shape);
  return part(shape, 0, rank_of(shape) - 2);
}

Shape batch_of_squares(std::string_view op, const Tensor& a, double most_work) {
  const Shape& shape = type_of(op, a).shape;
  if (shape.size() < 2 || shape[-1] != shape[-2]) fail(op, "expected square matrices [..., n, n], got shape {}", shape);
  return batch_of(op, a, most_work);
}

Tensor as_batch(const Tensor& a) {
  return reshaped(as_dtype(a, floating(a.dtype())), {numel(part(a.shape(), 0, a.rank() - 2)), a.size(-2), a.size(-1)});
}

Tensor factor_at(const Tensor& all, std::int64_t first, const Shape& batch, const Shape& own) {
  return reshaped(slice(all, 1, first, first + numel(own)), joined(batch, own));
}

Tensor solved_by(std::string_view op, const Tensor& a, const Tensor& b,
                 const std::function<Tensor(const Tensor&, const Tensor&)>& solver) {
  const Shape own = batch_of(op, a, most_direct_work), &sides = type_of(op, b).shape;
  const std::int64_t rows = a.size(-2);
  if (sides == Shape(rows) || sides == appended(own, rows)) {
    // With an axis of 1 for its columns, b cannot pass for vectors again.
    const Tensor column = reshaped(b, joined(sides.size() == 1 ? filled(rank_of(own), 1) : own, {rows, 1}));
    return squeeze(solved_by(op, a, column, solver), -1);
  }
  if (sides.size() < 2 || sides[-2] != rows) {
    fail(op, "expected b of shape [..., {}, k] or {} for a of shape {}, got {}", rows, appended(own, rows), a.shape(),
         sides);
  }
  const Shape batch = broadcast_shapes(op, own, part(sides, 0, b.rank() - 2)),
              result = joined(batch, {a.size(-1), sides[-1]});
  check_shape(op, result);
  const auto stacked = [&](const Tensor& x) {
    const Shape leading = part(x.shape(), 0, x.rank() - 2),
                whole = joined(numel(leading) == 1 ? leading : batch, {rows, x.size(-1)});
    check_shape(op, whole);
    return as_batch(broadcast_to(as_dtype(x, floating(promote(a.dtype(), b.dtype()))), whole));
  };
  return distinct_from(b, reshaped(solver(stacked(a), stacked(b)), result));
}

void for_each_matrix(const char* op, std::int64_t batch, std::int64_t elements,
                     const std::function<const char*(std::int64_t)>& run) {
  constexpr std::int64_t task_elements = 2048;
  try {
    std::vector<const char*> complaints(batch);
    weft::parallel_for(batch, divide_up(task_elements, elements), [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t item = first; item < last; ++item) complaints[item] = run(item);
    });
    const auto first = std::ranges::find_if(complaints, [](const char* complaint) { return complaint != nullptr; });
    if (first != complaints.end()) fail(op, "{}", at_place(*first, first - complaints.begin()));
  } catch (const std::bad_alloc&) {
    fail(op, "expected room for copies of its matrices, got too little memory");
  }
}

}  // namespace weft::detail
