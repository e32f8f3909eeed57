/// @file
/// Functions of functions: mapping over a batch, whole derivatives, and trading time for memory.
#pragma once

#include <optional>
#include <vector>

#include <weft/tensor.hpp>

namespace weft {

/// A function that gives f's results for each position along axis 0 of its inputs, stacked on axis 0.
/// f is called once, and its graph is rewritten; so it cannot read the values of what is mapped.
Function vmap(Function f);
/// The same along an axis for each input. An input with std::nullopt is given whole to every call.
Function vmap(Function f, std::vector<std::optional<int>> axes);

/// For each input, the derivative of every element of f's result by each of its own: [*output, *input].
Tensors jacobian(const Function& f, const Tensors& inputs);
/// Block [i][j] has the second derivatives by inputs i and j: [*output, *input i, *input j].
std::vector<Tensors> hessian(const Function& f, const Tensors& inputs);

/// The same function, whose intermediates a backward pass computes again instead of holding them. That replays the
/// graph that f made, with its random draws, and does not call f. Gradients reach what f captures too.
Function checkpoint(Function f);

}  // namespace weft
