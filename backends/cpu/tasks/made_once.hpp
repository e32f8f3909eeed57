#pragma once

#include <atomic>
#include <memory>

#include "core/profile/timer.hpp"

namespace weft::cpu {

/// A kernel's variant that is made when it is first wanted. It takes no lock, which a forked child could inherit: two
/// threads may both make it, and the first stays.
template <class T>
class MadeOnce {
 public:
  MadeOnce() = default;
  MadeOnce(const MadeOnce&) = delete;
  MadeOnce& operator=(const MadeOnce&) = delete;
  ~MadeOnce() { delete value_.load(); }

  template <class Make>
  const T& get(const Make& make) {
    const T* value = value_.load();
    if (value != nullptr) return *value;
    const detail::Timer timer(detail::Phase::compiling);
    auto made = std::make_unique<const T>(make());
    return value_.compare_exchange_strong(value, made.get()) ? *made.release() : *value;
  }

 private:
  std::atomic<const T*> value_ = nullptr;
};

}  // namespace weft::cpu
