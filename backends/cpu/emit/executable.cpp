#include "backends/cpu/emit/executable.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/error.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu::jit {

std::shared_ptr<const std::uint8_t> make_executable(std::span<const std::uint8_t> code) {
  const std::size_t size = code.size();
  void* mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const std::shared_ptr<std::uint8_t> pages(static_cast<std::uint8_t*>(mapped),
                                            [size](void* start) { munmap(start, size); });
  std::ranges::copy(code, pages.get());
  return mprotect(mapped, size, PROT_READ | PROT_EXEC) == 0 ? pages : nullptr;
}

std::int64_t in_whole_pages(std::size_t bytes) {
  const std::int64_t page = sysconf(_SC_PAGESIZE);
  return detail::divide_up(static_cast<std::int64_t>(bytes), page) * page;
}

void name_for_perf(std::span<const std::uint8_t> code, std::string_view name) {
  std::ofstream(fmt::format("/tmp/perf-{}.map", getpid()), std::ios::app)
      << fmt::format("{:x} {:x} {}\n", reinterpret_cast<std::uintptr_t>(code.data()), code.size(), name);
}

}  // namespace weft::cpu::jit
