// Making a Scan: one turn is written with ordinary ops, on stand-ins for what changes from turn to turn.
#pragma once

#include "core/graph/scan.hpp"
#include "core/graph/trace.hpp"

namespace weft::detail {

/// A scan on its inputs. Each result is a new node, and those that one evaluation needs share a loop.
struct ScanCall {
  std::shared_ptr<const Scan> scan;
  Tensors inputs;

  Tensor last_carry(int carry) const;
  /// Of a value of the body.
  Tensor stack_of(int value) const;
  /// The stack of one of the outputs that ScanBuilder::finish was given.
  Tensor output(int number) const { return stack_of(scan->body.results[scan->carries + number]); }
};

/// It cannot be evaluated. It is tracked if it can be, so that the body may take gradients for it.
Tensor turn_stand_in(const TensorType& type);

class ScanBuilder {
 public:
  /// The turn's nodes are made after this.
  explicit ScanBuilder(Turns turns) : turns_(turns) {}

  void add_carry(const Tensor& stand_in, const Tensor& first);
  /// In each turn, `value` is a row of `stack`, however it was made. It costs nothing if no result needs it.
  void add_row(const Tensor& value, const Tensor& stack);
  /// These make the stand-in too.
  Tensor carry_from(const Tensor& first);
  Tensor row_of(const Tensor& stack);

  /// Computes for all turns at once what the results need of the rows alone.
  void hoist(const Tensors& results);
  /// The turn as a function of the carry and every row. What is the same in all turns is captured.
  Closure closure_of(const Tensors& results) const;
  ScanCall finish(const Tensors& next_carry, const Tensors& outputs);

 private:
  struct Survey;
  Survey survey(const Tensors& results) const;

  Turns turns_;
  std::uint64_t start_ = next_sequence();
  Tensors carry_, first_carry_, rows_, stacks_;
};

/// One result from a copy of the body for each turn. `turn_starts` gains the sequence of each turn's first node.
Tensor unrolled(const Scan& scan, const Tensors& inputs, int result, std::vector<std::uint64_t>& turn_starts);

/// As CustomDefinition::backward.
Tensors scan_gradients(const ScanCall& forward, const Tensors& cotangents, const std::vector<bool>& is_wanted);

}  // namespace weft::detail
