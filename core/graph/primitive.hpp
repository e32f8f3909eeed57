// The few ops that every graph is made of. They are closed under differentiation.
#pragma once

#include <cstdint>
#include <string_view>
#include <variant>
#include <vector>

#include "core/graph/definition.hpp"
#include "core/graph/opcode.hpp"

namespace weft::detail {

/// How the op that gathers or scatters wants an index out of range reported. Each such op has one, with static
/// lifetime.
struct IndexCheck {
  std::string_view op;
  /// What the Error says after the op's name.
  std::string (*complaint)(std::int64_t index, std::int64_t size);
};
/// In place of an IndexCheck: the indices are in range and not negative, and are never checked.
inline constexpr const IndexCheck* trusted = nullptr;
[[noreturn]] void throw_bad_index(const IndexCheck& check, std::int64_t index, std::int64_t size);

/// A number of any dtype in one word: the bits of a double if the dtype is floating, else the integer.
using Word = std::int64_t;

namespace prim {

/// Data that exist already.
struct Input {
  /// Only in the planner's graphs. A plan may write to one that is given. One that is shared is the same in all turns
  /// of a scan.
  enum class Role : std::uint8_t { plain, given, shared };
  Role role = Role::plain;
};
/// One number, at every position of the shape. Unless constant, it is an argument to the plan.
struct Scalar {
  Word value;
  bool is_constant;
  /// The zeros that grad gives for an input which no gradient reaches. Optimisers skip such a parameter.
  bool is_absent_gradient = false;
};
/// 0, 1, 2, ... along its one axis.
struct Iota {};
/// Uniform on [0, 1): random_uniform(key, flat index). In a scan, an i64 input of its shape replaces the index.
struct Random {
  std::uint64_t key;
  /// next_sequence() when it was drawn. A copy of the node is still that draw.
  std::uint64_t drawn_at = 0;
};
/// Its input's value, where the tape ends.
struct Leaf {
  /// The value of a Parameter or a Buffer. Any evaluation that passes through it stores it, as it does a tracked leaf.
  bool is_kept = false;
};
/// Elementwise, over inputs of its own shape.
struct Map {
  Opcode opcode;
  /// Only for the additions and negations by which the tape collects a gradient. A user's arithmetic keeps its order.
  bool may_regroup = false;
};
/// Inputs (x, signal) of one shape: x, once the signal is known. No pass takes it for x, so a checkpoint's replay,
/// which starts from these, shares nothing with the forward pass.
struct Barrier {};
struct Reshape {};
/// Axis i of the result is axis axes[i] of the input.
struct Permute {
  Axes axes;
};
/// Stretches axes of size 1; the rank stays.
struct Broadcast {};
/// result[i] = input[start + i * step] on every axis.
struct Slice {
  List<std::int64_t> start, step;
};
/// Inputs (base, x): base with x written, or added, at start + i * step. The adjoint of Slice.
struct Pad {
  List<std::int64_t> start, step;
  bool accumulate;
  bool is_update = false;  ///< Made by slice_update: see is_free_update.
};
struct Concat {
  int axis;
  List<std::int64_t> starts;  ///< Where each input begins, and then where the last one ends.
};
/// Inputs (source, index). The result has the index's shape; the source's other axes match it or have size 1.
struct Gather {
  int axis;
  const IndexCheck* check;
};
/// Inputs (base, index, values), the last two of one shape. The adjoint of Gather, added to base.
struct ScatterAdd {
  int axis;
  const IndexCheck* check;
};
/// Over the axes that have size 1 in the result; the rank stays.
struct Reduce {
  Reduction reduction;
  bool may_regroup = false;  ///< As for a Map: only the sum that is a broadcast's gradient.
};
/// [..., m, k] x [..., k, n], floating, with equal leading axes.
struct Matmul {
  bool rounds = false;  ///< Whether f32 factors may be rounded to bf16.
};

struct Call;
/// Builds a gradient Call's decomposition. It lives in autodiff, which backends cannot see.
using Derivation = Tensor (*)(const Call& call, const Tensors& inputs);
/// An op with a definition, or one of its derivatives. Each entry of `wrt` differentiates what stands before it
/// with respect to that input, and appends the cotangent to the inputs.
struct Call {
  DefinitionPtr definition;
  Impl impl;
  List<int> wrt = {};
  Derivation derive = nullptr;
  int result = 0;       ///< Which one, of a CustomDefinition's.
  bool rounds = false;  ///< As for a Matmul, for the products that it has.

  Tensor decompose(const Tensors& inputs) const {
    return wrt.empty() ? definition->decompose_result(inputs, result) : derive(*this, inputs);
  }
};

}  // namespace prim

using Primitive = std::variant<prim::Input, prim::Scalar, prim::Iota, prim::Random, prim::Leaf, prim::Map,
                               prim::Barrier, prim::Reshape, prim::Permute, prim::Broadcast, prim::Slice, prim::Pad,
                               prim::Concat, prim::Gather, prim::ScatterAdd, prim::Reduce, prim::Matmul, prim::Call>;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

template <class... Kinds>
bool is_any_of(const Primitive& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}
/// Views only change how their input is addressed.
inline bool is_view(const Primitive& op) {
  return is_any_of<prim::Reshape, prim::Permute, prim::Broadcast, prim::Slice>(op);
}
std::string name_of(const Primitive& op);

}  // namespace weft::detail
