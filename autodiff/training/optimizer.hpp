// An optimiser's state, and the part of it that differs among the update rules.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <weft/train.hpp>

namespace weft::detail {

/// What a step is for one parameter.
struct StepSettings {
  double learning_rate, weight_decay;
  std::int64_t number;  ///< From 1, among the steps that this parameter has taken.
};

struct Update {
  const Tensor &value, &gradient;
  const Tensors &moments, &coefficients;
  bool decays;
};

struct OptimizerState {
  /// What is kept for each parameter.
  struct Record {
    int group;
    Tensors moments;  ///< In the order of moment_names.
    /// Those that passed while it was frozen, or before its group was added.
    std::int64_t missed_steps;
  };

  /// `moment_names` become keys of state(), so they can never change.
  template <class Options>
  OptimizerState(const char* op, Parameters trained, const Options& options, std::vector<std::string> moment_names)
      : name(op),
        moment_names(std::move(moment_names)),
        learning_rate(options.learning_rate),
        weight_decay(options.weight_decay),
        skips_non_finite(options.skip_non_finite) {
    add_group(op, std::move(trained), {});
  }
  virtual ~OptimizerState() = default;

  /// The numbers that a step needs. Parameters with equal settings share them, as scalar tensors.
  virtual std::vector<double> coefficients(const StepSettings& step) const = 0;
  /// Appends one parameter's next moments and then its next value, all off the tape.
  virtual void update(const Update& update, Tensors& results) const = 0;

  void add_group(const char* op, Parameters added, const GroupOptions& options);

  const char* const name;
  const std::vector<std::string> moment_names;
  double learning_rate;
  const double weight_decay;
  const bool skips_non_finite;
  Parameters parameters;
  std::vector<Record> records;
  std::vector<GroupOptions> groups;
  std::vector<std::optional<double>> first_rates;  ///< As add_group got them, for a checkpoint that has none.
  RateSchedule schedule;
  Tensors accumulated;  ///< A gradient for each parameter, or none at all.
  std::int64_t steps = 0, skipped_steps = 0;
};

}  // namespace weft::detail
