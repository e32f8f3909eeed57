#include <atomic>
#include <map>
#include <set>

#include <weft/elementwise.hpp>
#include <weft/nn.hpp>
#include <weft/reduction.hpp>

#include "autodiff/training/parameter.hpp"
#include "core/error.hpp"

namespace weft::nn {

using namespace detail;

// Layers are kept by reference, so a layer that grows after it was added is still listed whole.
struct Module::Registry {
  struct Member {
    std::string name;
    Parameters parameter;  ///< One, or none for a layer.
    std::shared_ptr<Registry> layer;
  };
  using NamedParameters = std::vector<std::pair<std::string, Parameter>>;

  void list_parameters(const std::string& prefix, NamedParameters& list) const {
    for (const Member& member : members) {
      if (member.layer) {
        // Nothing but this list holds the layer any more, so training or saving it would miss the one in use.
        if (member.layer->was_replaced && member.layer.use_count() == 1) {
          fail("Module",
               "expected the layer that was added as '{}{}', got another assigned over it; use its load_state, or add "
               "the new layer to a new module",
               prefix, member.name);
        }
        member.layer->list_parameters(prefix + member.name + ".", list);
      } else {
        list.emplace_back(prefix + member.name, member.parameter[0]);
      }
    }
  }

  NamedParameters named_parameters() const {
    NamedParameters list;
    list_parameters("", list);
    return list;
  }

  bool reaches(const Registry* other) const {
    if (this == other) return true;
    for (const Member& member : members) {
      if (member.layer && member.layer->reaches(other)) return true;
    }
    return false;
  }

  void add(Member added) {
    if (added.name.empty()) fail("add", "expected a name, got an empty one");
    for (const Member& member : members) {
      // "a" beside "a.b" could give two parameters one key.
      if ((added.name + ".").starts_with(member.name + ".") || member.name.starts_with(added.name + ".")) {
        fail("add", "expected a new name, got '{}' after '{}'", added.name, member.name);
      }
    }
    if (added.layer && added.layer->reaches(this)) {
      fail("add", "expected a layer that does not hold this module, got '{}'", added.name);
    }
    members.push_back(std::move(added));
  }

  void set_training(bool flag) {
    is_training = flag;
    for (const Member& member : members) {
      if (member.layer) member.layer->set_training(flag);
    }
  }

  std::vector<Member> members;
  std::atomic<bool> is_training = true;
  std::atomic<bool> was_replaced = false;
};

Module::Module() : registry_(std::make_shared<Registry>()) {}

Module& Module::operator=(const Module& other) {
  if (this == &other || registry_ == other.registry_) return *this;
  registry_->was_replaced = true;
  registry_ = other.registry_;
  return *this;
}

void Module::add_member(const std::string& name, const Parameter& parameter) {
  registry_->add({name, {parameter}, {}});
}
void Module::add_member(const std::string& name, const Module& layer) { registry_->add({name, {}, layer.registry_}); }

Parameters Module::parameters() const {
  Parameters distinct;
  std::set<const void*> seen;
  for (const auto& [name, parameter] : registry_->named_parameters()) {
    if (seen.insert(ParameterAccess::identity(parameter)).second) distinct.push_back(parameter);
  }
  return distinct;
}

NamedTensors Module::state() const {
  NamedTensors named;
  for (const auto& [name, parameter] : registry_->named_parameters()) named[name] = parameter.value();
  return named;
}

void Module::load_state(const NamedTensors& state) {
  // A tied parameter has several names, of which safetensors.torch.save_model keeps one.
  Registry::NamedParameters named = registry_->named_parameters();
  std::map<const void*, std::string> sources;
  for (const auto& [name, parameter] : named) {
    if (state.contains(name)) sources.try_emplace(ParameterAccess::identity(parameter), name);
  }
  NamedTensors expected;
  for (const auto& [name, parameter] : named) {
    if (state.contains(name) || !sources.contains(ParameterAccess::identity(parameter)))
      expected[name] = parameter.value();
  }
  const NamedTensors loaded = matched_state(expected, state);
  for (const auto& [name, parameter] : named) {
    const std::string& source = sources.at(ParameterAccess::identity(parameter));
    if (name == source || !loaded.contains(name)) continue;
    const Tensor &a = loaded.at(source), &b = loaded.at(name);
    if (sum(not_equal(a, b) & !(is_nan(a) & is_nan(b))).item() > 0) {
      fail("load_state", "expected equal values for the tied parameters '{}' and '{}', got different ones", source,
           name);
    }
  }
  for (auto& [name, parameter] : named) parameter.assign(loaded.at(sources.at(ParameterAccess::identity(parameter))));
}

void Module::set_training(bool is_training) { registry_->set_training(is_training); }
bool Module::is_training() const { return registry_->is_training; }

}  // namespace weft::nn
