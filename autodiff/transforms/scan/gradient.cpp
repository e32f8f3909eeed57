// A scan's gradient is a scan the other way round. It carries the carry's cotangents, and reads from the forward loop
// the stacks of whatever values are dear to compute again.
#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "autodiff/tape/rules.hpp"
#include "autodiff/transforms/checkpoint.hpp"
#include "autodiff/transforms/scan/building.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

/// A shared input's gradient of up to this size is stacked, and summed after the loop without losing digits.
constexpr std::int64_t most_stacked_term_bytes = 128;

/// For each value: whether a wanted input reaches it, in any number of turns, and it reaches a cotangent.
std::vector<bool> find_active(const Scan& scan, const Tensors& cotangents, const std::vector<bool>& is_wanted) {
  const std::vector<Body::Value>& values = scan.body.values;
  std::vector<bool> follows = is_wanted, leads(values.size());
  follows.resize(values.size());
  for (int result = 0; result < std::ssize(cotangents); ++result) {
    if (holds_value(cotangents[result])) leads[scan.value_of(result)] = true;
  }
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    const auto pass_on = [&](std::vector<bool>& marks, int from, int to) {
      if (marks[from] && !marks[to]) marks[to] = has_grown = true;
    };
    const auto edges_of = [&](int value) {
      const bool has_tape = values[value].is_tracked && !is_any_of<prim::Leaf>(values[value].op);
      return has_tape ? std::span(values[value].inputs) : std::span<const int>();
    };
    for (int value = 0, last = scan.body.size() - 1; last >= 0; ++value, --last) {
      for (const int input : edges_of(value)) pass_on(follows, input, value);
      for (const int input : edges_of(last)) pass_on(leads, last, input);
    }
    for (int carry = 0; carry < scan.carries; ++carry) {
      pass_on(follows, scan.value_of(carry), carry);
      pass_on(leads, carry, scan.value_of(carry));
    }
  }
  // The last carry's cotangent starts a carry of the gradient, whether or not any turn reads that carry.
  for (int value = 0; value < scan.body.size(); ++value) {
    const bool is_seeded = value < scan.carries && holds_value(cotangents[value]);
    follows[value] = follows[value] && values[value].is_tracked && (leads[value] || is_seeded);
  }
  return follows;
}

/// A body with a checkpoint or a scan in it is to spare memory, so nothing but its carry is stacked.
bool spares_memory(const Body& body) {
  return std::ranges::any_of(body.values, [](const Body::Value& value) {
    const CustomDefinition* custom = custom_of(value.op);
    return custom != nullptr && (is_replay(*custom) || scan_of(value.op) != nullptr);
  });
}

/// The carry, the rows, and the values that the forward loop computes and that cost more to make again than to read.
std::vector<bool> find_worth_stacking(const Scan& scan) {
  const Body& body = scan.body;
  std::vector<bool> is_computed(body.values.size()), is_worth(body.values.size());
  std::fill_n(is_worth.begin(), scan.carries + scan.rows, true);
  if (spares_memory(body)) return is_worth;
  for (const int result : body.results) is_computed[result] = true;
  for (int value = body.size() - 1; value >= body.parameters; --value) {
    if (!is_computed[value]) continue;
    const auto& [op, type, origin, is_tracked, inputs] = body.values[value];
    const CustomDefinition* custom = custom_of(op);
    for (const int input : custom != nullptr ? custom->without_traces(inputs) : std::span(inputs))
      is_computed[input] = true;
    const auto* map = std::get_if<prim::Map>(&op);
    is_worth[value] = rank_of(type.shape) < max_rank &&
                      (map != nullptr ? is_costly(map->opcode) : is_any_of<prim::Matmul, prim::Call, prim::Reduce>(op));
  }
  return is_worth;
}

