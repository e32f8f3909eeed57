/// @file
/// Functions of functions: mapping over a batch, loops, whole derivatives, and trading time for memory.
#pragma once

#include <optional>
#include <vector>

#include <weft/tensor.hpp>

namespace weft {

/// A computation with several results.
using ListFunction = std::function<Tensors(const Tensors&)>;

namespace detail {
template <class F>
concept GivesList = std::is_invocable_r_v<Tensors, F&, const Tensors&>;
ListFunction vmap_list(ListFunction f, std::optional<std::vector<std::optional<int>>> axes);
ListFunction checkpoint_list(ListFunction f);
}  // namespace detail

/// A function that gives f's results for each position along axis 0 of its inputs, stacked on axis 0.
/// f is called once, and its graph is rewritten; so it cannot read the values of what is mapped.
Function vmap(Function f);
/// The same along an axis for each input. An input with std::nullopt is given whole to every call.
Function vmap(Function f, std::vector<std::optional<int>> axes);
/// For a function with several results.
template <detail::GivesList F>
ListFunction vmap(F f) {
  return detail::vmap_list(std::move(f), std::nullopt);
}
/// The same along an axis for each input.
template <detail::GivesList F>
ListFunction vmap(F f, std::vector<std::optional<int>> axes) {
  return detail::vmap_list(std::move(f), std::move(axes));
}

/// What one turn of a scan gives, and what the whole scan does: `const auto [carry, outputs] = scan(...);`
struct Scanned {
  Tensors carry;         ///< What the next turn gets. Of the whole scan: what the last turn gave.
  Tensors outputs = {};  ///< Of the whole scan: each turn's, stacked on axis 0.
};
/// Options of scan.
struct ScanOptions {
  std::optional<std::int64_t> steps = {};  ///< How many turns. Needed only if there are no inputs.
  bool reverse = false;  ///< The turns go from the last position to the first. Output t still belongs to input t.
  bool checkpoint =
      false;  ///< A gradient runs the turns twice, and its memory grows only with the root of their count.
};
/// Runs `body` for each position along axis 0 of the inputs, and hands the carry from each turn to the next.
/// `body` is called once, and its graph is run for every turn; so it cannot read the values of the carry or the inputs.
/// Gradients reach what it captures too.
Scanned scan(const std::function<Scanned(const Tensors& carry, const Tensors& inputs)>& body, const Tensors& carry,
             const Tensors& inputs, const ScanOptions& options = {});

/// For each input, the derivative of every element of f's result by each of its own: [*output, *input].
Tensors jacobian(const Function& f, const Tensors& inputs);
/// Block [i][j] has the second derivatives by inputs i and j: [*output, *input i, *input j].
std::vector<Tensors> hessian(const Function& f, const Tensors& inputs);

/// The same function, whose intermediates a backward pass computes again instead of holding them. That replays the
/// graph that f made, with its random draws, and does not call f. Gradients reach what f captures too.
Function checkpoint(Function f);
/// For a function with several results, which share one replay.
template <detail::GivesList F>
ListFunction checkpoint(F f) {
  return detail::checkpoint_list(std::move(f));
}

}  // namespace weft
