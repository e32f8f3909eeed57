#include "core/locks.hpp"

#include <pthread.h>

#include <array>

namespace weft::detail {
namespace {

struct alignas(64) LoneMutex {
  std::mutex mutex;
};
constinit std::array<LoneMutex, static_cast<std::size_t>(Lock::pool) + 1> mutexes = {};

void lock_all() {
  for (LoneMutex& lone : mutexes) lone.mutex.lock();
}
void unlock_all() {
  for (LoneMutex& lone : mutexes) lone.mutex.unlock();
}

// Before any static object of the program's can use weft, since a fork runs later handlers first.
[[gnu::constructor(101)]] void guard_forks() { pthread_atfork(lock_all, unlock_all, unlock_all); }

}  // namespace

std::mutex& mutex_of(Lock lock) { return mutexes[static_cast<std::size_t>(lock)].mutex; }

}  // namespace weft::detail