/// In each turn. Nothing, for a body that is to spare memory.
std::optional<std::int64_t> bytes_stacked_anyway(const Body& body, const std::vector<bool>& is_stacked) {
  if (spares_memory(body)) return {};
  std::int64_t bytes = 0;
  for (int value = 0; value < body.size(); ++value) bytes += is_stacked[value] ? bytes_of(body.values[value].type) : 0;
  return bytes;
}

/// The gradient for an input that all turns share, from its term in one turn.
class SharedGradient {
 public:
  /// Adds to what the loop is to carry and to stack. A product's factors are stacked if they are not much larger than
  /// the term and `stacked_anyway`, the bytes that each turn keeps. With nothing for that, none are.
  SharedGradient(const Tensor& term, std::optional<std::int64_t> stacked_anyway, ScanBuilder& builder,
                 Tensors& next_carry, Tensors& outputs)
      : type_(type_of(term)),
        most_factor_bytes_(stacked_anyway ? 2 * (*stacked_anyway + bytes_of(type_)) : 0),
        outputs_(outputs) {
    if (bytes_of(type_) <= most_stacked_term_bytes && rank_of(type_.shape) < max_rank) {
      stacked_ = stacked(term);
      return;
    }
    const Tensor total = turn_stand_in(type_), next = added(total, term);
    if (&node_of(next) == &node_of(total)) return;
    builder.add_carry(total, constant(0, type_.dtype, type_.shape));
    carry_ = static_cast<int>(next_carry.size());
    next_carry.push_back(next);
  }

  Tensor total_from(const ScanCall& loop) const {
    if (stacked_ >= 0) return sum(loop.output(stacked_), 0);
    Tensor total = carry_ >= 0 ? loop.last_carry(carry_) : Tensor();
    for (const auto& [left, right] : products_) {
      const Tensor product =
          matmul(transpose(one_after_another(loop.output(left))), one_after_another(loop.output(right)));
      total = add_gradients(total, reshaped(product, type_.shape));
    }
    return total;
  }

 private:
  /// [turns, ..., k, n] -> [..., turns k, n].
  static Tensor one_after_another(const Tensor& stack) {
    const int rank = stack.rank();
    Axes order;
    for (int axis = 1; axis < rank; ++axis) order = appended(order, axis);
    const Shape matrix = {stack.size(0) * stack.size(-2), stack.size(-1)};
    return reshaped(permute(stack, inserted(order, rank - 3, 0)), joined(part(stack.shape(), 1, rank - 2), matrix));
  }

  int stacked(const Tensor& value) {
    outputs_.push_back(value);
    return static_cast<int>(outputs_.size()) - 1;
  }

  /// total + term, less the products that are left for after the loop. A lookup's gradient adds to the total in place.
  Tensor added(const Tensor& total, const Tensor& term) {
    const Node& node = node_of(term);
    const Inputs& in = node.inputs;
    if (const auto* number = std::get_if<prim::Scalar>(&node.op); number != nullptr && number->value == 0) return total;
    if (!node.is_abstract) return add_gradients(total, term);
    if (const auto* map = std::get_if<prim::Map>(&node.op); map && map->may_regroup && map->opcode == Opcode::add)
      return added(added(total, in[0]), in[1]);
    if (is_any_of<prim::Reshape>(node.op)) {
      const Tensor before = reshaped(total, in[0].shape()), after = added(before, in[0]);
      return &node_of(after) == &node_of(before) ? total : reshaped(after, node.type.shape);
    }
    if (const auto* pad = std::get_if<prim::Pad>(&node.op);
        (pad && pad->accumulate) || is_any_of<prim::ScatterAdd>(node.op)) {
      Tensors operands = in.to_vector();
      operands[0] = added(total, in[0]);
      const OriginScope scope(node.origin);
      return make_node(node.op, node.type, std::move(operands));
    }
    if (!is_any_of<prim::Matmul>(node.op) || term.rank() == max_rank ||
        bytes_of(type_of(in[0])) + bytes_of(type_of(in[1])) > most_factor_bytes_)
      return add_gradients(total, term);
    const int left = stacked(transpose(in[0]));
    products_.emplace_back(left, stacked(in[1]));
    return total;
  }

