// An optimiser's state, and the part of it that differs among the update rules.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include <weft/train.hpp>

#include "autodiff/training/stored_state.hpp"
#include "core/graph/node.hpp"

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

inline constexpr double unclipped = std::numeric_limits<double>::infinity();

/// The options that every update rule has.
struct CommonOptions {
  double learning_rate, weight_decay, clip_norm;
  bool skips_non_finite;

  void check(std::string_view op) const;
  StoredOptions stored() {
    return {{"weight_decay", &weight_decay}, {"clip_norm", &clip_norm}, {"skip_non_finite", &skips_non_finite}};
  }
};

struct OptimizerState {
  /// What is kept for each parameter.
  struct Record {
    int group;
    Tensors moments;  ///< In the order of moment_names.
    /// Those that passed while it was frozen or unused, or before its group was added.
    std::int64_t missed_steps;
  };

  /// `moment_names` become keys of state(), so they can never change.
  template <class Options>
  OptimizerState(const char* op, const Parameters& trained, const Options& options,
                 std::vector<std::string> moment_names)
      : name(op),
        moment_names(std::move(moment_names)),
        common{options.learning_rate, options.weight_decay, options.clip_norm.value_or(unclipped),
               options.skip_non_finite} {
    common.check(op);
    add_group(op, trained, {});
  }
  virtual ~OptimizerState() { decide_statistics(Standing::counts); }

  /// The numbers that a step needs. Parameters with equal settings share them, as scalar tensors.
  virtual std::vector<double> coefficients(const StepSettings& step) const = 0;
  /// Appends one parameter's next moments and then its next value, all off the tape.
  virtual void update(const Update& update, Tensors& results) const = 0;
  /// The rule's own options, but for those that only decide which moments there are.
  virtual StoredOptions own_options() = 0;
  virtual void check_own_options(std::string_view op) const = 0;

  void decide_statistics(Standing standing) {
    for (const Tensor& statistic : std::exchange(undecided_statistics, {}))
      TensorAccess::node(statistic)->standing = standing;
  }
  void add_group(const char* op, const Parameters& added, const GroupOptions& options);

  const char* const name;
  const std::vector<std::string> moment_names;
  const std::uint64_t made_at = next_sequence();
  CommonOptions common;
  Parameters parameters;
  std::vector<Record> records;
  std::vector<GroupOptions> groups;
  std::vector<std::optional<double>> first_rates;  ///< As add_group got them, for a checkpoint that has none.
  RateSchedule schedule;
  bool awaits_schedule = false;  ///< The loaded state had one, and this has none.
  Tensors accumulated;           ///< A gradient for each parameter, or none at all.
  Tensors undecided_statistics;  ///< BatchNorm's, from the forward passes of a step that may be skipped.
  /// What this step and the last have evaluated, as far as the user keeps it.
  std::vector<std::weak_ptr<const Node>> outputs, last_outputs;
  std::int64_t steps = 0, skipped_steps = 0;
};

}  // namespace weft::detail
