/// @file
/// Checking gradients against finite differences.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>

#include <weft/module.hpp>
#include <weft/tensor.hpp>

namespace weft {

/// Options of gradcheck.
struct GradcheckOptions {
  int order = 1;            ///< 2 also checks the derivatives of the gradients.
  double step = 1e-6;       ///< Of the first finite differences. Others are tried where those are rough.
  double tolerance = 1e-5;  ///< Relative to each derivative. The error of its finite difference is allowed on top.
  /// For large inputs: checks each along this many random directions, such as 4, in place of every element.
  int directions = 0;
};

/// What gradcheck found. Where f gives several numbers, the values are derivatives of a fixed weighted sum of them.
struct GradcheckReport {
  bool ok;  ///< Whether the derivatives could be judged, and worst_error is within the tolerance.
  std::int64_t
      checked;  ///< Derivatives compared at the inputs: one for each element or direction, and order, less the kinks.
  std::int64_t kinks;    ///< Places where f has no derivative. They are judged a little to either side.
  double worst_error;    ///< In the tolerance's terms.
  std::int64_t input;    ///< Where the worst error is. -1 is the cotangent, on which the gradients depend as well.
  std::int64_t element;  ///< The place in that input, row-major. -1 is a whole direction.
  double analytic;       ///< The gradient there.
  double numeric;        ///< The finite difference there.
  std::int64_t checked_nearby = 0;  ///< Those of the kinks that were judged to at least one side.
  std::string obstacle = {};        ///< If derivatives could not be judged: why, and what to do. Else empty.
  Shape coordinates = {};           ///< Of `element`, by axis.
  std::string name = {};            ///< Of `input`, if it is a named parameter.
  /// The same as `ok`.
  explicit operator bool() const { return ok; }
};
/// Names the input, the element and both values.
std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

/// Checks every floating input against finite differences, in f64 whatever dtype it came in.
/// Calls f twice for most elements and some tens of times at a kink, so keep the inputs small or set `directions`.
GradcheckReport gradcheck(const Function& f, const Tensors& inputs, const GradcheckOptions& options = {});
/// Checks a model: `loss` builds its graph anew at each call, while copies in f64 stand for the parameters.
/// Every call draws the same random numbers. Parameters and running statistics are left as they were.
GradcheckReport gradcheck(const std::function<Tensor()>& loss, const Parameters& parameters,
                          const GradcheckOptions& options = {});
/// The same, and the report names the parameter.
GradcheckReport gradcheck(const std::function<Tensor()>& loss, const nn::NamedParameters& parameters,
                          const GradcheckOptions& options = {});

}  // namespace weft
