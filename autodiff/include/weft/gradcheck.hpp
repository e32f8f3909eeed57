#pragma once

#include <cstdint>
#include <iosfwd>

#include <weft/tensor.hpp>

namespace weft {

/// Options of gradcheck.
struct GradcheckOptions {
  int order = 1;            ///< 2 also checks the derivatives of the gradients.
  double step = 1e-6;       ///< Of the finite differences; rounded down to a power of two, so that adding it is exact.
  double tolerance = 1e-5;  ///< Relative for derivatives above 1, absolute below.
};

/// What gradcheck found. Where f gives several numbers, the values are derivatives of a fixed weighted sum of them.
struct GradcheckReport {
  bool ok;               ///< Whether worst_error is within the tolerance.
  std::int64_t checked;  ///< Derivatives compared: one for each input element and order, less the kinks.
  std::int64_t kinks;    ///< Places where f has no derivative: counted apart, never called wrong.
  double worst_error;    ///< In the tolerance's terms.
  /// Where the worst error is, row-major. Input -1 is the cotangent, on which the gradients depend as well.
  std::int64_t input, element;
  double analytic, numeric;  ///< The two values there.
  /// The same as `ok`.
  explicit operator bool() const { return ok; }
};
/// Names the input, the element and both values.
std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

/// Checks every floating input against finite differences, in f64 whatever dtype it came in.
/// Calls f two to four times for each element, so keep the inputs small.
GradcheckReport gradcheck(const Function& f, const Tensors& inputs, const GradcheckOptions& options = {});

}  // namespace weft
