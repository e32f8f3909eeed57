// The tables of calls that drive the oracle test and the benchmark. ../README.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <weft/weft.hpp>

namespace weft::cases {

/// One row, with its arrays.
struct Case {
  std::string name, op, source;
  std::map<std::string, std::string> options;
  NamedTensors arrays;  ///< By role: "in0", "out", ...

  /// The arrays `role`0, `role`1, ..., as far as they go.
  Tensors numbered(const std::string& role) const;
  double number(const std::string& key, double fallback = 0) const;
  bool flag(const std::string& key) const { return number(key) != 0; }
  /// An option that is a list of integers.
  Shape list(const std::string& key, const Shape& fallback = {}) const;
  void set_list(const std::string& key, const Shape& values);
  /// Whether the op takes an Impl.
  bool has_two_forms() const;
};

/// Reads STEM.tsv and STEM.safetensors.
std::vector<Case> read_cases(const std::filesystem::path& stem);

SampleOptions sample_options(const Case& row);
/// The row's op as a function of its inputs. The options are parsed here, not at each call.
Function operation(const Case& row, Impl impl);

}  // namespace weft::cases
