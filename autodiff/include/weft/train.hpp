/// @file
/// Parameters, optimisers and minibatches.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <weft/autodiff.hpp>
#include <weft/elementwise.hpp>
#include <weft/seat.hpp>
#include <weft/tensor.hpp>

namespace weft {

struct Batches;
namespace nn {
class Module;
}

namespace detail {
/// One of `shares` parts of each of the first `count` batches, with the rows taken in `order` if that holds a tensor.
Batches share_of(const Batches& whole, const Tensor& order, std::int64_t count, int share, int shares);
struct ParameterAccess;
struct ParameterSlot;
struct OptimizerState;
struct MovingAverageState;
}  // namespace detail

/// A tensor to train. Copies share one slot; an expression takes the value of that moment.
class Parameter {
 public:
  /// A new slot. The floating tensor fixes its shape and dtype. Borrowed memory is copied, here and in assign.
  explicit Parameter(const Tensor& initial);
  /// Shares the slot.
  Parameter(const Parameter& other);
  /// Shares it too, so no Parameter is ever empty.
  // NOLINTNEXTLINE(performance-move-constructor-init)
  Parameter(Parameter&& other) noexcept : slot_(other.slot_), seat_(std::move(other.seat_)) {}
  /// Points this handle at another slot. If it is a module's member, the module lists that slot from now on.
  /// To change the value, use assign.
  Parameter& operator=(Parameter other);

  /// Tracked, unless it is frozen; the same leaf until the next assign.
  operator Tensor() const;
  /// The size of every axis.
  Shape shape() const;
  /// The size of one axis; negative counts from the last.
  std::int64_t size(int axis) const { return Tensor(*this).size(axis); }
  /// The number of elements.
  std::int64_t numel() const { return Tensor(*this).numel(); }
  /// The element type.
  DType dtype() const;
  /// A part of its value, as of a tensor.
  Tensor operator[](const TensorIndex& index) const { return Tensor(*this)[index]; }
  /// The same, with an index for each of several axes.
  Tensor operator[](std::initializer_list<TensorIndex> indices) const { return Tensor(*this)[indices]; }
  /// Detached.
  Tensor value() const;
  /// Replaces the value with one of the same shape, converted to this dtype.
  void assign(const Tensor& value);
  /// Expressions written from now on take a frozen parameter off the tape, and optimisers leave it alone.
  void set_frozen(bool is_frozen);
  /// False until set_frozen(true).
  bool is_frozen() const;

 private:
  friend struct detail::ParameterAccess;
  friend class nn::Module;
  std::shared_ptr<detail::ParameterSlot> slot_;
  detail::Seat seat_;
};
/// A list of parameters.
using Parameters = std::vector<Parameter>;

namespace detail {
Tensors leaves_of(const Parameters& parameters);
}

/// Gradients with respect to the current values of a list of Parameters, in which a frozen one gets zeros.
/// A template, so that grad(loss, {p}) stays unambiguous.
template <std::same_as<Parameters> P>
Tensors grad(const Tensor& scalar, const P& parameters) {
  return grad(scalar, detail::leaves_of(parameters));
}

/// The gradient for one Parameter.
template <std::same_as<Parameter> P>
Tensor grad(const Tensor& scalar, const P& parameter) {
  return grad(scalar, Parameters{parameter})[0];
}

/// A factor on every learning rate, by the number of steps that have been taken.
using RateSchedule = std::function<double(std::int64_t step)>;
/// 1 / steps, 2 / steps, ..., 1. After that `then`, from its own step 0, or else 1.
RateSchedule warmup_schedule(std::int64_t steps, RateSchedule then = {});
/// Falls from 1 to `last` along half a cosine, and stays there.
RateSchedule cosine_schedule(std::int64_t steps, double last = 0);
/// Starts at 1, and is multiplied by `gamma` after every `period` steps.
RateSchedule step_schedule(std::int64_t period, double gamma = 0.1);

/// What a group of parameters has of its own. What is left out follows the optimiser's.
struct GroupOptions {
  std::optional<double> learning_rate = {};  ///< If set, set_learning_rate(rate) leaves it alone.
  std::optional<double> weight_decay = {};   ///< Of the optimiser's kind.
};

/// The common face of Sgd, Adam and RMSprop; users do not derive from it. A call that throws changes nothing.
class Optimizer {
 public:
  /// Copies share their state.
  Optimizer(const Optimizer&) = default;
  /// Shares the other's state from now on.
  Optimizer& operator=(const Optimizer&) = default;
  /// The parameters keep their values.
  virtual ~Optimizer();

