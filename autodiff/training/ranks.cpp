#include "autodiff/training/ranks.hpp"

#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {

LastShare& last_share() {
  thread_local LastShare share;
  return share;
}

Tensors gradients_of_all_ranks(const char* op, const Tensor& loss, const Parameters& parameters, Tensors& outputs,
                               std::optional<double> weight, bool averages_loss) {
  const auto own_terms = [&] {
    Tensors terms = gradients_of(op, loss, parameters);
    if (averages_loss) terms.push_back(loss);
    return terms;
  };
  const auto is_broadcast = [](const Parameter& parameter) {
    return ParameterAccess::slot(parameter).is_broadcast.load();
  };
  const auto shared = std::ranges::find_if(parameters, is_broadcast);
  if (shared == parameters.end() && last_share().epoch.expired()) return own_terms();
  if (const auto alone = std::ranges::find_if_not(parameters, is_broadcast); alone != parameters.end()) {
    fail(op,
         "expected parameters that all ranks share, got parameter {}, which was never broadcast, so each rank would "
         "train its own; call mpi::broadcast(model) first",
         alone - parameters.begin());
  }
  const RankMean mean = ParameterAccess::slot(*shared).rank_mean;
  if (mean == nullptr) return own_terms();
  const double rows = weight.value_or(last_share().rows.value_or(1));
  if (rows == 0) outputs.clear();
  return mean(
      [&] {
        Tensors terms = own_terms(), all = terms;
        all.insert(all.end(), outputs.begin(), outputs.end());
        if (rows > 0) eval(all);
        return terms;
      },
      rows);
}

}  // namespace weft::detail
