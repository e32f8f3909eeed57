/// @file
/// Layers. A weight or bias that an option turns off is an empty Parameter, of shape [0], and is not listed.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weft/attention.hpp>
#include <weft/filters.hpp>
#include <weft/module.hpp>

namespace weft::nn {

/// Options of Linear, Conv and ConvTranspose.
struct LayerOptions {
  bool bias = true;          ///< Whether one is added.
  DType dtype = DType::f32;  ///< Of the parameters: f32 or f64.
};

/// x times the transposed weight, plus the bias.
struct Linear : Module {
  /// Draws both parameters uniformly within 1 / sqrt(in).
  Linear(std::int64_t in, std::int64_t out, const LayerOptions& options = {});
  /// [..., in] -> [..., out].
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< [out, in].
  Parameter bias;    ///< [out].
};

/// A convolution with a bias, channels first.
struct Conv : Module {
  /// The window has an entry for each spatial axis: {3, 3} is 2D.
  Conv(std::int64_t in, std::int64_t out, const Shape& window, const ConvOptions& options = {},
       const LayerOptions& layer = {});
  /// [N, in, *size] -> [N, out, *new size].
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< [out, in / groups, *window].
  Parameter bias;    ///< [out].

 private:
  ConvOptions options_;
};

/// conv_transpose with a bias.
struct ConvTranspose : Module {
  /// The window has an entry for each spatial axis: {2, 2} is 2D.
  ConvTranspose(std::int64_t in, std::int64_t out, const Shape& window, const ConvTransposeOptions& options = {},
                const LayerOptions& layer = {});
  /// [N, in, *size] -> [N, out, *new size].
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< [in, out / groups, *window].
  Parameter bias;    ///< [out].

 private:
  ConvTransposeOptions options_;
};

/// Options of Embedding.
struct EmbeddingOptions {
  std::optional<std::int64_t> padding_idx = {};  ///< This row starts at zero, and gets no gradient.
  DType dtype = DType::f32;                      ///< Of the table.
};
/// A learnt row for each of `count` labels.
struct Embedding : Module {
  /// Draws the table from the standard normal distribution.
  Embedding(std::int64_t count, std::int64_t features, const EmbeddingOptions& options = {});
  /// Integers [...] -> [..., features]. One outside 0 to count - 1 throws when evaluated.
  Tensor operator()(const Tensor& labels) const;
  Parameter weight;  ///< [count, features].

 private:
  std::optional<std::int64_t> padding_idx_;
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

/// Layers and functions, one after the other: `Sequential(Linear(2, 8), relu, Linear(8, 1))`.
/// Each is named by its position, so that one has "0.weight" and "2.weight".
class Sequential : public Module {
 public:
  /// Takes anything that makes a tensor of a tensor.
  template <std::invocable<const Tensor&>... Steps>
  explicit Sequential(const Steps&... steps) {
    (append(steps), ...);
  }
  /// Shares the steps, those that the original appends later too.
  Sequential(const Sequential& other);
  /// Shares them too.
  // NOLINTNEXTLINE(performance-move-constructor-init, bugprone-use-after-move)
  Sequential(Sequential&& other) noexcept : Module(std::move(other)), steps_(other.steps_) {}
  /// Shares the other's steps from now on.
  Sequential& operator=(Sequential other);

  /// Adds a step at the end, and registers it if it is a layer. Appending to a copy leaves the original as it is.
  /// A function that uses a layer which the model does not list throws when it is called.
  template <std::invocable<const Tensor&> Callable>
  void append(const Callable& step) {
    if constexpr (std::convertible_to<const Callable&, const Module&>) {
      append_step(step, &static_cast<const Module&>(step));
    } else {
      append_step(step, nullptr);
    }
  }
  /// The number of steps.
  std::size_t size() const { return steps_->size(); }
  /// Runs them all.
  Tensor operator()(const Tensor& x) const;

