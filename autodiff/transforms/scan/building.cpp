#include "autodiff/transforms/scan/building.hpp"

#include <unordered_set>

#include <weft/arrange.hpp>

#include "autodiff/transforms/batching.hpp"
#include "ops/formula.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::detail {
namespace {

class DifferentiableScan final : public Scan {
 public:
  using Scan::Scan;

  Tensors compose(const Tensors&) const override { fail("scan", "expected to run as a loop; this is a fault in weft"); }
  Tensors backward(const prim::Call& call, const Tensors& inputs, const Tensors& cotangents,
                   const std::vector<bool>& is_wanted) const override {
    return scan_gradients({std::static_pointer_cast<const Scan>(call.definition), inputs}, cotangents, is_wanted);
  }
};

Tensor unreadable_turn(const Tensors&) {
  fail("scan",
       "expected no evaluation of a value that changes from turn to turn, got one; the body only builds a graph, and "
       "such a value can be read only as one of its results");
}

Tensor result_of(const ScanCall& call, int result, const TensorType& type) {
  prim::Call op = {.definition = call.scan, .impl = Impl::automatic, .result = result};
  if (call.scan->body.values[call.scan->value_of(result)].is_tracked || is_tape_off)
    return make_node(std::move(op), type, call.inputs);
  return make_node(std::move(op), type, call.inputs, false);
}

/// Whether vmap's rule for it is as good as running it in each turn.
bool gains_from_batch(const Node& node) {
  const auto* call = std::get_if<prim::Call>(&node.op);
  if (call == nullptr) return true;
  const Definition* definition = call->definition.get();
  return definition->is_per_sample() || dynamic_cast<const Convolution*>(definition) != nullptr ||
         dynamic_cast<const Formula*>(definition) != nullptr || dynamic_cast<const AxisFormula*>(definition) != nullptr;
}

}  // namespace

Tensor turn_stand_in(const TensorType& type) {
  Tensor stand_in =
      make_node(prim::Call{formula<unreadable_turn>("scan"), Impl::automatic}, type, {}, is_floating(type.dtype));
  node_of(stand_in).is_abstract = true;
  return stand_in;
}

Tensor ScanCall::last_carry(int carry) const { return result_of(*this, carry, type_of(inputs[carry])); }

Tensor ScanCall::stack_of(int value) const {
  const auto& [op, row, origin, is_tracked, operands] = scan->body.values[value];
  check_room_for_axis("scan", row.shape);
  const Shape shape = joined(scan->turns.count, row.shape);
  check_shape("scan", shape);
  // What lies in a stack already, in whatever order, needs none of its own.
  if (value >= scan->carries && value < scan->body.parameters)
    return value < scan->carries + scan->rows ? inputs[value] : broadcast_to(inputs[value], shape);
  const bool is_alike = !operands.empty() && scan->body.values[operands[0]].is_tracked == is_tracked &&
                        rank_of(scan->body.values[operands[0]].type.shape) < max_rank;
  if (is_alike && is_any_of<prim::Reshape>(op)) return reshaped(stack_of(operands[0]), shape);
  if (const auto* order = std::get_if<prim::Permute>(&op); is_alike && order != nullptr) {
    Axes axes = 0;
    for (const std::int64_t axis : order->axes) axes = appended(axes, axis + 1);
    return permute(stack_of(operands[0]), axes);
  }
  return result_of(*this, scan->result_for_stack_of(value), {shape, row.dtype});
}

/// The nodes between the stand-ins and the results.
struct ScanBuilder::Survey {
  Trace trace;
  /// By place in the trace: whether it is made from a stand-in, and whether it is within a checkpoint or a CustomOp.
  /// Those keep their insides together, since a gradient replays them.
  std::vector<bool> varies, is_pinned;
};

