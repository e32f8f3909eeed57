#include "autodiff/training/stored_state.hpp"

#include <cmath>

#include <weft/creation.hpp>

#include "autodiff/training/parameter.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {

NamedTensors matched_state(const NamedTensors& current, const NamedTensors& given) {
  std::vector<std::string> faults;
  for (const auto& [name, expected] : current) {
    const auto found = given.find(name);
    if (found == given.end() || !holds_value(found->second)) {
      faults.push_back(fmt::format("missing '{}'", name));
    } else if (found->second.shape() != expected.shape()) {
      faults.push_back(fmt::format("'{}' of shape {} in place of {}", name, found->second.shape(), expected.shape()));
    }
  }
  for (const auto& [name, tensor] : given) {
    if (!current.contains(name)) faults.push_back(fmt::format("extra '{}'", name));
  }
  if (!faults.empty())
    fail("load_state", "expected the names and shapes of state(), got {}", fmt::to_string(fmt::join(faults, "; ")));

  NamedTensors matched;
  Tensors all;
  for (const auto& [name, tensor] : given) all.push_back(detach(cast(tensor, current.at(name).dtype())));
  eval(all);
  auto value = all.begin();
  for (const auto& [name, tensor] : given) matched[name] = slot_leaf("load_state", *value++, false);
  return matched;
}

std::int64_t stored_count(const NamedTensors& state, const std::string& key) {
  constexpr double most = 0x1p53;
  const double count = state.at(key).item();
  if (!(count >= 0 && count <= most) || count != std::floor(count)) {
    fail("load_state", "expected '{}' to be a count, got {}", key, count);
  }
  return static_cast<std::int64_t>(count);
}

void StoredOptions::save(NamedTensors& state) const {
  for (const auto& [name, place] : places_)
    state[name] =
        from_data(std::vector{std::visit([](auto* value) { return static_cast<double>(*value); }, place)}, {});
}

void StoredOptions::allow_missing(const NamedTensors& given, NamedTensors& expected) const {
  for (const auto& [name, place] : places_) {
    if (!given.contains(name)) expected.erase(name);
  }
}

void StoredOptions::load(const NamedTensors& loaded) const {
  for (const auto& [name, place] : places_) {
    if (const auto found = loaded.find(name); found != loaded.end())
      std::visit([&]<class T>(T* value) { *value = convert<T>(found->second.item()); }, place);
  }
}

}  // namespace weft::detail
