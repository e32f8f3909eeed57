// Order 0 is f's output, and order k + 1 the gradients of a fixed weighted sum of order k. Moving one input element
// gives finite differences of every order at once, and each is compared with that element's entry in the next order.
#pragma once

#include <vector>

#include <weft/gradcheck.hpp>

namespace weft::detail {

using Values = std::vector<double>;

/// f and its derivatives, at the given inputs and next to them.
class Orders {
 public:
  /// Throws if f cannot be checked at these inputs.
  Orders(const Function& f, const Tensors& inputs, const GradcheckOptions& options);

  int order() const { return order_; }
  /// The floating ones are tracked and f64.
  const Tensors& inputs() const { return inputs_; }
  /// 0 for a value that is not finite.
  const Values& weights(int k) const { return weights_[k]; }
  /// Whether this order or a lower one has a value that is not finite.
  bool has_holes(int k) const { return first_with_holes_ <= k; }
  const Values& centre(int k) const { return centre_[k]; }
  /// The gradient of order k's weighted sum, over all floating elements in a row.
  const Values& analytic(int k) const { return analytic_[k]; }
  /// One entry of that gradient, under other weights.
  double analytic_with(const Values& weights, int k, std::size_t input, std::int64_t element) const;

  /// Order 1 is linear in the cotangent, so two ways to its slope along that must agree.
  struct CotangentSlopes {
    double analytic = 0, linear = 0;
    double scale = 0;  ///< Of the terms, which may cancel.
  };
  /// All 0 at order 1.
  const CotangentSlopes& cotangent_slopes() const { return cotangent_slopes_; }

  /// Of every order below order().
  std::vector<Values> values_at(const Tensors& inputs) const;

 private:
  void check_output(const Values& output, const GradcheckOptions& options) const;
  void add_weights(const Tensors& tensors, const Values& values);

  const Function& f_;
  int order_, first_with_holes_;
  Tensors inputs_;
  Shape output_shape_;
  std::vector<Tensors> tensors_, weight_tensors_;
  std::vector<Values> weights_, centre_, analytic_;
  CotangentSlopes cotangent_slopes_;
};

}  // namespace weft::detail