ScanBuilder::Survey ScanBuilder::survey(const Tensors& results) const {
  std::unordered_set<const Node*> given;
  for (const Tensors* list : {&carry_, &rows_}) {
    for (const Tensor& tensor : *list) given.insert(&node_of(tensor));
  }
  Survey found = {trace_from(results,
                             [&](const Node& node) {
                               return node.sequence >= start_ && !given.contains(&node) && !is_kept_leaf(node);
                             }),
                  {},
                  {}};
  auto& [trace, varies, is_pinned] = found;
  is_pinned.resize(trace.size());
  for (const auto& [tensor, is_inside, inputs] : trace) {
    varies.push_back(given.contains(&node_of(tensor)) ||
                     std::ranges::any_of(inputs, [&](int input) -> bool { return found.varies[input]; }));
    const CustomDefinition* custom = custom_of(node_of(tensor).op);
    if (!varies.back() || custom == nullptr || inputs.empty()) continue;
    const std::span<const int> own = custom->without_traces(inputs);
    std::unordered_set<int> seen(own.begin(), own.end());
    for (std::vector<int> unvisited(inputs.end() - custom->trace_count(), inputs.end()); !unvisited.empty();) {
      const int next = unvisited.back();
      unvisited.pop_back();
      if (trace[next].inputs.empty() || !seen.insert(next).second) continue;
      is_pinned[next] = true;
      unvisited.insert(unvisited.end(), trace[next].inputs.begin(), trace[next].inputs.end());
    }
  }
  return found;
}

void ScanBuilder::add_carry(const Tensor& stand_in, const Tensor& first) {
  carry_.push_back(stand_in);
  first_carry_.push_back(first);
}

void ScanBuilder::add_row(const Tensor& value, const Tensor& stack) {
  rows_.push_back(value);
  stacks_.push_back(stack);
}

Tensor ScanBuilder::carry_from(const Tensor& first) {
  add_carry(turn_stand_in(type_of(first)), first);
  return carry_.back();
}

Tensor ScanBuilder::row_of(const Tensor& stack) {
  add_row(turn_stand_in({part(stack.shape(), 1), stack.dtype()}), stack);
  return rows_.back();
}

void ScanBuilder::hoist(const Tensors& results) {
  // A small input may make a large field, which all turns together could not hold.
  constexpr std::int64_t always_hoisted_bytes = 32 << 20, most_growth = 8;
  std::int64_t most_row_bytes = always_hoisted_bytes / turns_.count;
  for (const Tensor& row : rows_) most_row_bytes = std::max(most_row_bytes, most_growth * bytes_of(type_of(row)));

  const Survey found = survey(results);
  const Trace& trace = found.trace;
  std::unordered_set<const Node*> carried, needed, moved;
  for (const Tensor& carry : carry_) carried.insert(&node_of(carry));
  std::vector<bool> stays;
  for (std::size_t i = 0; i < trace.size(); ++i) {
    const Node& node = node_of(trace[i].tensor);
    const bool is_unfit = found.is_pinned[i] || !gains_from_batch(node) || bytes_of(node.type) > most_row_bytes ||
                          rank_of(node.type.shape) + 2 > max_rank;
    stays.push_back(carried.contains(&node) || (found.varies[i] && trace[i].is_inside && is_unfit) ||
                    std::ranges::any_of(trace[i].inputs, [&](int input) -> bool { return stays[input]; }));
    if (found.varies[i] && !stays[i]) moved.insert(&node);
  }
  for (const Tensor& result : results) needed.insert(&node_of(result));
  Tensors hoisted;
  for (std::size_t i = trace.size(); i-- > 0;) {
    const Node& node = node_of(trace[i].tensor);
    if (!found.varies[i] || !trace[i].is_inside) continue;
    // A view is free where it is read.
    if (stays[i] || (is_view(node.op) && needed.contains(&node))) {
      for (const int input : trace[i].inputs) needed.insert(&node_of(trace[input].tensor));
      continue;
    }
    if (needed.contains(&node)) hoisted.push_back(trace[i].tensor);
  }
  if (hoisted.empty()) return;

  BatchedInputs stacks;
  for (const Tensor& stack : stacks_) stacks.push_back({stack, true});
  const Closure work = capture(rows_, hoisted, [&](const Node& node) { return moved.contains(&node); });
  const Tensors made = map_over_batch(turns_.count, stacks, work);
  for (std::size_t i = 0; i < made.size(); ++i) add_row(hoisted[i], made[i]);
}

