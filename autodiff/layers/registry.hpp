// A module's members.
#pragma once

#include <atomic>
#include <string>
#include <variant>
#include <vector>

#include "autodiff/layers/buffer.hpp"
#include "autodiff/training/parameter.hpp"

namespace weft::detail {

/// A parameter or a buffer, under its dotted name.
struct NamedSlot {
  std::string name;
  std::variant<Parameter, nn::Buffer> slot;

  const Parameter* parameter() const { return std::get_if<Parameter>(&slot); }
  const void* identity() const {
    return parameter() != nullptr ? ParameterAccess::identity(*parameter())
                                  : BufferAccess::identity(std::get<nn::Buffer>(slot));
  }
  Tensor value() const {
    return std::visit([](const auto& either) { return either.value(); }, slot);
  }
  void assign(const Tensor& value) {
    std::visit([&](auto& either) { either.assign(value); }, slot);
  }
};

}  // namespace weft::detail

namespace weft::nn {

// Layers are kept by reference, so a layer that grows after it was added is still listed whole.
struct Module::Registry {
  struct Member {
    std::string name;
    std::variant<Parameter, Buffer, std::shared_ptr<Registry>> content;

    Registry* layer() const { return content.index() == 2 ? std::get<2>(content).get() : nullptr; }
  };

  /// Its own and its layers', under every name that they have.
  std::vector<detail::NamedSlot> slots(const std::string& prefix = "") const;
  /// Each under its first name.
  std::vector<detail::NamedSlot> distinct_slots() const;
  bool reaches(const Registry* other) const;
  void add(Member added);
  void set_training(bool flag);
  /// Names it and the layers below it.
  void set_dotted_name(const std::string& name);

  std::vector<Member> members;
  std::atomic<bool> is_training = true;
  std::atomic<bool> was_replaced = false;
  /// In the module that it was last added to, and those around that. For the origin of its ops.
  std::atomic<const char*> dotted_name = nullptr;
};

}  // namespace weft::nn
