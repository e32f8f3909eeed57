#include <weft/arrange.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

// Both operands have the result's dtype, equal leading axes and at least two axes.
Tensor multiply_stacks(const Tensor& a, const Tensor& b) {
  const Shape shape = with_size(a.shape(), a.rank() - 1, b.size(-1));
  if (is_floating(a.dtype())) return make_node(prim::Matmul{current_origin.rounds}, {shape, a.dtype()}, {a, b});
  // The product kernels take no integers; the planner makes one program of the products and their sum.
  const std::int64_t count = numel(part(shape, 0, a.rank() - 2));
  const Tensor products =
      reshaped(a, {count, a.size(-2), a.size(-1), 1}) * reshaped(b, {count, 1, b.size(-2), b.size(-1)});
  return as_dtype(reshaped(sum(products, 2), shape), a.dtype());
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const OpScope scope("matmul");
  const Shape& left = type_of("matmul", a).shape;
  const Shape& right = type_of("matmul", b).shape;
  if (left.empty() || right.empty() || left[-1] != right[right.size() > 1 ? -2 : 0]) {
    fail("matmul", "expected [..., m, k] and [..., k, n], got {} and {}", left, right);
  }
  const DType dtype = promote(a.dtype(), b.dtype());
  const std::int64_t m = left.size() > 1 ? left[-2] : 1;
  const std::int64_t k = left[-1];
  const std::int64_t n = right.size() > 1 ? right[-1] : 1;
  const Shape batch = broadcast_shapes("matmul", part(left, 0, rank_of(left) - 2), part(right, 0, rank_of(right) - 2));
  Shape shape = left.size() > 1 ? appended(batch, m) : batch;
  if (right.size() > 1) shape = appended(shape, n);
  for (const Shape& matrix : {Shape{m, k}, Shape{k, n}, Shape{m, n}}) check_shape("matmul", joined(batch, matrix));

  // One tall product is faster than a stack, and b's gradient then needs no sum over the stack.
  if (right.size() <= 2) {
    return reshaped(
        multiply_stacks(reshaped(as_dtype(a, dtype), {numel(batch) * m, k}), reshaped(as_dtype(b, dtype), {k, n})),
        shape);
  }
  return reshaped(multiply_stacks(broadcast_to(as_dtype(a, dtype), joined(batch, {m, k})),
                                  broadcast_to(as_dtype(b, dtype), joined(batch, {k, n}))),
                  shape);
}

}  // namespace weft