  /// Differentiates, updates and evaluates in one pass, `loss` and `also` included. A parameter that the loss does not
  /// use is left alone. After mpi::broadcast, it averages the gradients over the ranks, of which this one counts by
  /// `weight`: by default the rows of the share that mpi::batches last gave, or else 1.
  void step(const Tensor& loss, const Tensors& also = {}, std::optional<double> weight = {});
  /// For gradients that the caller has changed: one for each parameter, in order. It never averages over ranks.
  void apply(const Tensors& gradients);
  /// Adds the loss's gradients to a stored total, and lets go of its graph. Evaluates `loss` and `also` too.
  /// The next step or apply adds the total to its own gradients, and clears it. It averages over ranks as step does.
  void accumulate(const Tensor& loss, const Tensors& also = {}, std::optional<double> weight = {});
  /// A step on the accumulated gradients alone.
  void step();
  /// Hands over the accumulated gradients, one for each parameter, and clears them: to change and then apply them.
  Tensors take_gradients();

  /// Trains more parameters, and returns their group's number. Those of the constructor are group 0.
  int add_group(const Parameters& parameters, const GroupOptions& options = {});
  /// All that it trains, group after group.
  Parameters parameters() const;
  /// For every group without a rate of its own. Holds from the next step on, and builds no new plan.
  void set_learning_rate(double rate);
  /// Gives one group a rate of its own.
  void set_group_learning_rate(int group, double rate);
  /// Scales every group's rate from now on. An empty schedule takes it away.
  void set_schedule(RateSchedule schedule);
  /// A group's rate, as it was set.
  double learning_rate(int group = 0) const;
  /// That times the schedule's factor for the next step.
  double scheduled_learning_rate(int group = 0) const;
  /// How many steps were taken.
  std::int64_t steps() const;
  /// How many more were not, since this optimiser was made, because of skip_non_finite.
  std::int64_t skipped_steps() const;

  /// The count of steps, the options, and each parameter's moments, accumulated gradient and frozen flag.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen. If the saved optimiser had a schedule, the next step
  /// throws unless set_schedule has been called.
  void load_state(const NamedTensors& state);

 private:
  friend struct Sgd;
  friend struct Adam;
  friend struct RMSprop;
  friend std::string explain(const Optimizer& optimizer, const Tensor& loss, const Tensors& also);
  friend std::string to_dot(const Optimizer& optimizer, const Tensor& loss, const Tensors& also);
  explicit Optimizer(std::shared_ptr<detail::OptimizerState> state);

