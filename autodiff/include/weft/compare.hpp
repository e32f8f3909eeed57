/// @file
/// Comparing two forms of one computation.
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
  bool backward = true;                        ///< Also compares the gradients of every floating input.
  int repeats = 20;                            ///< Timed runs, after one that is not timed.
  std::optional<Backend> first_backend = {};   ///< Where the first runs. Empty: the current one.
  std::optional<Backend> second_backend = {};  ///< Where the second runs.
};

/// How two forms of one computation differ in result and in cost.
struct Comparison {
  /// The cost of one form.
  struct Side {
    double forward_ms;        ///< The median time of the output alone, building the graph included.
    double backward_ms;       ///< That of the output with the gradients, or 0.
    std::int64_t kernels;     ///< For the output, with the gradients if they are compared.
    std::int64_t peak_bytes;  ///< Likewise, above the bytes live before.
  };
  Side first;           ///< Of compare's first function.
  Side second;          ///< Of its second.
  double output_error;  ///< Largest absolute difference. NaN matches NaN, and is infinitely far from a number.
  std::vector<double> gradient_errors;  ///< One for each input, 0 if it is not floating; none without `backward`.
};
/// Prints a table.
std::ostream& operator<<(std::ostream& out, const Comparison& comparison);

/// Runs two functions on the same inputs and the same fixed cotangent. Calls reset_peak_bytes().
Comparison compare(const Function& first, const Function& second, const Tensors& inputs,
                   const CompareOptions& options = {});

}  // namespace weft
