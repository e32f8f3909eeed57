#include "support/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

namespace example {
namespace {

constexpr std::int64_t bar_width = 24;
constexpr std::chrono::milliseconds redraw_interval{100};
constexpr const char* erase_line = "\r\033[K";

}  // namespace

Progress::Progress(std::string label, std::int64_t total)
    : label_(std::move(label)), total_(std::max<std::int64_t>(total, 1)), on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::cerr << erase_line << std::flush;
}

void Progress::advance(const std::string& note, std::int64_t steps) {
  done_ = std::clamp<std::int64_t>(done_ + steps, 0, total_);
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;
  const std::int64_t filled = bar_width * done_ / total_;
  std::cerr << erase_line + label_ + " [" + std::string(filled, '#') + std::string(bar_width - filled, '.') + "] " +
                   std::to_string(100 * done_ / total_) + "% " + note
            << std::flush;
}

}  // namespace example
