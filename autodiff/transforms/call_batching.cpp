// A Call, or any derivative of one, for a batch. One with a native kernel stays that call, on more samples or groups.
#include <typeinfo>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/reduction.hpp>

#include "autodiff/transforms/batching.hpp"
#include "autodiff/transforms/checkpoint.hpp"
#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::detail {
namespace {

/// A call that is made for each of `size` examples, and which of its inputs they share.
struct Mapping {
  Mapping(prim::Call inner, const BatchedInputs& inputs, std::int64_t size) : inner(std::move(inner)), size(size) {
    for (const Batched& input : inputs) varies.push_back(input.has_batch_axis);
  }

  BatchedInputs batched(const Tensors& inputs) const {
    BatchedInputs list;
    for (std::size_t i = 0; i < inputs.size(); ++i) list.push_back({inputs[i], varies[i]});
    return list;
  }

  void add_to(Key& key) const {
    const Definition& definition = *inner.definition;
    key.add(&typeid(definition), varies.size(), inner.wrt.size());
    for (const bool does : varies) key.add(does);
    for (const int input : inner.wrt) key.add(input);
    definition.add_options(key);
  }

  prim::Call inner;
  std::vector<bool> varies;
  std::int64_t size;
};

/// Any call, by rewriting its decomposition when a plan is built.
class MappedCall final : public Definition {
 public:
  explicit MappedCall(Mapping mapping) : mapping_(std::move(mapping)) {}

  std::string name() const override { return name_of(mapping_.inner); }
  void add_options(Key& key) const override { mapping_.add_to(key); }
  Tensor decompose(const Tensors& inputs) const override {
    return map_over_batch(mapping_.size, mapping_.batched(inputs),
                          [&](const Tensors& example) { return Tensors{mapping_.inner.decompose(example)}; })[0];
  }

 private:
  Mapping mapping_;
};

/// The same for a user's op. Its gradient is rewritten too, and its kernel is run for each example.
class MappedCustomCall final : public CustomDefinition {
 public:
  MappedCustomCall(const CustomDefinition& op, Mapping mapping)
      : CustomDefinition(op.result_count(), op.trace_count() > 0), op_(op), mapping_(std::move(mapping)) {}

  std::string name() const override { return op_.name(); }
  void add_options(Key& key) const override { mapping_.add_to(key); }
  const void* application() const override { return op_.application(); }
  Tensors compose(const Tensors& inputs) const override {
    return map_over_batch(mapping_.size, mapping_.batched(inputs),
                          [&](const Tensors& example) { return op_.compose(example); });
  }

  bool has_kernel() const override { return op_.has_kernel(); }
  void run_kernel(const Tensors& inputs, KernelOutputs outputs) const override {
    for (std::int64_t example = 0; example < mapping_.size; ++example) {
      Tensors reads = inputs;
      for (std::size_t i = 0; i < reads.size(); ++i) {
        if (!mapping_.varies[i]) continue;
        const BufferPtr& whole = node_of(inputs[i]).result;
        const TensorType type = {part(inputs[i].shape(), 1), inputs[i].dtype()};
        reads[i] = make_input(
            type, std::make_shared<Buffer>(whole->as<std::byte>() + example * bytes_of(type), bytes_of(type), whole));
      }
      std::vector<std::span<std::byte>> writes;
      for (const std::span<std::byte> output : outputs) {
        const std::size_t bytes = output.size() / static_cast<std::size_t>(mapping_.size);
        writes.push_back(output.subspan(example * bytes, bytes));
      }
      op_.run_kernel(reads, writes);
    }
  }

  bool has_backward() const override { return op_.has_backward(); }
  Tensors backward(const prim::Call&, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>& is_wanted) const override {
    BatchedInputs all_inputs = mapping_.batched(inputs);
    for (const Tensor& cotangent : cotangents) {
      if (holds_value(cotangent)) all_inputs.push_back({cotangent, true});
    }
    Tensors gradients = map_over_batch(mapping_.size, all_inputs, [&](const Tensors& example) {
      auto next = example.begin() + std::ssize(inputs);
      const Tensors own(example.begin(), next);
      Tensors seeds;
      for (const Tensor& cotangent : cotangents) seeds.push_back(holds_value(cotangent) ? *next++ : Tensor());
      return op_.backward(mapping_.inner, own, seeds, is_wanted);
    });
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (holds_value(gradients[i]) && !mapping_.varies[i]) gradients[i] = sum(gradients[i], 0);
    }
    return gradients;
  }

 private:
  const CustomDefinition& op_;  // The mapping holds it.
  Mapping mapping_;
};

