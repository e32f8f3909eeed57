#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <vector>

#include <weft/backend.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Options of compare.
struct CompareOptions {
  bool backward = true;  ///< Also compares the gradients of every floating input.
  int repeats = 20;      ///< Timed runs, after one that is not timed.
  std::optional<Backend> first_backend = {}, second_backend = {};  ///< Empty: the current one.
};

/// How two forms of one computation differ in result and in cost.
struct Comparison {
  /// The cost of one form.
  struct Side {
    /// Medians, building the graph included: of the output alone, and of the output with the gradients (or 0).
    double forward_ms, backward_ms;
    /// Of the output, with the gradients if they are compared. The peak is above the bytes live before.
    std::int64_t kernels, peak_bytes;
  };
  Side first, second;   ///< In the order of compare's arguments.
  double output_error;  ///< Largest absolute difference. NaN matches NaN, and is infinitely far from a number.
  std::vector<double> gradient_errors;  ///< One for each input, 0 if it is not floating; none without `backward`.
};
/// Prints a table.
std::ostream& operator<<(std::ostream& out, const Comparison& comparison);

/// Runs two functions on the same inputs and the same fixed cotangent. Calls reset_peak_bytes().
Comparison compare(const Function& first, const Function& second, const Tensors& inputs,
                   const CompareOptions& options = {});

}  // namespace weft
