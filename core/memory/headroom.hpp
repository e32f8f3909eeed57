// Asking, before code runs that cannot survive a failed allocation, whether `ulimit -v` or `ulimit -d` leaves room.
// Without such a limit the answer is yes.
#pragma once

#include <cstddef>

namespace weft::detail {

/// Whether that much can be mapped afresh, as a thread's stack is. Empties the pool if that helps.
bool can_map(std::size_t bytes);
/// Whether small objects can take that much more of the heap. Empties the pool if that helps.
bool can_allocate(std::size_t bytes);

}  // namespace weft::detail
