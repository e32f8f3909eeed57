// The definitions of a CustomOp's call and of its derivatives.
//
// A derivative is an op like the first. Its composition is the vjp of the one before, and its kernel is the backward
// kernel if it is the first derivative. So a backend without user kernels, and every higher order, need nothing more.
#include <typeinfo>

#include "autodiff/custom/launch.hpp"
#include "autodiff/tape/rules.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

class Form : public CustomDefinition {
 public:
  /// The composition reads the first `arity` inputs. Any after those are for the kernel alone.
  Form(int results, bool is_traced, std::size_t arity) : CustomDefinition(results, is_traced), arity(arity) {}

  const std::size_t arity;
};

Tensor result_node(prim::Call call, int result, const TensorType& type, Tensors inputs) {
  call.result = result;
  return make_node(std::move(call), type, std::move(inputs));
}

std::vector<int> places_where(std::size_t count, const auto& holds) {
  std::vector<int> places;
  for (std::size_t i = 0; i < count; ++i) {
    if (holds(i)) places.push_back(static_cast<int>(i));
  }
  return places;
}

class Application final : public Form {
 public:
  Application(std::shared_ptr<const UserOp> op, std::shared_ptr<const Signature> signature, Uses uses)
      : Form(static_cast<int>(signature->outputs.size()), !op->user.captures_nothing, signature->inputs.size()),
        op_(std::move(op)),
        signature_(std::move(signature)),
        uses_(uses) {}

  std::string name() const override { return op_->name; }
  void add_options(Key& key) const override {
    key.add(op_->name, trace_count() > 0 ? 0 : op_->serial, result_count(), uses_.kernels, uses_.backward);
  }
  Tensors compose(const Tensors& inputs) const override {
    if (signature_->composition) return (*signature_->composition)(inputs);
    Tensors outputs = op_->results_of(inputs);
    if (result_count() > signature_->results) op_->add_saved(inputs, outputs);
    if (std::ssize(outputs) != result_count())
      fail(name(), "expected {} results and saved values at every call, got {}", result_count(), outputs.size());
    return outputs;
  }

  bool has_kernel() const override { return uses_.kernels && op_->user.forward_kernel; }
  void run_kernel(const Tensors& inputs, KernelOutputs outputs) const override {
    run_forward_kernel(*op_, *signature_, inputs, outputs);
  }
  void run_backward(const Tensors& reads, KernelOutputs gradients) const {
    run_backward_kernel(*op_, *signature_, reads, gradients);
  }

  bool has_backward() const override { return trace_count() == 0 || has_written_backward() || has_backward_kernel(); }
  Tensors backward(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>& is_wanted) const override;

 private:
  bool has_written_backward() const { return uses_.backward && op_->user.backward; }
  bool has_backward_kernel() const { return uses_.kernels && op_->user.backward_kernel; }

  Tensors written_backward(const Tensors& inputs, const Tensor& cotangent) const {
    const Tensors own(inputs.begin(), inputs.end() - trace_count());
    Tensors gradients = op_->user.backward(own, cotangent);
    if (gradients.size() != own.size()) {
      fail(name(), "expected backward to give {} gradients, got {}", own.size(), gradients.size());
    }
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!holds_value(gradients[i])) continue;
      if (gradients[i].shape() != own[i].shape()) {
        fail(name(), "expected gradient {} to have shape {}, got {}", i, own[i].shape(), gradients[i].shape());
      }
      gradients[i] = as_dtype(gradients[i], own[i].dtype());
    }
    gradients.resize(inputs.size());
    return gradients;
  }

  std::shared_ptr<const UserOp> op_;
  std::shared_ptr<const Signature> signature_;
  Uses uses_;
};

/// Inputs (those of `of`, the cotangents of its `seeded` results, what else a kernel reads) -> the `wanted` gradients.
class Derivative final : public Form {
 public:
  Derivative(std::shared_ptr<const Form> of, std::vector<int> seeded, std::vector<int> wanted, bool has_kernel)
      : Form(static_cast<int>(wanted.size()), of->trace_count() > 0, of->arity + seeded.size()),
        of_(std::move(of)),
        seeded_(std::move(seeded)),
        wanted_(std::move(wanted)),
        has_kernel_(has_kernel) {}

