// Timing a call, by the same rule as timing.py.
#pragma once

#include <cstddef>
#include <functional>

#include <weft/weft.hpp>

namespace weft::bench {

/// The least that a median is taken over.
struct Effort {
  int warm_up = 3;
  std::size_t calls = 9;
  double seconds = 0.3;
};

double median_ms(const std::function<void()>& call, const Effort& effort);

std::size_t bytes_of(const Tensors& tensors);

/// The time merely to read `read` bytes and write `written` bytes once, on `threads` threads.
double memory_floor_ms(std::size_t read, std::size_t written, int threads, const Effort& effort);

}  // namespace weft::bench
