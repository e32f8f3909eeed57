#include "bench/measure.hpp"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <vector>

namespace weft::bench {

double median_ms(const std::function<void()>& call, const Effort& effort) {
  for (int i = 0; i < effort.warm_up; ++i) call();
  std::vector<double> times;
  for (double total = 0; times.size() < effort.calls || total < effort.seconds; total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    call();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return 1e3 * (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

std::size_t bytes_of(const Tensors& tensors) {
  std::size_t total = 0;
  for (const Tensor& x : tensors) {
    const bool wide = x.dtype() == DType::i64 || x.dtype() == DType::f64;
    const bool narrow = x.dtype() == DType::boolean || x.dtype() == DType::u8;
    total += static_cast<std::size_t>(x.numel()) * (wide ? 8 : narrow ? 1 : 4);
  }
  return total;
}

double memory_floor_ms(std::size_t read, std::size_t written, int threads, const Effort& effort) {
  constexpr std::size_t bytes_per_task = 64 << 10;
  const std::vector<char> source(read, 1);
  std::vector<char> target(written);
  const std::size_t tasks = (read + written) / bytes_per_task + 1;
  // The C library's memchr and memset use the widest loads and stores that the CPU has.
  const auto stream = [&](std::size_t task) {
    const std::size_t from = read * task / tasks;
    const std::size_t to = written * task / tasks;
    const bool found = std::memchr(source.data() + from, 0, read * (task + 1) / tasks - from) != nullptr;
    std::memset(target.data() + to, found ? 0 : 1, written * (task + 1) / tasks - to);
  };
  tbb::task_arena arena(threads);
  return arena.execute([&] { return median_ms([&] { tbb::parallel_for(std::size_t{0}, tasks, stream); }, effort); });
}

}  // namespace weft::bench
