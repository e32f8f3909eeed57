// The part of an optimiser that differs between Sgd and Adam.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <weft/train.hpp>

namespace weft::detail {

struct OptimizerState {
  /// `moment_names` become keys of state(), so they can never change.
  OptimizerState(const char* op, Parameters parameters, double learning_rate, std::vector<std::string> moment_names);
  virtual ~OptimizerState() = default;

  /// The numbers that step number `steps + 1` needs. All parameters of a dtype share them, as scalar tensors.
  virtual std::vector<double> coefficients() const = 0;
  /// Appends one parameter's next moments and then its next value, all off the tape.
  virtual void update(const Tensor& value, const Tensor& gradient, const Tensors& moments, const Tensors& coefficients,
                      Tensors& results) const = 0;

  const Parameters parameters;
  const std::vector<std::string> moment_names;
  std::vector<Tensors> moments;  ///< For each parameter, in the order of moment_names.
  double learning_rate;
  std::int64_t steps = 0;
};

/// Throws unless `value` is finite and at least 0.
void check_amount(const char* op, const char* what, double value);

}  // namespace weft::detail
