// The little that weft needs of MPI.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/graph/types.hpp"

namespace weft::mpi {

enum class Call : std::int64_t { exit, failure, broadcast, broadcast_module, all_reduce_mean, batches };

/// What a rank is about to do.
struct Intent {
  Call call;
  std::uint64_t arguments = 0;  ///< A hash of those that all ranks must share.
  double amount = 0;            ///< Its own: a weight, or a length.
};

/// Every collective call starts here, so that ranks which disagree get an Error, and not a hang or each other's bytes.
/// Returns all ranks' intents. `shared` names the arguments, for the message.
std::vector<Intent> meet(const Intent& intent, std::string_view shared);

/// In place of meet, so that the others' call throws too.
void report_failure();

/// Runs what can fail on one rank alone. Unreported, a failure would pair the others' call with this rank's next one.
template <class Action>
auto before_meeting(const Action& action) {
  try {
    return action();
  } catch (...) {
    report_failure();
    throw;
  }
}

void broadcast_bytes(Call call, void* bytes, std::int64_t count, int root);

/// Sums `count` elements of f32 or f64, a multiple of size(), over the ranks. Each sum is made on one rank alone.
void add_up(void* elements, std::int64_t count, DType dtype);

}  // namespace weft::mpi
