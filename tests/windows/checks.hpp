// What the window ops' tests share.
#pragma once

#include <functional>
#include <random>

#include "support/tensors.hpp"

namespace weft::test {

using OpWithImpl = std::function<Tensor(const Tensors&, Impl)>;

/// The result, then the gradients of the floating inputs.
Tensors result_and_gradients(const Function& op, const Tensors& inputs, const Tensor& cotangent);

/// Checks that two ways to one result agree, gradients included.
void check_agreement(std::mt19937& random, const Function& first, const Function& second, const Tensors& inputs);
/// The same for an op's fused and composed forms.
void check_forms_agree(std::mt19937& random, const OpWithImpl& op, const Tensors& inputs);
/// Checks <op(x), y> = <x, vjp(y)> for an op that is linear in its first input.
void check_adjoint(std::mt19937& random, const Function& op, const Tensors& inputs);

/// `op` evaluated on the reference backend, gradients included, against the default backend.
void check_against_reference(std::mt19937& random, const Function& op, const Tensors& inputs);

/// Sizes of 1, odd ones, and ones around the widths of vectors and tiles, with a product of at most `most`.
Shape draw_size(std::mt19937& random, int rank, std::int64_t most);
/// Random values: dense, or a transposed, strided or broadcast view.
Tensor draw_tensor(std::mt19937& random, const Shape& shape, DType dtype);

}  // namespace weft::test