 private:
  using Function = std::function<Tensor(const Tensor&)>;
  struct Entry {
    Function function;
    bool is_layer;
  };
  void append_step(Function function, const Module* layer);

  std::shared_ptr<std::vector<Entry>> steps_ = std::make_shared<std::vector<Entry>>();
};

/// Options of LayerNorm and GroupNorm.
struct NormOptions {
  double epsilon = 1e-5;     ///< Added to the variance.
  bool affine = true;        ///< Whether there is a learnt scale and shift.
  bool bias = true;          ///< If not, there is the scale alone.
  DType dtype = DType::f32;  ///< Of the parameters.
};

/// layer_norm over the last axis, then a learnt scale and shift.
struct LayerNorm : Module {
  /// Starts with a scale of 1 and a shift of 0.
  explicit LayerNorm(std::int64_t features, const NormOptions& options = {});
  /// [..., features] -> the same shape.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< The scale, [features].
  Parameter bias;    ///< The shift, [features].

 private:
  std::int64_t features_;
  double epsilon_;
};

/// Mean 0 and variance 1 over each group of a sample's channels, then a scale and shift for each channel.
struct GroupNorm : Module {
  /// The groups must divide the channels.
  GroupNorm(std::int64_t groups, std::int64_t channels, const NormOptions& options = {});
  /// [N, channels, ...] -> the same shape.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< The scale, [channels].
  Parameter bias;    ///< The shift, [channels].

 private:
  std::int64_t groups_, channels_;
  double epsilon_;
};

/// Options of InstanceNorm.
struct InstanceNormOptions {
  double epsilon = 1e-5;     ///< Added to the variance.
  bool affine = false;       ///< Whether there is a learnt scale and shift.
  DType dtype = DType::f32;  ///< Of the parameters.
};
/// Mean 0 and variance 1 over each channel of each sample. It keeps no running statistics.
struct InstanceNorm : Module {
  /// For any number of spatial axes.
  explicit InstanceNorm(std::int64_t channels, const InstanceNormOptions& options = {});
  /// [N, channels, *size] -> the same shape.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< The scale, [channels].
  Parameter bias;    ///< The shift, [channels].

 private:
  std::int64_t channels_;
  double epsilon_;
};

/// Options of RMSNorm.
struct RMSNormOptions {
  std::optional<double> epsilon = {};  ///< Added to the mean square; by default the input dtype's machine epsilon.
  bool affine = true;                  ///< Whether there is a learnt scale.
  DType dtype = DType::f32;            ///< Of that.
};
/// Divides by the root mean square over the last axis, and scales.
struct RMSNorm : Module {
  /// Starts with a scale of 1.
  explicit RMSNorm(std::int64_t features, const RMSNormOptions& options = {});
  /// [..., features] -> the same shape.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;  ///< The scale, [features].

 private:
  std::int64_t features_;
  std::optional<double> epsilon_;
};

/// Options of BatchNorm.
struct BatchNormOptions {
  double epsilon = 1e-5;     ///< Added to the variance.
  double momentum = 0.1;     ///< A batch's share in the running statistics.
  bool affine = true;        ///< Whether there is a learnt scale and shift.
  DType dtype = DType::f32;  ///< Of the parameters and the statistics.
};
/// Mean 0 and variance 1 for each channel: over the batch in training mode, and otherwise by the running statistics.
struct BatchNorm : Module {
  /// For any number of spatial axes, or none.
  explicit BatchNorm(std::int64_t features, const BatchNormOptions& options = {});
  /// [N, features, ...] -> the same shape. In training mode each call updates the running statistics, and throws
  /// under vmap.
  Tensor operator()(const Tensor& x) const;
  Parameter weight;            ///< The scale, [features].
  Parameter bias;              ///< The shift, [features].
  Buffer running_mean;         ///< [features].
  Buffer running_var;          ///< [features], unbiased.
  Buffer num_batches_tracked;  ///< An i64 scalar.

