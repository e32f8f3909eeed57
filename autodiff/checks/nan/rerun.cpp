#include "autodiff/checks/nan/rerun.hpp"

#include <cmath>
#include <numeric>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/checks/nan/cause.hpp"
#include "autodiff/transforms/scan/building.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

Tensor is_quarry(Quarry quarry, const Tensor& x) { return quarry == Quarry::nan ? is_nan(x) : !is_finite(x); }

bool is_nan_number(const Node& node) {
  const auto* number = std::get_if<prim::Scalar>(&node.op);
  return number != nullptr && is_floating(node.type.dtype) && std::isnan(std::bit_cast<double>(number->value));
}

}  // namespace

std::optional<std::int64_t> first_set(const Tensor& mask) {
  const std::span<const bool> flags = mask.data<bool>();
  const auto found = std::ranges::find(flags, true);
  return found != flags.end() ? std::optional(found - flags.begin()) : std::nullopt;
}

double element_of(const Tensor& x, std::int64_t element) { return select(flatten(x), 0, element).item(); }

Rerun::Rerun(Trace trace) : trace_(std::move(trace)) {
  for (int step = 0; step < std::ssize(trace_); ++step) {
    const Node& original = node(step);
    if (!trace_[step].is_inside || original.is_evaluated) {
      values_.push_back(detach(trace_[step].tensor));
    } else if (is_any_of<prim::Leaf>(original.op)) {
      values_.push_back(values_[trace_[step].inputs[0]]);
    } else {
      values_.push_back(make_node(original.op, original.type, operands_of(step), false));
      if (!is_view(original.op) && !is_any_of<prim::Scalar>(original.op)) eval({values_.back()});
    }
  }
}

int Rerun::step_of(const Tensor& tensor) const {
  const auto found =
      std::ranges::find(trace_, &node_of(tensor), [](const TracedNode& traced) { return &node_of(traced.tensor); });
  return found != trace_.end() ? static_cast<int>(found - trace_.begin()) : -1;
}

Tensors Rerun::operands_of(int step) const {
  Tensors operands;
  for (const int input : trace_[step].inputs) operands.push_back(values_[input]);
  return operands;
}

// A number has no marks, so a NaN that is written out is born in the op that takes it. A condition has those of what it
// compares: a sampler selects such a number where a position is NaN, and is not to be blamed for that.
Tensors Rerun::marks_of(Quarry quarry) const {
  Tensors marks;
  for (int step = 0; step < std::ssize(trace_); ++step) {
    const auto& [op, type] = std::tie(node(step).op, node(step).type);
    if (is_floating(type.dtype) && !is_any_of<prim::Scalar>(op)) {
      marks.push_back(as_dtype(is_quarry(quarry, values_[step]), DType::f32));
    } else if (type.dtype == DType::boolean && !trace_[step].inputs.empty() &&
               (is_any_of<prim::Map>(op) || is_view(op))) {
      Tensors own;
      for (const int input : trace_[step].inputs) own.push_back(marks[input]);
      marks.push_back(as_dtype(moved_marks(step, own) > 0, DType::f32));
    } else {
      marks.push_back(zeros(type.shape));
    }
  }
  return marks;
}

Tensor Rerun::moved_marks(int step, const Tensors& marks) const {
  const auto& [op, type] = std::tie(node(step).op, node(step).type);
  const std::vector<int>& inputs = trace_[step].inputs;
  if (const auto* map = std::get_if<prim::Map>(&op); map != nullptr && map->opcode == Opcode::select) {
    const auto branch = [&](int i) { return is_nan_number(node(inputs[i])) ? marks[0] : marks[i]; };
    return where(values_[inputs[0]], branch(1), branch(2));
  }
  if (is_any_of<prim::Map, prim::Leaf>(op)) return std::accumulate(marks.begin() + 1, marks.end(), marks[0]);
  if (is_any_of<prim::Barrier, prim::Random>(op)) return marks[0];
  if (is_any_of<prim::Reduce>(op)) return sum_to(marks[0], type.shape);
  if (is_any_of<prim::Matmul>(op)) return sum(marks[0], -1, true) + sum(marks[1], -2, true);
  Tensors operands = marks;
  if (is_any_of<prim::Gather, prim::ScatterAdd>(op)) operands[1] = values_[inputs[1]];
  return make_node(op, {type.shape, DType::f32}, std::move(operands));
}

std::optional<Birth> Rerun::through_primitive(int step, const Tensor& guilt, const Tensors& marks,
                                              Tensors& passed) const {
  Tensors leaves;
  for (const int input : trace_[step].inputs) leaves.push_back(track(marks[input]));
  const Tensor moved = moved_marks(step, leaves), born = guilt & equal(moved, 0);
  passed = vjp(moved, leaves, guilt);
  for (std::size_t i = 0; i < passed.size(); ++i) passed[i] = (passed[i] > 0) & (leaves[i] > 0);
  const std::optional<std::int64_t> element = first_set(born);
  if (!element) return {};
  const Tensor alone = reshape(equal(arange(born.numel()), *element), born.shape());
  return Birth{step, alone, *element, cause_of(node(step), operands_of(step), *element)};
}

