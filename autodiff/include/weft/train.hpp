/// @file
/// Parameters, optimisers and minibatches.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <vector>

#include <weft/autodiff.hpp>
#include <weft/elementwise.hpp>
#include <weft/tensor.hpp>

namespace weft {

namespace detail {
struct ParameterAccess;
struct OptimizerState;
}  // namespace detail

/// The only mutable thing. Copies share one slot; an expression takes the value of that moment.
class Parameter {
 public:
  /// A new slot. The floating tensor fixes its shape and dtype.
  explicit Parameter(const Tensor& initial);
  /// Shares the slot. Moving does the same, so no Parameter is ever empty.
  Parameter(const Parameter&) = default;
  /// Points this handle at another slot. To change the value, use assign.
  Parameter& operator=(const Parameter&) = default;

  /// Tracked; the same leaf until the next assign.
  operator Tensor() const;
  /// The size of every axis.
  Shape shape() const;
  /// The element type.
  DType dtype() const;
  /// Detached.
  Tensor value() const;
  /// Replaces the value with one of the same shape, converted to this dtype.
  void assign(const Tensor& value);

 private:
  friend struct detail::ParameterAccess;
  struct Slot;
  std::shared_ptr<Slot> slot_;
};
/// A list of parameters.
using Parameters = std::vector<Parameter>;

/// Gradients with respect to the parameters' current values. A template, so that grad(loss, {p}) stays unambiguous.
template <std::same_as<Parameters> P>
Tensors grad(const Tensor& scalar, const P& parameters) {
  return grad(scalar, Tensors(parameters.begin(), parameters.end()));
}

/// The common face of Sgd and Adam; users do not derive from it. A call that throws changes nothing.
class Optimizer {
 public:
  /// Copies share their state.
  Optimizer(const Optimizer&) = default;
  /// Shares the other's state from now on.
  Optimizer& operator=(const Optimizer&) = default;
  /// The parameters keep their values.
  virtual ~Optimizer();

  /// Differentiates, updates and evaluates in one pass, `loss` and `also` included.
  void step(const Tensor& loss, const Tensors& also = {});
  /// For gradients that the caller clipped or smoothed: one for each parameter, in order.
  void apply(const Tensors& gradients);
  /// Holds from the next step on, and builds no new plan.
  void set_learning_rate(double rate);
  /// The count of steps, the learning rate and each parameter's moments.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen.
  void load_state(const NamedTensors& state);

 private:
  friend struct Sgd;
  friend struct Adam;
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state);

  std::shared_ptr<detail::OptimizerState> state_;
};

/// Options of Sgd.
struct SgdOptions {
  double learning_rate = 0.01;  ///< What the gradient is scaled by.
  double momentum = 0;          ///< The share of the last update that carries over.
  double weight_decay = 0;      ///< Times the parameter, it is added to the gradient.
};
/// Options of Adam.
struct AdamOptions {
  double learning_rate = 1e-3;  ///< About the length of a step.
  double beta1 = 0.9;           ///< The decay of the gradient's running mean.
  double beta2 = 0.999;         ///< The decay of its running mean square.
  double epsilon = 1e-8;        ///< Added to the root of that.
  double weight_decay = 0;      ///< Decoupled, as in AdamW.
};
/// Stochastic gradient descent, with momentum if asked for.
struct Sgd : Optimizer {
  /// Takes at least one parameter, and none twice.
  explicit Sgd(Parameters parameters, const SgdOptions& options = {});
};
/// Adam, or AdamW if there is weight decay.
struct Adam : Optimizer {
  /// Takes at least one parameter, and none twice.
  explicit Adam(Parameters parameters, const AdamOptions& options = {});
};

/// Scales all gradients by one factor, so that together their Euclidean norm is at most `max_norm`.
Tensors clip_by_norm(const Tensors& gradients, double max_norm);

/// One epoch of minibatches along axis 0, made as they are reached:
/// `for (const Tensors& batch : batches({x, y}, 64))`. The last may be smaller.
struct Batches {
 private:
  struct Epoch;

 public:
  /// A position in the epoch. It may outlive its Batches.
  struct Iterator {
    /// The same rows of each tensor.
    Tensors operator*() const;
    /// Moves to the next batch.
    Iterator& operator++();
    /// The same position in the same epoch.
    bool operator==(const Iterator&) const = default;

   private:
    friend struct Batches;
    std::shared_ptr<const Epoch> epoch_;
    std::int64_t index_ = 0;
  };
  /// The first batch.
  Iterator begin() const;
  /// One past the last batch.
  Iterator end() const;
  /// The number of batches.
  std::int64_t size() const;

 private:
  friend Batches batches(const Tensors& data, std::int64_t size, bool shuffle);
  std::shared_ptr<const Epoch> epoch_;
};
/// Cuts tensors of equal length into batches of `size` rows. Shuffling draws from this thread's generator.
Batches batches(const Tensors& data, std::int64_t size, bool shuffle = true);

}  // namespace weft
