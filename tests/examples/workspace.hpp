// Running the examples as a user would.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "support/tensors.hpp"

namespace weft::test {

/// An empty folder to run programs in, removed afterwards.
class Workspace {
 public:
  Workspace();
  Workspace(const Workspace&) = delete;
  ~Workspace();

  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }
  /// Requires that the command succeeds with nothing on standard error, and returns its output.
  std::string run(const std::string& command) const;
  /// Checks that the command exits with 1 and says why in one line that holds `words`.
  void check_refused(const std::string& command, const std::string& words) const;

  struct Outcome {
    int status;
    std::string output, errors;
  };
  /// `settings` are environment variables, as in "WEFT_LOG=debug".
  Outcome execute(const std::string& command, const std::string& settings = "") const;

 private:
  std::filesystem::path folder_;
};

std::string text_of(const std::filesystem::path& path);
/// Up to the first word that is not one.
std::vector<double> numbers_in(const std::string& text);
/// The number that follows `label` in a program's output.
double number_after(const std::string& output, const std::string& label);
/// The cat, in colour, at 120 x 180 pixels.
Tensor photograph();

}  // namespace weft::test
