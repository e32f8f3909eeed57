// A graph that is evaluated again one node at a time, to follow a result's NaN back to where it was born.
//
// An element is guilty if its NaN reaches a result. In where(c, sqrt(x), 0) that is so for the roots that c selects,
// and for no others. Guilt goes back as a gradient does, through a copy of each primitive that moves marks in place of
// values. A guilty element that no marked operand reaches was born there. A call is followed through its decomposition.
#pragma once

#include <optional>
#include <string>

#include "core/graph/trace.hpp"

namespace weft::detail {

enum class Quarry : std::uint8_t { nan, non_finite };

struct Birth {
  int step;
  Tensor elements;  ///< Of that step, as a mask: those that lead to it.
  std::int64_t element;
  std::string cause;  ///< Such as "inf * 0". Empty if it came in as data.
  int reader = -1;    ///< For data: the first step to which it passes, if any.
};

class Rerun {
 public:
  explicit Rerun(Trace trace);

  const Node& node(int step) const { return node_of(trace_[step].tensor); }
  const Tensor& value(int step) const { return values_[step]; }
  /// Of one of the trace's tensors.
  int step_of(const Tensor& tensor) const;

  /// `guilt` has a mask or nothing for each step, and gains what passes back. Gives the first birth, or else the first
  /// data.
  std::optional<Birth> follow(Quarry quarry, Tensors& guilt) const;
  Tensors no_guilt() const { return Tensors(trace_.size()); }

 private:
  Tensors marks_of(Quarry quarry) const;
  Tensor moved_marks(int step, const Tensors& marks) const;
  /// Each gives the birth at this step, if there is one, and the guilt of each input.
  std::optional<Birth> through_primitive(int step, const Tensor& guilt, const Tensors& marks, Tensors& passed) const;
  std::optional<Birth> through_call(int step, Quarry quarry, const Tensor& guilt, Tensors& passed) const;
  Tensors operands_of(int step) const;

  Trace trace_;
  Tensors values_;
};

/// The first element of a mask that is set.
std::optional<std::int64_t> first_set(const Tensor& mask);
double element_of(const Tensor& x, std::int64_t element);

}  // namespace weft::detail
