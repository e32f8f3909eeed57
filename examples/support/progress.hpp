#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace example {

/// A progress bar on standard error. It draws only on a terminal, and erases itself when it goes.
class Progress {
 public:
  Progress(std::string label, std::int64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts `steps` more as done; `note` is shown after the bar.
  void advance(const std::string& note = "", std::int64_t steps = 1);

 private:
  std::string label_;
  std::int64_t total_;
  std::int64_t done_ = 0;
  bool on_terminal_;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace example
