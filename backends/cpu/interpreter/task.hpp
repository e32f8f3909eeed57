// One task's walk through its share of a routine's loops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/interpreter/routine.hpp"
#include "backends/cpu/interpreter/scatter_queue.hpp"
#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu {

/// A launch's outputs, with a copy of each private one for every part.
class Outputs {
 public:
  Outputs(const Routine& routine, std::span<detail::Buffer* const> buffers);

  std::byte* of(std::int64_t task, int buffer) const {
    if (copies_.empty() || !copies_[buffer]) return buffers_[buffer]->as<std::byte>();
    return copies_[buffer]->part<std::byte>(task % routine_.tiling.parts);
  }
  void fold_copies() const;

 private:
  const Routine& routine_;
  std::span<detail::Buffer* const> buffers_;
  std::vector<std::optional<PartialResults>> copies_;
};

struct Share {
  const Outputs& outputs;
  std::int64_t task;  ///< range * parts + part.
  /// Only if the tiling has slices: which one, and a queue for each output that needs it.
  std::int64_t slice = 0;
  std::span<std::optional<ScatterQueue>> queues = {};
};

void run_task(const Routine& routine, const plan::Bindings& bindings, const Share& share);

}  // namespace weft::cpu
