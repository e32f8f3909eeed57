/// @file
/// Where the time goes, and where a NaN was born.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace detail {
struct Recording;
}

/// Names the ops that this thread calls until the scope ends, and their gradients, in profiles and in the report of a
/// NaN.
class LabelScope {
 public:
  /// Inside another label it reads "outer/inner". Each distinct label is kept for the life of the process.
  [[nodiscard]] explicit LabelScope(std::string_view label);
  /// Restores the label from before.
  ~LabelScope();
  LabelScope(const LabelScope&) = delete;
  LabelScope& operator=(const LabelScope&) = delete;

 private:
  const char* outer_;
};

/// What a ProfileScope has measured. No time is counted twice.
struct Profile {
  /// All launches of one kernel.
  struct Kernel {
    std::string label;   ///< The labels and the layers' names of its ops.
    std::string kind;    ///< As explain gives it.
    std::string stores;  ///< Likewise.
    std::string ops;     ///< The public ops of which it computes a part; `relu.grad` is relu's gradient.
    std::int64_t calls;  ///< How often it was launched.
    double ms;           ///< Of all calls.
    double share;        ///< Of kernels_ms, from 0 to 1.
    std::int64_t bytes;  ///< Read and written by all calls, each element counted once.
    double gflops;       ///< Its rate in GFLOP/s. A native kernel is credited with the work of its composition.
  };
  std::vector<Kernel> kernels;  ///< The costliest first.
  double total_ms;              ///< Since the scope began, less the profiler's own planning.
  double kernels_ms;            ///< In all kernels.
  double building_ms;           ///< In ops and in grad, which make graphs.
  double planning_ms;           ///< In finding a graph's plan in the cache, or in making it.
  double compiling_ms;          ///< In preparing a new plan's kernels, machine code included.
};
/// Prints a table.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

/// Times what weft does on every thread, until the scope ends. WEFT_PROFILE=FILE traces a whole run.
class ProfileScope {
 public:
  /// Starts recording.
  [[nodiscard]] ProfileScope();
  /// Ends it.
  ~ProfileScope();
  ProfileScope(const ProfileScope&) = delete;
  ProfileScope& operator=(const ProfileScope&) = delete;

  /// What it has measured so far.
  Profile report() const;
  /// Writes the first 500,000 events as a Chrome trace-event file, which Perfetto opens.
  void write_trace(const std::string& path) const;

 private:
  std::unique_ptr<detail::Recording> recording_;
};
/// Prints its report.
std::ostream& operator<<(std::ostream& out, const ProfileScope& scope);

/// Until the scope ends, an evaluation on this thread whose result holds a NaN throws an Error that says which op made
/// it. WEFT_FIND_NAN=1 sets the default.
class FindNanScope {
 public:
  /// With `false` it turns the search off, for results that are meant to hold NaN.
  [[nodiscard]] explicit FindNanScope(bool is_on = true);
  /// Restores the choice from before.
  ~FindNanScope();
  FindNanScope(const FindNanScope&) = delete;
  FindNanScope& operator=(const FindNanScope&) = delete;

 private:
  bool was_on_;
};

}  // namespace weft