  TensorType type_;
  std::int64_t most_factor_bytes_;
  Tensors& outputs_;
  int stacked_ = -1, carry_ = -1;
  std::vector<std::pair<int, int>> products_;  // The outputs with each one's first factor, transposed, and its second.
};

/// The body's values in a turn of the gradient's loop.
Tensors forward_values(const ScanCall& forward, const std::vector<bool>& is_stacked, ScanBuilder& builder) {
  const Scan& scan = *forward.scan;
  Tensors arguments = forward.inputs;
  for (int i = 0; i < scan.body.parameters; ++i) {
    if (i < scan.carries + scan.rows) {
      arguments[i] = turn_stand_in(scan.body.values[i].type);
    } else if (arguments[i].is_tracked()) {
      arguments[i] = tracked_alias(arguments[i]);
    }
  }
  Tensors values = scan.body.values_for(std::move(arguments));
  // The stacks are more results of the forward loop.
  Origin origin = current_origin;
  origin.is_backward = false;
  const OriginScope scope(origin);
  for (int value = 0; value < scan.body.size(); ++value) {
    if (is_stacked[value]) builder.add_row(values[value], forward.stack_of(value));
  }
  return values;
}

}  // namespace

Tensors scan_gradients(const ScanCall& forward, const Tensors& cotangents, const std::vector<bool>& is_wanted) {
  const Scan& scan = *forward.scan;
  const std::vector<bool> is_active = find_active(scan, cotangents, is_wanted);
  ScanBuilder builder({scan.turns.count, !scan.turns.is_reversed});
  const std::vector<bool> is_stacked = find_worth_stacking(scan);
  const Tensors values = forward_values(forward, is_stacked, builder);
  const std::optional<std::int64_t> stacked_bytes = bytes_stacked_anyway(scan.body, is_stacked);

  Tensors ends, seeds, variables;
  std::vector<int> places;
  for (int result = 0; result < scan.result_count(); ++result) {
    const Tensor &end = values[scan.value_of(result)], &cotangent = cotangents[result];
    if (result < scan.carries ? !is_active[result] : !holds_value(cotangent)) continue;
    ends.push_back(end);
    seeds.push_back(result >= scan.carries ? builder.row_of(cotangent)
                                           : builder.carry_from(holds_value(cotangent) ? cotangent : zeros_like(end)));
  }
  for (int i = 0; i < scan.body.parameters; ++i) {
    if (!is_active[i]) continue;
    places.push_back(i);
    variables.push_back(values[i]);
  }
  const Tensors terms = pull_back_all(ends, seeds, variables);

  Tensors next_carry, outputs;
  std::vector<std::pair<int, std::function<Tensor(const ScanCall&)>>> readers;
  for (std::size_t k = 0; k < places.size(); ++k) {
    const int i = places[k], carry = static_cast<int>(next_carry.size()), output = static_cast<int>(outputs.size());
    if (i < scan.carries) {
      next_carry.push_back(terms[k]);
      readers.emplace_back(i, [carry](const ScanCall& loop) { return loop.last_carry(carry); });
    } else if (is_absent(terms[k])) {
      continue;
    } else if (i < scan.carries + scan.rows) {
      outputs.push_back(terms[k]);
      readers.emplace_back(i, [output](const ScanCall& loop) { return loop.output(output); });
    } else {
      const SharedGradient shared(terms[k], stacked_bytes, builder, next_carry, outputs);
      readers.emplace_back(i, [shared](const ScanCall& loop) { return shared.total_from(loop); });
    }
  }
  const ScanCall backward = builder.finish(next_carry, outputs);
  Tensors gradients(forward.inputs.size());
  for (const auto& [i, read] : readers) {
    if (is_wanted[i]) gradients[i] = read(backward);
  }
  return gradients;
}

}  // namespace weft::detail
