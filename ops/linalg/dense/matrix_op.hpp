// An op on each matrix of a batch, which runs on the host under every backend. Its gradient is written with other ops.
#pragma once

#include <weft/arrange.hpp>
#include <weft/reduction.hpp>

#include "core/graph/custom_definition.hpp"
#include "ops/linalg/dense/batches.hpp"
#include "ops/linalg/dense/kernels.hpp"

#include "ops/primitives.hpp"

namespace weft::detail {

/// One item's inputs and result.
template <class T>
struct Matrices {
  const Tensors& inputs;
  std::array<const T*, 3> in;
  T* out;

  std::int64_t rows() const { return inputs[0].size(1); }
  std::int64_t columns(int input = 0) const { return inputs[input].size(2); }
};

/// Inputs [B or 1, ...] give a result [B, ...]. A Rule has these members:
/// - `op`, for messages, and `add_options(key)`;
/// - `shape(inputs)`, of one item's result;
/// - `run(matrices)`, which gives null or a complaint;
/// - `backward(inputs, cotangent)`, unless the inputs are off the tape.
template <class Rule>
class MatrixOp final : public CustomDefinition {
 public:
  explicit MatrixOp(Rule rule) : CustomDefinition(1, false), rule_(rule) {}

  TensorType type_for(const Tensors& inputs) const {
    std::int64_t batch = 1;
    for (const Tensor& input : inputs) batch = input.size(0) != 1 ? input.size(0) : batch;
    return {joined(batch, rule_.shape(inputs)), inputs[0].dtype()};
  }

  std::string name() const override { return std::string(rule_.op); }
  void add_options(Key& key) const override {
    key.add(static_cast<const void*>(rule_.op));
    if constexpr (requires { rule_.add_options(key); }) rule_.add_options(key);
  }
  bool is_per_sample() const override { return true; }
  bool is_host_only() const override { return true; }
  /// Only for empty inputs.
  Tensors compose(const Tensors& inputs) const override {
    return {constant(0, inputs[0].dtype(), type_for(inputs).shape)};
  }

  void run_kernel(const Tensors& inputs, KernelOutputs outputs) const override {
    visit_floating(inputs[0].dtype(), [&]<class T>(T) {
      const Shape shape = type_for(inputs).shape;
      std::array<std::span<const T>, 3> all;
      std::array<std::int64_t, 3> steps = {};
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        all[i] = inputs[i].template data<T>();
        steps[i] = inputs[i].size(0) == 1 ? 0 : inputs[i].numel() / shape[0];
      }
      const std::int64_t count = numel(part(shape, 1));
      for_each_matrix(rule_.op, shape[0], count, [&](std::int64_t item) {
        Matrices<T> own = {inputs, {}, reinterpret_cast<T*>(outputs[0].data()) + item * count};
        for (std::size_t i = 0; i < inputs.size(); ++i) own.in[i] = all[i].data() + item * steps[i];
        return rule_.run(own);
      });
    });
  }

  bool has_backward() const override { return true; }
  Tensors backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>&) const override {
    Tensors gradients;
    if constexpr (requires { rule_.backward(inputs, cotangents[0]); })
      gradients = rule_.backward(inputs, cotangents[0]);
    for (std::size_t i = 0; i < gradients.size(); ++i) gradients[i] = sum_to(gradients[i], inputs[i].shape());
    return gradients;
  }

 private:
  Rule rule_;
};

template <class Rule>
Tensor on_matrices(Rule rule, const Tensors& inputs) {
  // The gradient's products take their precision from this call.
  const Scoped exact(current_origin.rounds, false);
  const auto op = std::make_shared<MatrixOp<Rule>>(rule);
  return call(op, Tensors(inputs), op->type_for(inputs));
}

}  // namespace weft::detail
