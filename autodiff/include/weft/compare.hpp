/// @file
/// Comparing two forms of one computation.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include <weft/backend.hpp>
#include <weft/closeness.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Options of compare.
struct CompareOptions {
  bool backward = true;                        ///< Also compares the gradients of every floating input.
  int repeats = 20;                            ///< Timed runs, after one that is not timed.
  std::optional<Backend> first_backend = {};   ///< Where the first runs. Empty: the current one.
  std::optional<Backend> second_backend = {};  ///< Where the second runs.
  Tolerance tolerance = {};  ///< For the verdict. By default it follows the dtype, and the rounding that f64 shows.
  bool against_f64 =
      true;  ///< Also runs the first function in f64 with every op composed, or the second if that fails.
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
  /// The verdict on the output, or on one gradient.
  struct Result {
    std::string name;                        ///< "output", or "gradient 1".
    int input;                               ///< Whose gradient it is; -1 for the output.
    Closeness closeness;                     ///< Of the second form, as `actual`, to the first.
    std::optional<double> first_error = {};  ///< The largest absolute difference from the run in f64, if there was one.
    std::optional<double> second_error = {};  ///< Likewise.
    std::optional<double> exact = {};         ///< What that run has at the worst element.
  };
  Side first;                   ///< Of compare's first function.
  Side second;                  ///< Of its second.
  std::vector<Result> results;  ///< The output's, and then that of each floating input's gradient.
  /// Whether the two forms agree in all of those.
  explicit operator bool() const;
};
/// Prints a table, and the verdict.
std::ostream& operator<<(std::ostream& out, const Comparison& comparison);

/// Runs two functions on the same inputs and the same fixed cotangent. Calls reset_peak_bytes().
Comparison compare(const Function& first, const Function& second, const Tensors& inputs,
                   const CompareOptions& options = {});

}  // namespace weft
