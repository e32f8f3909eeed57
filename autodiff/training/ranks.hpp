// What optimisers know of weft::mpi, which is a library of its own and may be absent.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <weft/train.hpp>

namespace weft::detail {

/// The mean over the ranks of what `own` returns. If that throws on one rank, the call throws on all.
using RankMean = Tensors (*)(const std::function<Tensors()>& own, double weight);

/// The share that mpi::batches last gave this thread.
struct LastShare {
  std::weak_ptr<const void> epoch;  ///< Until the loop over it ends.
  std::optional<double> rows;
};
LastShare& last_share();

/// The loss's gradients, averaged over the ranks if the parameters have been broadcast. `outputs` are then evaluated
/// with them, or cleared on a rank of weight 0, where they could fail alone. With `averages_loss`, the loss follows the
/// gradients.
Tensors gradients_of_all_ranks(const char* op, const Tensor& loss, const Parameters& parameters, Tensors& outputs,
                               std::optional<double> weight, bool averages_loss = false);

}  // namespace weft::detail
