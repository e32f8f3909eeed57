// Makers of primitive nodes, for ops and gradient rules. Arguments are trusted: public ops check them first.
#pragma once

#include <weft/elementwise.hpp>

#include "core/error.hpp"
#include "core/graph/node.hpp"
#include "ops/checks.hpp"

namespace weft::detail {

/// A number that is compiled into the plan. It must not come from the user, or each value would build a plan.
Tensor constant(double value, DType dtype, const Shape& shape = {});
/// A number that is passed to the plan when it runs.
Tensor scalar(Word value, const TensorType& type);
/// `value` converted to `dtype`, as cast would.
Word to_word(double value, DType dtype);
/// The same, and an integer past 2^53 keeps its last bits.
Word exact_word(PlainNumber value, DType dtype);

/// The same value as a tracked node of its own that, unlike a leaf, lets gradients through to `x`.
Tensor tracked_alias(const Tensor& x);
/// For a public op that may have had nothing to do. A tracked result must be a node of its own, or the gradient for it
/// would take in every other use of the input.
Tensor distinct_from(const Tensor& input, Tensor result);

// These give x itself if it has that dtype or shape already, as do the makers of views and reductions below.
Tensor as_dtype(const Tensor& x, DType dtype);
/// In floating(x.dtype()). `op` is named if x holds nothing.
Tensor as_floating(std::string_view op, const Tensor& x);
Tensor reshaped(const Tensor& x, const Shape& shape);

/// Broadcasts the operands, whose dtypes are right already; `op` is named if their shapes clash.
Tensor map(std::string_view op, Opcode opcode, Inputs&& operands);
/// See the opcodes of these names.
Tensor chain_multiply(const Tensor& cotangent, const Tensor& slope);
Tensor chain_divide(const Tensor& cotangent, const Tensor& divisor);
Tensor absorbing_multiply(const Tensor& a, const Tensor& b);
/// NumPy's broadcast to a shape that is known to fit.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Sums over the axes that have size 1 in `shape`, which has x's rank. The dtype stays.
Tensor sum_to(const Tensor& x, const Shape& shape);
Tensor reduce(Reduction reduction, const Tensor& x, const Shape& shape);

/// A strided window on every axis at once: see prim::Slice.
Tensor window(const Tensor& x, const Shape& start, const Shape& step, const Shape& shape);
/// `base` with `x` written over, or added to, such a window: see prim::Pad.
Tensor place(const Tensor& base, const Tensor& x, const Shape& start, const Shape& step, bool accumulate);
/// The same two, for the window of a Slice or a Pad.
Tensor window(const Tensor& x, prim::Slice where, const Shape& shape);
Tensor place(const Tensor& base, const Tensor& x, prim::Slice where, bool accumulate);
/// See prim::Gather. The index is i32 or i64.
Tensor take(const Tensor& source, int axis, const Tensor& index, const IndexCheck* check = trusted);
/// See prim::ScatterAdd.
Tensor add_at(const Tensor& base, int axis, const Tensor& index, const Tensor& values,
              const IndexCheck* check = trusted);

/// Set while vmap calls its function, so that each example can get its own draw.
inline constinit thread_local bool traces_an_example = false;

/// Set while scan calls its body, so that each turn can get its own draws.
struct TurnSeed {
  Tensor seed;  ///< An i64 scalar: where the turn's draws start in each key's stream.
  bool is_used = false;
};
inline constinit thread_local TurnSeed* turn_seed = nullptr;

/// While set, the ops that this thread calls are composed, whatever their Impl.
inline constinit thread_local bool composes_every_call = false;

/// A Call. `type` is what the definition's decomposition gives for these inputs. Checks the shape and `impl`.
Tensor call(DefinitionPtr definition, Inputs&& inputs, const TensorType& type, Impl impl = Impl::automatic);

}  // namespace weft::detail
