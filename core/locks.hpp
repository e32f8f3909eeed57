// The process-wide mutexes. A fork takes them all first, so that the child inherits none that another thread held.
#pragma once

#include <cstdint>
#include <mutex>

namespace weft::detail {

/// A thread that holds one may take only later ones.
enum class Lock : std::uint8_t { parameters, plans, threads, graph, profile, log, names, shapes, layouts, pool };

std::mutex& mutex_of(Lock lock);

}  // namespace weft::detail
