// What optimisers and modules need of a Parameter beyond its public face.
#pragma once

#include <map>
#include <string_view>

#include <weft/train.hpp>

namespace weft::detail {

struct ParameterAccess {
  /// The same for every copy.
  static const void* identity(const Parameter& parameter) { return parameter.slot_.get(); }
  /// Tracked, even if the parameter is frozen.
  static Tensor leaf(const Parameter& parameter);
};

/// While a thread has one, these tensors stand for the parameters of those identities, and layers keep no statistics.
using StandIns = std::map<const void*, Tensor>;
inline constinit thread_local const StandIns* parameter_stand_ins = nullptr;

/// `value`, as a Parameter or a Buffer holds it: a kept leaf.
Tensor slot_leaf(std::string_view op, const Tensor& value, bool is_tracked);

/// In a floating dtype. It converts on the host, since not every device has f64.
Tensor from_doubles(std::span<const double> values, const Shape& shape, DType dtype);

/// Throws unless there is at least one, and none twice.
void check_distinct(std::string_view op, const Parameters& parameters);
/// grad, which throws if no gradient reaches any of them.
Tensors gradients_of(std::string_view op, const Tensor& loss, const Parameters& parameters);

/// `given`, evaluated, off the tape and in the dtypes of `current`, whose names and shapes it must have.
/// One Error lists everything that does not fit.
NamedTensors matched_state(const NamedTensors& current, const NamedTensors& given);
/// The whole number of at least 0 that `state` has under `key`.
std::int64_t stored_count(const NamedTensors& state, const std::string& key);

}  // namespace weft::detail