  /// As CustomDefinition::backward. With `for_kernel`, even if that is empty, the backward kernel is to run.
  static Tensors gradients(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                           const std::vector<bool>& is_wanted, const std::optional<Tensors>& for_kernel = {}) {
    const auto of = std::static_pointer_cast<const Form>(call.definition);
    const auto form = std::make_shared<Derivative>(
        of, places_where(cotangents.size(), [&](std::size_t i) { return holds_value(cotangents[i]); }),
        places_where(of->arity, [&](std::size_t i) -> bool { return is_wanted[i]; }), for_kernel.has_value());
    Tensors gradients(inputs.size()), reads(inputs.begin(), inputs.begin() + of->arity);
    if (form->wanted_.empty()) return gradients;
    for (const int result : form->seeded_) reads.push_back(cotangents[result]);
    if (for_kernel) reads.insert(reads.end(), for_kernel->begin(), for_kernel->end());
    if (form->trace_count() > 0) std::ranges::move(form->compose(reads), std::back_inserter(reads));
    const prim::Call derivative = {form, for_kernel || call.impl == Impl::composed ? call.impl : Impl::automatic};
    for (int i = 0; i < form->result_count(); ++i)
      gradients[form->wanted_[i]] = result_node(derivative, i, type_of(inputs[form->wanted_[i]]), reads);
    return gradients;
  }

  std::string name() const override { return of_->name() + ".grad"; }
  void add_options(Key& key) const override {
    const Form& of = *of_;
    key.add(&typeid(of), has_kernel_, seeded_.size(), wanted_.size());
    for (const int result : seeded_) key.add(result);
    for (const int input : wanted_) key.add(input);
    of.add_options(key);
  }
  Tensors compose(const Tensors& inputs) const override {
    Tensors arguments(inputs.begin(), inputs.begin() + of_->arity), variables;
    // Nodes of their own, or an op that gets one tensor twice would count it twice.
    for (const int input : wanted_) arguments[input] = variables.emplace_back(tracked_alias(arguments[input]));
    const Tensors results = of_->compose(arguments);
    Tensors seeded;
    for (const int result : seeded_) seeded.push_back(results[result]);
    return pull_back_all(seeded, std::span(inputs).subspan(of_->arity, seeded.size()), variables);
  }

  bool has_kernel() const override { return has_kernel_; }
  void run_kernel(const Tensors& inputs, KernelOutputs outputs) const override {
    std::vector<std::span<std::byte>> by_input(of_->arity);
    for (std::size_t i = 0; i < wanted_.size(); ++i) by_input[wanted_[i]] = outputs[i];
    static_cast<const Application&>(*of_).run_backward(inputs, by_input);
  }

  bool has_backward() const override { return trace_count() == 0; }
  Tensors backward(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>& is_wanted) const override {
    return gradients(call, inputs, cotangents, is_wanted);
  }

 private:
  std::shared_ptr<const Form> of_;
  std::vector<int> seeded_, wanted_;
  bool has_kernel_;
};

Tensors Application::backward(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                              const std::vector<bool>& is_wanted) const {
  if (has_written_backward()) return written_backward(inputs, cotangents[0]);
  if (!has_backward_kernel()) return Derivative::gradients(call, inputs, cotangents, is_wanted);
  const TensorTypes& types = signature_->outputs;
  Tensors filled = cotangents, for_kernel;
  for (int i = 0; i < signature_->results; ++i) {
    if (is_floating(types[i].dtype) && !holds_value(filled[i])) filled[i] = constant(0, types[i].dtype, types[i].shape);
  }
  {
    // These are more nodes of the forward call, and the planner takes them from its launch.
    Origin forward = current_origin;
    forward.is_backward = false;
    const OriginScope scope(forward);
    const auto add = [&](int output) {
      prim::Call sibling = call;
      sibling.result = output;
      for_kernel.push_back(make_node(std::move(sibling), types[output], inputs, false));
    };
    for (int i = signature_->results; i < result_count(); ++i) add(i);
    for (int i = 0; op_->user.saves_outputs && i < signature_->results; ++i) add(i);
  }
  return Derivative::gradients(call, inputs, filled, is_wanted, for_kernel);
}

}  // namespace

Tensors apply_user_op(std::shared_ptr<const UserOp> op, std::shared_ptr<const Signature> signature, Uses uses,
                      Tensors inputs, const Tensors& traces, Impl impl) {
  const Signature& types = *signature;
  inputs.insert(inputs.end(), traces.begin(), traces.end());
  const prim::Call call = {std::make_shared<Application>(std::move(op), std::move(signature), uses), impl};
  Tensors results(types.results);
  for (int i = 1; i < types.results; ++i) results[i] = result_node(call, i, types.outputs[i], inputs);
  results[0] = result_node(call, 0, types.outputs[0], std::move(inputs));
  return results;
}

}  // namespace weft::detail
