// Makers of primitive nodes, for ops and gradient rules. Arguments are trusted: public ops check them first.
#pragma once

#include <weft/elementwise.hpp>

#include "core/error.hpp"
#include "core/node.hpp"

namespace weft::detail {

/// A number that is compiled into the plan. It must not come from the user, or each value would build a plan.
Tensor constant(double value, DType dtype, const Shape& shape = {});
/// A number that is passed to the plan when it runs.
Tensor scalar(Word value, const TensorType& type);
/// `value` converted to `dtype`, as cast would.
Word to_word(double value, DType dtype);

/// Broadcasts the operands, whose dtypes are right already; `op` is named if their shapes clash.
Tensor map(std::string_view op, Opcode opcode, Tensors operands);
/// NumPy's broadcast to a shape that is known to fit.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Sums over the axes that have size 1 in `shape`, which has x's rank. The dtype stays.
Tensor sum_to(const Tensor& x, const Shape& shape);
Tensor reduce(Reduction reduction, const Tensor& x, const Shape& shape);

/// A strided window on every axis at once: see prim::Slice.
Tensor window(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape);
/// `base` with `x` written over, or added to, such a window: see prim::Pad.
Tensor place(const Tensor& base, const Tensor& x, const Shape& start, const Shape& step, bool accumulate);
/// See prim::Gather. The index is i32 or i64.
Tensor take(const Tensor& source, int axis, const Tensor& index, IndexCheck check = IndexCheck::trusted);
/// See prim::ScatterAdd.
Tensor add_at(const Tensor& base, int axis, const Tensor& index, const Tensor& values,
              IndexCheck check = IndexCheck::trusted);

/// A Call. `type` is what the definition's decomposition gives for these inputs. Checks the shape and `impl`.
Tensor call(DefinitionPtr definition, Tensors inputs, const TensorType& type, Impl impl = Impl::automatic);

}  // namespace weft::detail