 private:
  double epsilon_, momentum_;
};

/// Options of MultiheadAttention.
struct MultiheadOptions {
  double dropout = 0;        ///< Of the attention's weights, in training mode.
  bool bias = true;          ///< Whether the projections have one.
  bool batch_first = false;  ///< [N, length, features] in place of [length, N, features].
  DType dtype = DType::f32;  ///< Of the parameters.
};
/// What the queries of a MultiheadAttention may not see. As in PyTorch's layer, and unlike in attention, true hides a
/// key. A floating mask is added to the scores.
struct MultiheadMasks {
  Causal causal = false;         ///< If true, query i sees the keys from 0 to i.
  Tensor attn_mask = {};         ///< [queries, keys] or [N * heads, queries, keys].
  Tensor key_padding_mask = {};  ///< [N, keys].
};
/// Projections into several heads, attention in each, and a projection back.
struct MultiheadAttention : Module {
  /// The heads must divide the features.
  MultiheadAttention(std::int64_t features, std::int64_t heads, const MultiheadOptions& options = {});
  /// Self-attention: [length, N, features], or [length, features] -> the same shape.
  Tensor operator()(const Tensor& x, const MultiheadMasks& masks = {}) const;
  /// The result has the query's shape. The key and the value have one shape, whose length may be another.
  Tensor operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                    const MultiheadMasks& masks = {}) const;
  Parameter in_proj_weight;  ///< [3 features, features]: for queries, keys and values.
  Parameter in_proj_bias;    ///< [3 features].
  Linear out_proj;           ///< From the heads, side by side, to the result.

 private:
  std::int64_t heads_;
  MultiheadOptions options_;
};

/// Options of LSTM and GRU.
struct RecurrentOptions {
  std::int64_t num_layers = 1;  ///< Each reads the output of the one before.
  bool bias = true;             ///< Whether the gates have their two.
  bool batch_first = false;     ///< The input and the output are [N, length, ...]. The states stay as they are.
  double dropout = 0;           ///< Between the layers, in training mode.
  bool bidirectional = false;   ///< Each layer also runs backwards, and has both outputs side by side.
  DType dtype = DType::f32;     ///< Of the parameters.
};
/// What an LSTM gives: `const auto [output, hidden, cell] = lstm(x);`
struct LSTMResult {
  Tensor output;  ///< The last layer's hidden state at every step: [length, N, directions * hidden].
  Tensor hidden;  ///< After the last step: [layers * directions, N, hidden].
  Tensor cell;    ///< The same shape.
};
/// Long short-term memory, with the parameters weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0 and so on.
struct LSTM : Module {
  /// Draws every parameter uniformly within 1 / sqrt(hidden).
  LSTM(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});
  /// x is [length, N, in], or has no axis N, like its states then. A state that is left out starts at zero.
  /// `lengths` [N] are integers. Positions past a sequence's length change no state, and their output is 0.
  LSTMResult operator()(const Tensor& x, const Tensor& hidden = {}, const Tensor& cell = {},
                        const Tensor& lengths = {}) const;

 private:
  Parameters weights_;
  RecurrentOptions options_;
};
/// What a GRU gives: `const auto [output, hidden] = gru(x);`
struct GRUResult {
  Tensor output;  ///< The last layer's hidden state at every step: [length, N, directions * hidden].
  Tensor hidden;  ///< After the last step: [layers * directions, N, hidden].
};
/// Gated recurrent units, with the parameters' names of an LSTM.
struct GRU : Module {
  /// Draws every parameter uniformly within 1 / sqrt(hidden).
  GRU(std::int64_t in, std::int64_t hidden, const RecurrentOptions& options = {});
  /// x is [length, N, in], or has no axis N, like its state then. A state that is left out starts at zero.
  /// `lengths` are as for an LSTM.
  GRUResult operator()(const Tensor& x, const Tensor& hidden = {}, const Tensor& lengths = {}) const;

 private:
  Parameters weights_;
  RecurrentOptions options_;
};

}  // namespace weft::nn
