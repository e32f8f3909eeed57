/// @file
/// What layers are made of: modules, and the buffers that they hold beside their parameters.
#pragma once

#include <concepts>
#include <deque>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <weft/train.hpp>

namespace weft::detail {
struct BufferAccess;
struct ModuleAccess;
struct Registry;
}  // namespace weft::detail

/// Layers. Keys, shapes and initial distributions are PyTorch's, so its checkpoints load ("head.weight").
namespace weft::nn {

/// A module's state that is saved and loaded, but not trained. Copies share one slot, as a Parameter's do.
class Buffer {
 public:
  /// A new slot. The tensor, of any dtype, fixes its shape and dtype.
  explicit Buffer(const Tensor& initial);
  /// Shares the slot.
  Buffer(const Buffer& other);
  /// Shares it too, so no Buffer is ever empty.
  // NOLINTNEXTLINE(performance-move-constructor-init)
  Buffer(Buffer&& other) noexcept : slot_(other.slot_), seat_(std::move(other.seat_)) {}
  /// Points this handle at another slot, as for a Parameter. To change the value, use assign.
  Buffer& operator=(Buffer other);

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
  friend class Module;
  struct Slot;
  std::shared_ptr<Slot> slot_;
  detail::Seat seat_;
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
  Module(const Module& other);
  /// The other still shares them.
  Module(Module&& other) noexcept;
  /// Shares the other's parameters and flag from now on. If this is a member of a module, that module lists the new
  /// layer in its place, or throws if it has copies.
  Module& operator=(Module other);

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
  template <class Member>
  std::decay_t<Member> add(const std::string& name, Member&& member) {
    std::decay_t<Member> result = std::forward<Member>(member);
    const std::size_t place = add_member(name, result);
    give_seat(seat_of(result), place);
    // If the result is dropped, the variable that was passed is the member.
    if constexpr (std::is_same_v<Member, std::decay_t<Member>&>) offer_seat(seat_of(member), place);
    return result;
  }

 private:
  friend struct detail::ModuleAccess;
  friend class Sequential;
  template <std::derived_from<Module> Layer>
  friend class ModuleList;

  std::size_t add_member(const std::string& name, const Parameter& parameter);
  std::size_t add_member(const std::string& name, const Buffer& buffer);
  std::size_t add_member(const std::string& name, const Module& layer);
  static detail::Seat& seat_of(Parameter& parameter) { return parameter.seat_; }
  static detail::Seat& seat_of(Buffer& buffer) { return buffer.seat_; }
  static detail::Seat& seat_of(Module& layer) { return layer.seat_; }
  void give_seat(detail::Seat& seat, std::size_t member);
  void offer_seat(detail::Seat& seat, std::size_t member);
  /// Takes a list of members of its own, if copies share it, so that it can grow alone.
  void part_from_copies();

  std::shared_ptr<detail::Registry> registry_;
  std::shared_ptr<detail::ModuleObject> object_;
  detail::Seat seat_;
};

/// Layers of one type, each named by its position. It has no call of its own: loop over it.
template <std::derived_from<Module> Layer>
class ModuleList : public Module {
 public:
  /// Adds a layer at the end. Copies of the list keep their length.
  void push_back(Layer layer) {
    part_from_copies();
    layers_.push_back(add(std::to_string(size()), std::move(layer)));
  }
  /// The number of layers.
  std::size_t size() const { return layers_.size(); }
  /// Throws if there is no such layer.
  const Layer& operator[](std::size_t i) const { return layers_[checked(i)]; }
  /// The same; assigning to it replaces the layer.
  Layer& operator[](std::size_t i) { return layers_[checked(i)]; }
  /// The first layer.
  auto begin() const { return layers_.begin(); }
  /// One past the last.
  auto end() const { return layers_.end(); }

 private:
  std::size_t checked(std::size_t i) const {
    if (i < size()) return i;
    throw Error("ModuleList: expected a position below " + std::to_string(size()) + ", got " + std::to_string(i));
  }

  std::deque<Layer> layers_;
};

}  // namespace weft::nn

namespace weft::detail {
void copy_with_twins(const nn::Module& original, const std::function<void()>& copy);
}

namespace weft::nn {

/// A copy with parameters, buffers and a training flag of its own, such as a target network. Ties stay tied.
template <std::derived_from<Module> Layer>
Layer clone(const Layer& module) {
  std::optional<Layer> twin;
  detail::copy_with_twins(module, [&] { twin.emplace(module); });
  return std::move(*twin);
}

/// Prints its summary.
std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace weft::nn
