/// @file
/// What layers are made of: modules, and the buffers that they hold beside their parameters.
#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <weft/train.hpp>

namespace weft::detail {
struct BufferAccess;
class LayerScope;
}  // namespace weft::detail

/// Layers. Names, shapes and initial distributions are PyTorch's, so its checkpoints load ("head.weight").
namespace weft::nn {

/// A module's state that is saved and loaded, but not trained. Copies share one slot, as a Parameter's do.
class Buffer {
 public:
  /// A new slot. The tensor, of any dtype, fixes its shape and dtype.
  explicit Buffer(const Tensor& initial);
  /// Shares the slot. Moving does the same, so no Buffer is ever empty.
  Buffer(const Buffer&) = default;
  /// Points this handle at another slot. To change the value, use assign.
  Buffer& operator=(const Buffer&) = default;

  /// The value of this moment, off the tape.
  operator Tensor() const;
  /// The same.
  Tensor value() const;
  /// The size of every axis.
  Shape shape() const;
  /// The element type.
  DType dtype() const;
  /// Replaces the value with one of the same shape, converted to this dtype.
  void assign(const Tensor& value);

 private:
  friend struct detail::BufferAccess;
  struct Slot;
  std::shared_ptr<Slot> slot_;
};

/// Parameters with their dotted names.
using NamedParameters = std::vector<std::pair<std::string, Parameter>>;

/// Options of Module::load_state.
struct LoadOptions {
  bool strict = true;  ///< Whether a name that is missing, unexpected or misshapen throws.
};
/// The names that a lenient load_state skipped.
struct LoadReport {
  std::vector<std::string> missing = {};     ///< The module has them, and the state does not.
  std::vector<std::string> unexpected = {};  ///< The state has them, and the module does not.
  std::vector<std::string> misshapen = {};   ///< Both have them, in different shapes.
};
/// Prints the three lists, a line each.
std::ostream& operator<<(std::ostream& out, const LoadReport& report);

/// Declaring a member registers it: `Linear head = add("head", Linear(90, 10));`
class Module {
 public:
  /// No members yet, and in training mode.
  Module();
  /// Copies of a module share its parameters and its training flag.
  Module(const Module&) = default;
  /// Shares the other's parameters and flag from now on. A module whose layer was replaced so refuses to list it.
  Module& operator=(const Module& other);

  /// Its own and its layers', in the order of registration. One that was added twice is listed once.
  Parameters parameters() const;
  /// The same list, with each one's first dotted name.
  NamedParameters named_parameters() const;
  /// Every parameter's and buffer's value, under its dotted name.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen. One name is enough for a tied parameter.
  /// With `.strict = false`, loads what fits, leaves the rest as it is, and says what that was.
  LoadReport load_state(const NamedTensors& state, const LoadOptions& options = {});
  /// A table of the parameters and buffers, with their shapes and totals. Printing a module prints this.
  std::string summary() const;
  /// Freezes or thaws every parameter. Running statistics follow set_training instead.
  void set_frozen(bool is_frozen);
  /// Sets the flag that Dropout and BatchNorm read, here and in every layer below.
  void set_training(bool is_training);
  /// True until set_training(false).
  bool is_training() const;

 protected:
  /// Registers a layer, a Parameter or a Buffer under a name, and hands it back.
  template <class LayerOrParameter>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): by value, so that a layer may be move-only.
  LayerOrParameter add(const std::string& name, LayerOrParameter member) {
    add_member(name, member);
    return member;
  }

 private:
  friend class detail::LayerScope;
  struct Registry;
  void add_member(const std::string& name, const Parameter& parameter);
  void add_member(const std::string& name, const Buffer& buffer);
  void add_member(const std::string& name, const Module& layer);

  std::shared_ptr<Registry> registry_;
};

/// Prints its summary.
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace weft::nn
