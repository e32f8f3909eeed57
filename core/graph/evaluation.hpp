// The one upward seam: core declares these, with eval and <weft/backend.hpp>, and backends define them.
#pragma once

#include <weft/backend.hpp>

namespace weft::detail {

/// Where this thread evaluates.
Backend current_backend();

}  // namespace weft::detail
