// A loop in the graph. Like a CustomOp, it is a Call node for each result that something reads, all on the same inputs.
#pragma once

#include "core/graph/body.hpp"
#include "core/graph/custom_definition.hpp"

namespace weft::detail {

struct Turns {
  std::int64_t count;
  bool is_reversed;

  /// The row of the stacked inputs and results that a turn has.
  std::int64_t row_of(std::int64_t turn) const { return is_reversed ? count - 1 - turn : turn; }
};

/// The body's parameters are the carry, a row of each stacked input, and what every turn shares. The call has an input
/// for each: the first carry, the whole stack, or the shared tensor. The body's first results are the next carry.
///
/// The call's first results are the last carry. After those, it offers every value of the body, stacked. So a gradient
/// can ask the forward loop for what it needs, and only what is asked for is planned.
class Scan : public CustomDefinition {
 public:
  Scan(Body traced, int carries, int rows, Turns turns)
      : CustomDefinition(carries + traced.size(), false),
        body(std::move(traced)),
        carries(carries),
        rows(rows),
        turns(turns) {}

  const Body body;
  const int carries, rows;
  const Turns turns;

  std::string name() const final { return "scan"; }
  /// The body has a plan of its own, which the kernel finds when it runs.
  void add_options(Key&) const final {}
  bool has_kernel() const final { return true; }
  bool has_backward() const final { return true; }

  int result_for_stack_of(int value) const { return carries + value; }
  /// The body's value that a result is the last or the stack of.
  int value_of(int result) const { return result < carries ? body.results[result] : result - carries; }
};

inline const Scan* scan_of(const Primitive& op) { return dynamic_cast<const Scan*>(custom_of(op)); }

}  // namespace weft::detail
