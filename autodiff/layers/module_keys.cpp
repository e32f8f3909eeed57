// A module in a checkpoint.
#include <map>
#include <ostream>

#include <weft/reduction.hpp>

#include "autodiff/layers/registry.hpp"
#include "autodiff/training/stored_state.hpp"
#include "ops/primitives.hpp"

namespace weft::nn {

using namespace detail;

namespace {

/// Many published files lack BatchNorm's counter, and PyTorch loads those.
bool may_be_missing(const NamedSlot& slot) {
  return slot.parameter() == nullptr && ("." + slot.name).ends_with(".num_batches_tracked");
}

NamedTensors what_fits(const NamedTensors& current, const NamedTensors& given, LoadReport& report) {
  NamedTensors fitting;
  for (const auto& [name, tensor] : given) {
    if (!current.contains(name)) {
      report.unexpected.push_back(name);
    } else if (holds_value(tensor) && tensor.shape() != current.at(name).shape()) {
      report.misshapen.push_back(name);
    } else if (holds_value(tensor)) {
      fitting[name] = tensor;
    }
  }
  return fitting;
}

}  // namespace

NamedTensors Module::state() const {
  NamedTensors named;
  for (const NamedSlot& slot : registry_->slots()) named[slot.name] = slot.value();
  return named;
}

LoadReport Module::load_state(const NamedTensors& state, const LoadOptions& options) {
  LoadReport report;
  const NamedTensors given = options.strict ? state : what_fits(this->state(), state, report);
  // A tied parameter has several names, of which safetensors.torch.save_model keeps one.
  std::vector<NamedSlot> slots = registry_->slots();
  std::map<const void*, std::string> sources;
  for (const NamedSlot& slot : slots) {
    if (given.contains(slot.name)) sources.try_emplace(slot.identity(), slot.name);
  }
  NamedTensors expected;
  for (const NamedSlot& slot : slots) {
    const bool is_missing = !sources.contains(slot.identity()) && !may_be_missing(slot);
    if (given.contains(slot.name) || (is_missing && options.strict)) {
      expected[slot.name] = slot.value();
    } else if (is_missing && std::ranges::count(report.misshapen, slot.name) == 0) {
      report.missing.push_back(slot.name);
    }
  }
  const NamedTensors loaded = matched_state(expected, given);
  for (const NamedSlot& slot : slots) {
    if (!loaded.contains(slot.name) || slot.name == sources.at(slot.identity())) continue;
    const std::string& source = sources.at(slot.identity());
    const Tensor &a = loaded.at(source), &b = loaded.at(slot.name);
    if (any(not_equal(a, b) & !(is_nan(a) & is_nan(b))).item() != 0) {
      fail("load_state", "expected equal values for the tied parameters '{}' and '{}', got different ones", source,
           slot.name);
    }
  }
  for (NamedSlot& slot : slots) {
    if (loaded.contains(slot.name)) slot.assign(loaded.at(slot.name));
  }
  return report;
}

std::ostream& operator<<(std::ostream& out, const LoadReport& report) {
  const auto line = [](const char* kind, const std::vector<std::string>& names) {
    return fmt::format("{}: {}\n", kind, names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
  };
  return out << line("missing", report.missing) << line("unexpected", report.unexpected)
             << line("misshapen", report.misshapen);
}

}  // namespace weft::nn