std::optional<Birth> Rerun::through_call(int step, Quarry quarry, const Tensor& guilt, Tensors& passed) const {
  const Tensors operands = operands_of(step);
  // Soon after a birth whole tensors are NaN, and their convolutions need not be composed to know why.
  const auto is_spoilt = [&](const Tensor& x) {
    return is_floating(x.dtype()) && x.numel() > 0 && all(is_nan(x)).item() != 0;
  };
  if (custom_of(node(step).op) == nullptr && std::ranges::any_of(operands, is_spoilt)) {
    for (const Tensor& operand : operands) passed.push_back(is_spoilt(operand) ? is_nan(operand) : Tensor());
    return {};
  }
  const std::uint64_t start = next_sequence();
  const prim::Call& call = std::get<prim::Call>(node(step).op);
  const Scan* scan = scan_of(node(step).op);
  std::vector<std::uint64_t> turn_starts;
  const Tensor composed =
      scan != nullptr ? unrolled(*scan, operands, call.result, turn_starts) : call.decompose(operands);
  const Rerun inner(
      trace_from({composed}, [&](const Node& node) { return node.sequence >= start && !node.is_evaluated; }));
  Tensors inner_guilt = inner.no_guilt();
  const Tensor is_explained = is_quarry(quarry, inner.values_.back());
  inner_guilt.back() = guilt & is_explained;
  const std::optional<Birth> birth = inner.follow(quarry, inner_guilt);
  for (const Tensor& operand : operands) {
    const int place = inner.step_of(operand);
    passed.push_back(place >= 0 ? inner_guilt[place] : Tensor());
  }
  if (const std::optional<std::int64_t> element = first_set(guilt & !is_explained)) {
    return Birth{
        step, guilt, *element,
        fmt::format("its kernel{}, where its composition gives {:.9g}", operands_text(node(step), operands, *element),
                    element_of(inner.values_.back(), *element))};
  }
  if (!birth || birth->cause.empty()) return {};
  if (scan != nullptr) {
    const Node& maker = inner.node(birth->step);
    const std::int64_t turn = std::ranges::upper_bound(turn_starts, maker.sequence) - turn_starts.begin() - 1;
    const std::string place = place_of(maker.origin);
    return Birth{
        step, guilt, *first_set(guilt),
        fmt::format("{}{}{} at position {}: {}", maker.origin.op != nullptr ? maker.origin.op : name_of(maker.op),
                    maker.origin.is_backward ? ".grad" : "",
                    place == place_of(node(step).origin) ? "" : fmt::format(" of '{}'", place),
                    scan->turns.row_of(turn), birth->cause)};
  }
  const bool is_in_place =
      inner.node(birth->step).type.shape == guilt.shape() && element_of(guilt, birth->element) != 0;
  const std::int64_t element = is_in_place ? birth->element : *first_set(guilt);
  return Birth{step, guilt, element, birth->cause + operands_text(node(step), operands, element)};
}

std::optional<Birth> Rerun::follow(Quarry quarry, Tensors& guilt) const {
  const Tensors marks = marks_of(quarry);
  std::vector<int> readers(trace_.size(), -1);
  std::optional<Birth> first;
  const auto rank_of_birth = [&](const Birth& birth) {
    return std::pair(birth.cause.empty(), node(birth.step).sequence);
  };
  for (int step = static_cast<int>(trace_.size()) - 1; step >= 0; --step) {
    const std::optional<std::int64_t> element = holds_value(guilt[step]) ? first_set(guilt[step]) : std::nullopt;
    if (!element) continue;
    const std::vector<int>& inputs = trace_[step].inputs;
    Tensors passed;
    std::optional<Birth> birth;
    if (inputs.empty()) {
      birth = Birth{step, guilt[step], *element, "", readers[step]};
    } else {
      birth = is_any_of<prim::Call>(node(step).op) ? through_call(step, quarry, guilt[step], passed)
                                                   : through_primitive(step, guilt[step], marks, passed);
    }
    if (birth && (!first || rank_of_birth(*birth) < rank_of_birth(*first))) first = birth;
    for (std::size_t i = 0; i < passed.size(); ++i) {
      if (!holds_value(passed[i]) || !first_set(passed[i])) continue;
      guilt[inputs[i]] = holds_value(guilt[inputs[i]]) ? guilt[inputs[i]] | passed[i] : passed[i];
      readers[inputs[i]] = node(step).origin.op != nullptr ? step : readers[step];
    }
  }
  return first;
}

}  // namespace weft::detail
