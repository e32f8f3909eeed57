#include "backends/cpu/tasks/quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

#include "core/graph/types.hpp"

namespace weft::cpu {
namespace {

// No limit is "max" in version 2, which reads as 0, and -1 in version 1.
std::optional<int> quota_of(const std::filesystem::path& group) {
  std::int64_t quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return {};
  return static_cast<int>(std::min<std::int64_t>(detail::divide_up(quota, period), std::numeric_limits<int>::max()));
}

}  // namespace

std::optional<int> cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    // In a container, the group may be mounted as the root under its outer name.
    for (std::filesystem::path group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> quota = quota_of(mount / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace weft::cpu
