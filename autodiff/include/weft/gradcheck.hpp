/// @file
/// Checking gradients against finite differences.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include <weft/tensor.hpp>

namespace weft {

/// Options of gradcheck.
struct GradcheckOptions {
  int order = 1;            ///< 2 also checks the derivatives of the gradients.
  double step = 1e-6;       ///< Of the first finite differences. Others are tried where those are rough.
  double tolerance = 1e-5;  ///< Relative to each derivative. The error of its finite difference is allowed on top.
};

/// What gradcheck found. Where f gives several numbers, the values are derivatives of a fixed weighted sum of them.
struct GradcheckReport {
  bool ok;               ///< Whether the derivatives could be judged, and worst_error is within the tolerance.
  std::int64_t checked;  ///< Derivatives compared at the inputs: one for each element and order, less the kinks.
  std::int64_t kinks;    ///< Places where f has no derivative. They are judged a little to either side.
  double worst_error;    ///< In the tolerance's terms.
  std::int64_t input;    ///< Where the worst error is. -1 is the cotangent, on which the gradients depend as well.
  std::int64_t element;  ///< The place in that input, row-major.
  double analytic;       ///< The gradient there.
  double numeric;        ///< The finite difference there.
  std::int64_t checked_nearby = 0;  ///< Those of the kinks that were judged to at least one side.
  std::string obstacle = {};        ///< If derivatives could not be judged: why, and what to do. Else empty.
  /// The same as `ok`.
  explicit operator bool() const { return ok; }
};
/// Names the input, the element and both values.
std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

/// Checks every floating input against finite differences, in f64 whatever dtype it came in.
/// Calls f twice for most elements and some tens of times at a kink, so keep the inputs small.
GradcheckReport gradcheck(const Function& f, const Tensors& inputs, const GradcheckOptions& options = {});

}  // namespace weft
