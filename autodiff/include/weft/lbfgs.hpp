/// @file
/// A quasi-Newton optimiser, for smooth losses without minibatches.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <weft/train.hpp>

namespace weft {

namespace detail {
struct LBFGSState;
}

/// Options of LBFGS. For a loss, a gradient or parameters smaller than 1, the tolerances shrink in proportion.
struct LBFGSOptions {
  double learning_rate = 1;                   ///< The share of the quasi-Newton step to take, or to try first.
  std::int64_t max_iter = 20;                 ///< Iterations in one step.
  std::optional<std::int64_t> max_eval = {};  ///< No iteration starts after this many losses; by default 1.25 max_iter.
  double tolerance_grad = 1e-7;               ///< A step ends when no gradient is larger.
  double tolerance_change = 1e-9;             ///< Or when the loss, or every parameter, changes by less.
  std::int64_t history_size = 100;            ///< How many earlier iterations shape the next.
  bool line_search = false;                   ///< Searches for a length that meets the strong Wolfe conditions.
};

/// Limited-memory BFGS. Copies share their state, and a call that throws changes nothing.
class LBFGS {
 public:
  /// Takes at least one parameter, and none twice.
  explicit LBFGS(Parameters parameters, const LBFGSOptions& options = {});
  /// Shares the state. Moving does the same.
  LBFGS(const LBFGS&) = default;
  /// Shares the other's state from now on.
  LBFGS& operator=(const LBFGS&) = default;

  /// Makes up to max_iter iterations, and returns the loss from before them. `loss` is called many times, and must
  /// build the same function of the parameters' values each time.
  Tensor step(const std::function<Tensor()>& loss);
  /// The count of iterations, the options and the history.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen.
  void load_state(const NamedTensors& state);

 private:
  std::shared_ptr<detail::LBFGSState> state_;
};

}  // namespace weft
