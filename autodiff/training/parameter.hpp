// What optimisers and modules need of a Parameter beyond its public face.
#pragma once

#include <map>
#include <string_view>

#include <weft/train.hpp>

#include "autodiff/training/ranks.hpp"
#include "core/graph/node.hpp"

namespace weft::detail {

struct ParameterSlot {
  explicit ParameterSlot(const Tensor& initial);

  const TensorType type;
  const std::shared_ptr<Lineage> lineage;
  /// It stands for a weight that an option turned off, and modules do not list it.
  bool is_left_out = false;
  /// mpi::broadcast sets both, but a lone rank needs no mean.
  std::atomic<bool> is_broadcast = false;
  std::atomic<RankMean> rank_mean = nullptr;
  /// next_sequence() when its module last put other parameters in its place, or 0.
  std::atomic<std::uint64_t> replaced_at = 0;

  // Guarded by Lock::parameters.
  Tensor leaf;
  Tensor frozen;  ///< The leaf off the tape, or nothing.
  std::vector<std::shared_ptr<const ParameterSlot>> successors;
};

struct ParameterAccess {
  static ParameterSlot& slot(const Parameter& parameter) { return *parameter.slot_; }
  static std::shared_ptr<const ParameterSlot> shared(const Parameter& parameter) { return parameter.slot_; }
  /// The same for every copy.
  static const void* identity(const Parameter& parameter) { return parameter.slot_.get(); }
  /// Tracked, even if the parameter is frozen.
  static Tensor leaf(const Parameter& parameter);
};

/// While a thread has one, these tensors stand for the parameters of those identities, and layers keep no statistics.
using StandIns = std::map<const void*, Tensor>;
inline constinit thread_local const StandIns* parameter_stand_ins = nullptr;

/// `value`, as a Parameter or a Buffer holds it: a kept leaf, in memory that nothing else can change.
Tensor slot_leaf(std::string_view op, const Tensor& value, bool is_tracked);

/// In a floating dtype. It converts on the host, since not every device has f64.
Tensor from_doubles(std::span<const double> values, const Shape& shape, DType dtype);

/// Throws unless there is at least one, and none twice.
void check_distinct(std::string_view op, const Parameters& parameters);
/// grad, which throws if no gradient reaches any of them.
Tensors gradients_of(std::string_view op, const Tensor& loss, const Parameters& parameters);

}  // namespace weft::detail