Closure ScanBuilder::closure_of(const Tensors& results) const {
  const auto [trace, varies, is_pinned] = survey(results);
  std::unordered_set<const Node*> inside;
  for (std::size_t i = 0; i < trace.size(); ++i) {
    const Node& node = node_of(trace[i].tensor);
    const bool is_free = is_any_of<prim::Scalar, prim::Iota>(node.op) ||
                         (is_any_of<prim::Broadcast>(node.op) && !trace[i].inputs.empty());
    if (varies[i] || is_pinned[i] || is_free) inside.insert(&node);
  }
  Tensors arguments = carry_;
  arguments.insert(arguments.end(), rows_.begin(), rows_.end());
  return capture(arguments, results, [&](const Node& node) { return inside.contains(&node); });
}

ScanCall ScanBuilder::finish(const Tensors& next_carry, const Tensors& outputs) {
  Tensors results = next_carry;
  results.insert(results.end(), outputs.begin(), outputs.end());
  std::unordered_set<const Node*> reached;
  for (const TracedNode& traced : survey(results).trace) reached.insert(&node_of(traced.tensor));
  Tensors inputs = first_carry_, rows;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (!reached.contains(&node_of(rows_[i]))) continue;
    rows.push_back(rows_[i]);
    inputs.push_back(stacks_[i]);
  }
  rows_ = std::move(rows);
  auto [body, captured] = closure_of(results);
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  return {std::make_shared<DifferentiableScan>(std::move(body), carry_.size(), rows_.size(), turns_),
          std::move(inputs)};
}

Tensor unrolled(const Scan& scan, const Tensors& inputs, int result, std::vector<std::uint64_t>& turn_starts) {
  Tensors arguments = inputs, rows(scan.turns.count);
  for (std::int64_t turn = 0; turn < scan.turns.count; ++turn) {
    turn_starts.push_back(next_sequence());
    const std::int64_t row = scan.turns.row_of(turn);
    for (int i = scan.carries; i < scan.carries + scan.rows; ++i) arguments[i] = select(inputs[i], 0, row);
    const Tensors values = scan.body.values_for(arguments, false);
    for (int i = 0; i < scan.carries; ++i) arguments[i] = values[scan.value_of(i)];
    rows[row] = values[scan.value_of(result)];
  }
  return result < scan.carries ? arguments[result] : stack(rows);
}

Tensors batch_scan(const Scan& scan, const BatchedInputs& inputs, std::int64_t size, const std::vector<int>& wanted) {
  ScanBuilder builder(scan.turns);
  BatchedInputs arguments = inputs;
  for (int i = 0; i < scan.carries + scan.rows; ++i) {
    const auto& [tensor, has_batch_axis] = inputs[i];
    if (i < scan.carries) {
      arguments[i] = {builder.carry_from(inputs[i].spread(size)), true};
    } else {
      arguments[i].tensor = builder.row_of(has_batch_axis ? transpose(tensor, 0, 1) : tensor);
    }
  }
  const Tensors values = map_over_batch(size, arguments, [&](const Tensors& example) {
    const Tensors all = scan.body.values_for(example);
    Tensors chosen;
    for (int carry = 0; carry < scan.carries; ++carry) chosen.push_back(all[scan.value_of(carry)]);
    for (const int result : wanted) chosen.push_back(all[scan.value_of(result)]);
    return chosen;
  });
  const auto first_output = values.begin() + scan.carries;
  const ScanCall call = builder.finish({values.begin(), first_output}, {first_output, values.end()});
  Tensors results;
  for (const int result : wanted) {
    results.push_back(result < scan.carries ? call.last_carry(result)
                                            : transpose(call.output(static_cast<int>(results.size())), 0, 1));
  }
  return results;
}

}  // namespace weft::detail
