/// @file
/// Putting a CustomOp through what weft's own kernels face.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include <weft/autodiff.hpp>
#include <weft/closeness.hpp>

namespace weft {

/// Options of check_op.
struct CheckOpOptions {
  Tolerance tolerance = {};  ///< Between the kernels and the composition. By default it follows the dtype.
  bool gradients = true;     ///< Whether gradients are checked. One that is wrong on purpose needs `false`.
  bool non_finite = true;    ///< Whether NaN and infinity are tried.
  bool same_bits = true;     ///< If not, other orders of the tasks need only stay within the tolerance.
  /// Axes that have one of these sizes in the example keep it, as the 3 of a kernel for RGB must.
  std::vector<std::int64_t> fixed_sizes = {};
  /// Makes inputs that check_op has drawn or cut fit for the op: sorts them, say, or makes a matrix regular.
  std::function<Tensors(const Tensors& inputs)> prepare = {};
};

/// The kinds of fault that check_op finds.
enum class OpFault {
  none,           ///< It found none.
  value,          ///< A result or a saved value differs from the composition's.
  gradient,       ///< A gradient does.
  gradcheck,      ///< The composition's own gradient differs from finite differences.
  non_finite,     ///< A kernel treats NaN or infinity otherwise than the composition.
  unwritten,      ///< It leaves an element of an output unwritten, or reads it first.
  out_of_bounds,  ///< It writes outside its outputs, or reads outside its inputs.
  threads,        ///< Its bits depend on the number of threads, or on their order.
  exception,      ///< It throws for inputs that the composition takes.
};
/// Prints the enumerator's name.
std::ostream& operator<<(std::ostream& out, OpFault fault);

/// What check_op found. It stops at the first fault.
struct OpReport {
  bool ok;              ///< Whether it found no fault.
  OpFault fault;        ///< Of which kind.
  std::string op;       ///< The op's name.
  std::string message;  ///< What is wrong, and at which element; or that the op has no kernel.
  Tensors inputs;       ///< The smallest that it found to show the fault. Else none.
  std::int64_t cases;   ///< How many sets of inputs it tried, leaving out those that the composition refuses.
  /// The same as `ok`.
  explicit operator bool() const { return ok; }
};
/// Prints the verdict, and the inputs of a fault.
std::ostream& operator<<(std::ostream& out, const OpReport& report);

/// Checks an op on `cpu`, from a small example of its inputs. Their sizes are then varied, with values drawn from
/// theirs. Axes of equal size are taken to belong together, and those of size 1 to be meant so.
OpReport check_op(const CustomOp& op, const Tensors& example, const CheckOpOptions& options = {});

}  // namespace weft