  std::shared_ptr<detail::OptimizerState> state_;
};

/// The plan of optimizer.step(loss, also): forward, backward and update. Runs nothing, and takes no step.
std::string explain(const Optimizer& optimizer, const Tensor& loss, const Tensors& also = {});
/// The same plan for Graphviz.
std::string to_dot(const Optimizer& optimizer, const Tensor& loss, const Tensors& also = {});

/// Options of Sgd.
struct SgdOptions {
  double learning_rate = 0.01;           ///< What the gradient is scaled by.
  double momentum = 0;                   ///< The share of the last update that carries over.
  double weight_decay = 0;               ///< Times the parameter, it is added to the gradient.
  bool nesterov = false;                 ///< Steps from where the momentum leads. Needs momentum.
  bool skip_non_finite = false;          ///< A step whose gradients hold NaN or infinity changes nothing.
  std::optional<double> clip_norm = {};  ///< Each step first scales its gradients as clip_by_norm does.
};
/// Options of Adam.
struct AdamOptions {
  double learning_rate = 1e-3;           ///< About the length of a step.
  double beta1 = 0.9;                    ///< The decay of the gradient's running mean.
  double beta2 = 0.999;                  ///< The decay of its running mean square.
  double epsilon = 1e-8;                 ///< Added to the root of that.
  double weight_decay = 0;               ///< Decoupled, as in AdamW.
  bool skip_non_finite = false;          ///< A step whose gradients hold NaN or infinity changes nothing.
  std::optional<double> clip_norm = {};  ///< Each step first scales its gradients as clip_by_norm does.
};
/// Options of RMSprop.
struct RMSpropOptions {
  double learning_rate = 0.01;           ///< About the length of a step.
  double alpha = 0.99;                   ///< The decay of the gradient's running mean square.
  double epsilon = 1e-8;                 ///< Added to the root of that.
  double weight_decay = 0;               ///< Times the parameter, it is added to the gradient.
  double momentum = 0;                   ///< The share of the last update that carries over.
  bool centered = false;                 ///< Divides by the gradient's running deviation instead.
  bool skip_non_finite = false;          ///< A step whose gradients hold NaN or infinity changes nothing.
  std::optional<double> clip_norm = {};  ///< Each step first scales its gradients as clip_by_norm does.
};
/// Stochastic gradient descent, with momentum if asked for.
struct Sgd : Optimizer {
  /// Takes at least one parameter, and none twice.
  explicit Sgd(const Parameters& parameters, const SgdOptions& options = {});
};
/// Adam, or AdamW if there is weight decay.
struct Adam : Optimizer {
  /// Takes at least one parameter, and none twice.
  explicit Adam(const Parameters& parameters, const AdamOptions& options = {});
};
/// Divides each gradient by the root of its running mean square.
struct RMSprop : Optimizer {
  /// Takes at least one parameter, and none twice.
  explicit RMSprop(const Parameters& parameters, const RMSpropOptions& options = {});
};

/// An exponential moving average of some parameters' values. Copies share their state.
class MovingAverage {
 public:
  /// `decay` is the share of the average that each update keeps, from 0 to 1.
  explicit MovingAverage(Parameters parameters, double decay = 0.999);
  /// Of a module's parameters and then its buffers. Buffers that are not floating are copied.
  explicit MovingAverage(const nn::Module& module, double decay = 0.999);
  /// Shares the state. Moving does the same.
  MovingAverage(const MovingAverage&) = default;
  /// Shares the other's state from now on.
  MovingAverage& operator=(const MovingAverage&) = default;

  /// Takes in the current values; call it after each step. The first update copies them.
  void update();
  /// The averages, one for each parameter and buffer.
  Tensors values() const;
  /// Gives the parameters their averages, to evaluate or save the model.
  /// The next call gives them their own values back, and so undoes any step in between.
  void swap();
  /// The count of updates, the decay and the averages.
  NamedTensors state() const;
  /// All or nothing; names what is missing, extra or misshapen.
  void load_state(const NamedTensors& state);

 private:
  std::shared_ptr<detail::MovingAverageState> state_;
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
  friend Batches batches(const Tensors& data, std::int64_t size, FlagArgument shuffle);
  friend Batches detail::share_of(const Batches& whole, const Tensor& order, std::int64_t count, int share, int shares);
  std::shared_ptr<const Epoch> epoch_;
};
/// Cuts tensors of equal length into batches of `size` rows. Shuffling draws from this thread's generator.
Batches batches(const Tensors& data, std::int64_t size, FlagArgument shuffle = true);

}  // namespace weft
