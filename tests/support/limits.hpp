// Running out of resources on purpose.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

namespace weft::test {

/// Lowers one of the process's limits while it lives.
class ResourceLimit {
 public:
  ResourceLimit(decltype(RLIMIT_AS) resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &old_);
    const rlimit lowered = {most, old_.rlim_max};
    setrlimit(resource, &lowered);
  }
  ResourceLimit(const ResourceLimit&) = delete;
  ResourceLimit& operator=(const ResourceLimit&) = delete;
  ~ResourceLimit() { setrlimit(resource_, &old_); }

 private:
  decltype(RLIMIT_AS) resource_;
  rlimit old_ = {};
};

/// In bytes. 0 where it cannot be limited: a sanitizer reserves terabytes, and aborts when an allocation fails,
/// and QEMU ignores the limit.
inline rlim_t address_space_in_use() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * static_cast<rlim_t>(sysconf(_SC_PAGESIZE));
  constexpr rlim_t terabyte = rlim_t{1} << 40;
  const ResourceLimit trial(RLIMIT_AS, terabyte);
  rlimit taken = {};
  getrlimit(RLIMIT_AS, &taken);
  return bytes > terabyte || taken.rlim_cur > terabyte ? 0 : bytes;
}

}  // namespace weft::test
