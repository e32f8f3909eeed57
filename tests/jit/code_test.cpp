// The life of generated code: its pages, its variants and its settings.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "backends/cpu/simd/isa.hpp"
#include "backends/plan/plan.hpp"
#include "plan/graphs.hpp"

#if defined(__x86_64__)
namespace weft::test {
namespace {

bool has_compiler() {
  if (cpu::active_isa() == cpu::Isa::baseline) WARN("this CPU has no compiler");
  return cpu::active_isa() != cpu::Isa::baseline;
}

/// Of the process's memory that has these permissions and no file.
std::uint64_t anonymous_bytes(const std::string& permissions) {
  std::ifstream maps("/proc/self/maps");
  std::uint64_t total = 0;
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::uint64_t first = 0, end = 0;
    char dash = 0;
    std::string given, skipped, file;
    fields >> std::hex >> first >> dash >> end >> given >> skipped >> skipped >> skipped >> file;
    if (given == permissions && file.empty()) total += end - first;
  }
  return total;
}

constexpr std::int64_t count = 20'001;

/// Twice min(i, last), by way of a lookup.
Tensor doubled_up_to(std::int64_t last) {
  const Tensor ramp = evaluated(arange(count, DType::f32));
  return gather(ramp, 0, cast(clamp(ramp, 0, last), DType::i64)) * 2;
}

bool is_doubled_up_to(std::int64_t last) {
  const std::vector<float> values = doubled_up_to(last).to_vector<float>();
  for (std::int64_t i = 0; i < count; ++i) {
    if (values[i] != static_cast<float>(2 * std::min(i, last))) return false;
  }
  return true;
}

TEST_CASE("code is never writable, is counted, and serves every plan that has its kernel", "[logged]") {
  if (!has_compiler()) return;
  const Tensor x = input({count}), index = evaluated(cast(abs(x) * 100, DType::i32));
  const std::uint64_t before = anonymous_bytes("r-xp");
  const std::int64_t counted = plan::make_plan(graph_of({gather(x, 0, index) * x}), cpu::device()).held_bytes;
  const std::uint64_t code = anonymous_bytes("r-xp") - before;
  CHECK(code > 0);
  CHECK(static_cast<std::uint64_t>(counted) > code);
  CHECK(anonymous_bytes("rwxp") == 0);
  const plan::Plan other = plan::make_plan(graph_of({gather(x, 0, index) * x, input({3}) + 1}), cpu::device());
  CHECK(anonymous_bytes("r-xp") == before + code);
}

TEST_CASE("the code that no plan holds is bounded") {
  const auto plan_sizes = [](std::int64_t first) {
    const Tensor x = input({4 * count});
    for (std::int64_t size = first; size < first + 2500; ++size)
      plan::make_plan(graph_of({abs(slice(x, 0, 0, size)) * 2}), cpu::device());
    return anonymous_bytes("r-xp");
  };
  const std::uint64_t full = plan_sizes(count);
  CHECK(plan_sizes(2 * count) <= full);
}

TEST_CASE("a small kernel is not compiled") {
  const std::uint64_t before = anonymous_bytes("r-xp");
  check_values(tensor({1, 2, 3}, 3) * 2 + 1, {3, 5, 7});
  CHECK(anonymous_bytes("r-xp") == before);
}

TEST_CASE("bounds that keep changing make no more code, on any number of threads") {
  std::atomic<int> wrong = 0;
  const auto sweep = [&] {
    for (std::int64_t last = 100; last < 110; ++last) wrong += is_doubled_up_to(last) ? 0 : 1;
  };
  {
    const std::array<std::jthread, 3> threads = {std::jthread(sweep), std::jthread(sweep), std::jthread(sweep)};
  }
  CHECK(wrong == 0);
  const std::uint64_t before = anonymous_bytes("r-xp");
  for (std::int64_t last = 200; last < 220; ++last) CHECK(is_doubled_up_to(last));
  CHECK(anonymous_bytes("r-xp") == before);
}

TEST_CASE("an index that a variant cannot prove is still checked") {
  CHECK(is_doubled_up_to(count - 1));
  const Tensor ramp = evaluated(arange(count, DType::f32));
  const auto beyond = [&] { eval({gather(ramp, 0, cast(clamp(ramp + 1, 0, count), DType::i64))}); };
  check_error(beyond, {"gather", "20001"});
}

TEST_CASE("where memory may not be made executable, kernels are interpreted") {
  const std::uint64_t before = anonymous_bytes("r-xp");
  bool is_filtered = false, is_right = false;
  // As systemd's MemoryDenyWriteExecute does, for this thread alone.
  std::jthread([&] {
    std::array<sock_filter, 6> rules = {{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
                                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
    const sock_fprog filter = {rules.size(), rules.data()};
    is_filtered =
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
    const Tensor rows = evaluated(reshape(arange(40'000, DType::f32), {400, 100}));
    is_right = relative_error(slice(rows, 1, 1) - slice(rows, 1, 0, 99), ones({400, 99})) == 0;
  }).join();
  CHECK(is_right);
  if (is_filtered) CHECK(anonymous_bytes("r-xp") == before);
}

TEST_CASE("WEFT_JIT=off makes no code", "[.][off]") {
  CHECK(is_doubled_up_to(100));
  CHECK(anonymous_bytes("r-xp") == 0);
}

TEST_CASE("WEFT_JIT=perf names each loop", "[.][perf]") {
  if (!has_compiler()) return;
  CHECK(is_doubled_up_to(100));
  const std::filesystem::path path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  std::ostringstream names;
  names << std::ifstream(path).rdbuf();
  CHECK(names.str().find(" weft program 20001, ") != std::string::npos);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace weft::test
#endif
