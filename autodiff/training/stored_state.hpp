// What the load_state of modules and optimisers share.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <weft/tensor.hpp>

namespace weft::detail {

/// `given`, evaluated, off the tape, in memory of its own and in the dtypes of `current`, whose names and shapes it
/// must have. One Error lists everything that does not fit.
NamedTensors matched_state(const NamedTensors& current, const NamedTensors& given);
/// Options as a checkpoint has them: f64 scalars by name. One that a file lacks keeps its value, so older files load.
class StoredOptions {
 public:
  using Place = std::variant<double*, bool*, std::int64_t*>;
  StoredOptions(std::initializer_list<std::pair<const char*, Place>> places) : places_(places) {}

  void save(NamedTensors& state) const;
  /// Takes the names that `given` lacks out of `expected`.
  void allow_missing(const NamedTensors& given, NamedTensors& expected) const;
  /// From what matched_state gave. The caller checks the values.
  void load(const NamedTensors& loaded) const;

 private:
  std::vector<std::pair<const char*, Place>> places_;
};

/// The whole number of at least 0 that `state` has under `key`.
std::int64_t stored_count(const NamedTensors& state, const std::string& key);

}  // namespace weft::detail
