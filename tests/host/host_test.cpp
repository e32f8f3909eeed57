// weft inside a program that forks, has a CPU quota, or uses TBB itself.
#include <sys/wait.h>
#include <tbb/global_control.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "backends/cpu/tasks/quota.hpp"
#include "support/limits.hpp"
#include "support/tensors.hpp"

namespace weft::test {
namespace {

/// Takes the planner, the pool and the threads, and is true if all went well.
bool works(std::int64_t rows) {
  const Tensor image = resize(ones({1, 1, 50, 50}), {rows, 300});
  return std::abs(mean(matmul(image, ones({300, 64}))).item() - 300) < 0.01;
}

TEST_CASE("a child that is forked while other threads evaluate can evaluate too") {
  // The sanitizers' own locks do not survive a fork.
  if (address_space_in_use() == 0) return;
  const std::jthread busy([](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) works(200 + i % 600);
  });
  int successes = 0;
  for (int i = 0; i < 100; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(works(300) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    REQUIRE(status == 0);
    successes += works(300) ? 1 : 0;
  }
  CHECK(successes == 100);
}

TEST_CASE("the program can finalize TBB after it has used weft, and use weft after that") {
  for (const int threads : {2, 3, 2}) {
    tbb::task_scheduler_handle scheduler(tbb::attach{});
    set_num_threads(threads);
    CHECK(works(600));
    CHECK(tbb::finalize(scheduler, std::nothrow));
  }
}

TEST_CASE("the tightest CPU quota above the process counts") {
  namespace fs = std::filesystem;
  const auto quota_with = [](std::initializer_list<std::pair<const char*, const char*>> files) {
    const fs::path root = fs::temp_directory_path() / ("weft-quota-" + std::to_string(getpid()));
    for (const auto& [name, text] : files) {
      fs::create_directories((root / name).parent_path());
      std::ofstream(root / name) << text << '\n';
    }
    const int quota = cpu::cpu_quota(root).value_or(0);
    fs::remove_all(root);
    return quota;
  };
  CHECK(quota_with({}) == 0);
  CHECK(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}) == 0);
  CHECK(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "150000 100000"}}) == 2);
  CHECK(quota_with({{"proc/self/cgroup", "0::/pod/job"},
                    {"sys/fs/cgroup/pod/cpu.max", "300000 100000"},
                    {"sys/fs/cgroup/pod/job/cpu.max", "800000 100000"}}) == 3);
  CHECK(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/outer"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}) == 1);
  CHECK(quota_with({{"proc/self/cgroup", "4:cpu:/"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}) == 0);
}

}  // namespace
}  // namespace weft::test
