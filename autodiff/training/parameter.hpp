// What optimisers and modules need of a Parameter beyond its public face.
#pragma once

#include <string_view>

#include <weft/train.hpp>

namespace weft::detail {

struct ParameterAccess {
  /// The same for every copy.
  static const void* identity(const Parameter& parameter) { return parameter.slot_.get(); }
};

/// `given`, evaluated, off the tape and in the dtypes of `current`, whose names and shapes it must have.
/// One Error lists everything that does not fit.
NamedTensors matched_state(const NamedTensors& current, const NamedTensors& given);

}  // namespace weft::detail
