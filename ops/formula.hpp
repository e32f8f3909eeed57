// Many small ops as one node. The ops are made only when a plan is built, and are merged like any others, so a graph
// that is rebuilt at every training step stays small.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ops/primitives.hpp"

namespace weft::detail {

/// A definition with no options and no native kernel. Numbers from the user come in as scalar inputs.
class Formula final : public Definition {
 public:
  using Body = Tensor (*)(const Tensors& inputs);
  using Gradient = Tensor (*)(const Tensors& inputs, const Tensor& cotangent);
  Formula(const char* name, Body body, Gradient gradient) : name_(name), body_(body), gradient_(gradient) {}

  std::string name() const override { return name_; }
  Tensor decompose(const Tensors& inputs) const override { return body_(inputs); }
  Tensor first_gradient(const Tensors& inputs, const Tensor& cotangent) const override {
    return gradient_ != nullptr ? gradient_(inputs, cotangent) : Tensor();
  }
  void add_options(Key& key) const override { key.add(reinterpret_cast<std::intptr_t>(body_)); }

 private:
  const char* name_;
  Body body_;
  Gradient gradient_;
};

/// The one definition of `Body`.
template <Formula::Body Body, Formula::Gradient Gradient = nullptr>
const DefinitionPtr& formula(const char* name) {
  static const DefinitionPtr definition = std::make_shared<Formula>(name, Body, Gradient);
  return definition;
}

template <Tensor (*Body)(const Tensor&)>
Tensor on_first(const Tensors& inputs) {
  return Body(inputs[0]);
}

template <Tensor (*Slope)(const Tensor&)>
Tensor times_slope(const Tensors& inputs, const Tensor& cotangent) {
  return chain_multiply(cotangent, Slope(inputs[0]));
}

/// A formula of one tensor, in floating point, that keeps its shape. `Slope`, if there is one, is its derivative.
template <Tensor (*Body)(const Tensor&), Tensor (*... Slope)(const Tensor&)>
Tensor elementwise_formula(const char* name, const Tensor& x) {
  const OpScope scope(name);
  const Tensor real = as_floating(name, x);
  return call(formula<on_first<Body>, times_slope<Slope>...>(name), {real}, type_of(real));
}

/// A formula along some axes: those that have size 1 in `kept`. What it compares with a maximum, it computes in the
/// same evaluation as that maximum, which a graph of separate nodes cannot promise.
class AxisFormula final : public Definition {
 public:
  using Body = Tensor (*)(const Tensor& x, const Shape& kept);
  using Gradient = Tensor (*)(const Tensor& x, const Shape& kept, const Tensor& cotangent);
  AxisFormula(const char* name, Body body, const Shape& kept, Gradient gradient = nullptr)
      : name_(name), body_(body), gradient_(gradient), kept_(kept) {}

  std::string name() const override { return name_; }
  Tensor decompose(const Tensors& inputs) const override { return body_(inputs[0], kept_); }
  Tensor first_gradient(const Tensors& inputs, const Tensor& cotangent) const override {
    return gradient_ != nullptr ? gradient_(inputs[0], kept_, cotangent) : Tensor();
  }
  void add_options(Key& key) const override { key.add(reinterpret_cast<std::intptr_t>(body_), kept_); }

 private:
  const char* name_;
  Body body_;
  Gradient gradient_;
  Shape kept_;
};

/// A user's number as a formula's input.
inline Tensor argument(double value, DType dtype) { return scalar(to_word(value, dtype), {{}, dtype}); }

}  // namespace weft::detail