/// [a, b, ...] -> [a b, ...], from `axis` on.
Shape merged(const Shape& shape, int axis) {
  return with_size(removed(shape, axis), axis, shape[axis] * shape[axis + 1]);
}
Tensor merged(const Tensor& x, int axis) { return reshaped(x, merged(x.shape(), axis)); }

/// B examples of N samples are B N samples. An input with one sample for all N is spread over them if it varies, or if
/// a gradient is taken for it; that gradient is then summed again.
template <class IsShared>
Tensor on_more_samples(const prim::Call& call, const TensorType& type, const BatchedInputs& inputs, std::int64_t size,
                       const IsShared& is_shared) {
  std::int64_t samples = 1;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_shared(i) && inputs[i].example_shape()[0] != 1) samples = inputs[i].example_shape()[0];
  }
  const auto whole = [&](const Shape& example) { return joined(size, with_size(example, 0, samples)); };
  Tensors longer;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Batched& input = inputs[i];
    longer.push_back(is_shared(i) ? input.tensor
                                  : merged(broadcast_to(input.spread(size), whole(input.example_shape())), 0));
  }
  const Tensor result = make_node(call, {merged(whole(type.shape), 0), type.dtype}, std::move(longer));
  return sum_to(reshaped(result, whole(type.shape)), joined(size, type.shape));
}

Tensor batch_per_sample(const prim::Call& call, const TensorType& type, const BatchedInputs& inputs,
                        std::int64_t size) {
  return on_more_samples(call, type, inputs, size, [&](std::size_t i) {
    const bool is_own = i + call.wrt.size() < inputs.size();
    return is_own && !inputs[i].has_batch_axis && inputs[i].tensor.size(0) == 1 && std::ranges::count(call.wrt, i) == 0;
  });
}

/// With one weight for all examples, they are more samples. Else each is more groups, with its channels beside the
/// others'.
template <class Kind>
Tensor batch_convolution(const Kind& kind, prim::Call call, const TensorType& type, const BatchedInputs& inputs,
                         std::int64_t size) {
  // The inputs are the image, the weight and a cotangent for each derivative. The last entry is the result's.
  std::vector<bool> is_like_weight = {false, true, false};
  for (const int input : call.wrt) is_like_weight.push_back(is_like_weight[input]);
  bool weights_vary = is_like_weight.back();
  for (std::size_t i = 0; i < inputs.size(); ++i) weights_vary |= is_like_weight[i] && inputs[i].has_batch_axis;
  if (!weights_vary)
    return on_more_samples(call, type, inputs, size, [&](std::size_t i) -> bool { return is_like_weight[i]; });

  Tensors wider;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor whole = inputs[i].spread(size);
    wider.push_back(is_like_weight[i] ? merged(whole, 0) : merged(transpose(whole, 0, 1), 1));
  }
  call.definition = std::make_shared<Kind>(kind.windows, kind.groups * size, kind.allows_winograd);
  const int axis = is_like_weight.back() ? 0 : 1;
  const Shape shape = inserted(type.shape, axis, size);
  return transpose(reshaped(make_node(std::move(call), {merged(shape, axis), type.dtype}, std::move(wider)), shape), 0,
                   axis);
}

}  // namespace

Tensor batch_call(const prim::Call& call, const TensorType& type, const BatchedInputs& inputs, std::int64_t size) {
  const Definition* definition = call.definition.get();
  if (definition->is_per_sample()) return batch_per_sample(call, type, inputs, size);
  if (size > 0) {
    if (const auto* conv = dynamic_cast<const Convolution*>(definition))
      return batch_convolution(*conv, call, type, inputs, size);
    if (const auto* conv = dynamic_cast<const TransposedConvolution*>(definition))
      return batch_convolution(*conv, call, type, inputs, size);
  }
  BatchedInputs batched = inputs;
  const CustomDefinition* custom = definition->as_custom();
  // A trace has its result's type.
  for (Batched& trace : std::span(batched).last(custom != nullptr ? custom->trace_count() : 0))
    trace = {trace.spread(size), true};
  Tensors tensors;
  for (const Batched& input : batched) tensors.push_back(input.tensor);
  prim::Call mapped = {.definition = call.definition, .impl = call.impl, .result = call.result, .rounds = call.rounds};
  if (custom == nullptr) {
    mapped.definition = std::make_shared<MappedCall>(Mapping(call, batched, size));
  } else if (!is_replay(*custom)) {
    mapped.definition = std::make_shared<MappedCustomCall>(*custom, Mapping(call, batched, size));
  }
  return make_node(std::move(mapped), {joined(size, type.shape), type.dtype}, std::move(tensors));
}

}  // namespace weft::detail
