/// @file
/// Modules and layers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <weft/filters.hpp>
#include <weft/train.hpp>

/// Layers. Names, shapes and initial distributions are PyTorch's, so its checkpoints load ("head.weight").
namespace weft::nn {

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
  /// Every parameter's value, under its dotted name.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen. One name is enough for a tied parameter.
  void load_state(const NamedTensors& state);
  /// Sets the flag that Dropout reads, here and in every layer below.
  void set_training(bool is_training);
  /// True until set_training(false).
  bool is_training() const;

 protected:
  /// Registers a layer or a Parameter under a name, and hands it back.
  template <class LayerOrParameter>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): by value, so that a layer may be move-only.
  LayerOrParameter add(const std::string& name, LayerOrParameter member) {
    add_member(name, member);
    return member;
  }

 private:
  struct Registry;
  void add_member(const std::string& name, const Parameter& parameter);
  void add_member(const std::string& name, const Module& layer);

  std::shared_ptr<Registry> registry_;
};

/// x times the transposed weight, plus the bias.
struct Linear : Module {
  /// Draws both parameters uniformly within 1 / sqrt(in).
  Linear(std::int64_t in, std::int64_t out);
  /// [..., in] -> [..., out].
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< [out, in].
  Parameter bias;    ///< [out].
};

/// A convolution with a bias, channels first.
struct Conv : Module {
  /// The window has an entry for each spatial axis: {3, 3} is 2D.
  Conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options = {});
  /// [N, in, *size] -> [N, out, *new size].
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< [out, in / groups, *window].
  Parameter bias;    ///< [out].

 private:
  ConvOptions options_;
};

/// layer_norm over the last axis, then a learnt scale and shift.
struct LayerNorm : Module {
  /// Starts with a scale of 1 and a shift of 0.
  explicit LayerNorm(std::int64_t features);
  /// [..., features] -> the same shape.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< The scale, [features].
  Parameter bias;    ///< The shift, [features].
};

/// dropout in training mode, and nothing otherwise.
struct Dropout : Module {
  /// The probability of dropping an element, from 0 to 1.
  explicit Dropout(double probability);
  /// Draws a new mask at every call.
  Tensor operator()(const Tensor& x) const;

 private:
  double probability_;
};

}  // namespace weft::nn
