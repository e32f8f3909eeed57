#include <cmath>
#include <numbers>
#include <utility>

#include <weft/train.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

RateSchedule warmup_schedule(std::int64_t steps, RateSchedule then) {
  if (steps < 0) fail("warmup_schedule", "expected at least 0 steps, got {}", steps);
  return [steps, then = std::move(then)](std::int64_t step) {
    if (step < steps) return static_cast<double>(step + 1) / static_cast<double>(steps);
    return then ? then(step - steps) : 1.0;
  };
}

RateSchedule cosine_schedule(std::int64_t steps, double last) {
  if (steps < 1) fail("cosine_schedule", "expected at least 1 step, got {}", steps);
  check_amount("cosine_schedule", "last factor", last);
  return [steps, last](std::int64_t step) {
    const double done = static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
    return last + (1 - last) * (1 + std::cos(std::numbers::pi * done)) / 2;
  };
}

RateSchedule step_schedule(std::int64_t period, double gamma) {
  if (period < 1) fail("step_schedule", "expected a period of at least 1 step, got {}", period);
  check_amount("step_schedule", "gamma", gamma);
  return [period, gamma](std::int64_t step) {
    const std::int64_t periods = step / period;
    return std::pow(gamma, static_cast<double>(periods));
  };
}

}  // namespace weft
