// Walking the tape backwards. It only builds more graph.
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include <weft/autodiff.hpp>
#include <weft/reduction.hpp>

#include "autodiff/tape/rules.hpp"
#include "autodiff/transforms/checkpoint.hpp"
#include "core/graph/custom_definition.hpp"
#include "core/graph/walk.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// `end` is where the tape ends: at an earlier value of a parameter, or where an old tape was released.
void check_loses_no_gradient(const char* op, const Node& end, const Tensors& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = node_of(inputs[i]);
    const auto& released = end.released_parameters;
    if (input.lineage && (released ? std::ranges::binary_search(*released, input.lineage->id)
                                   : end.lineage == input.lineage && end.sequence < input.sequence)) {
      fail(op,
           "expected a loss from the parameters' current values, got a part that was built before parameter {} ({}) "
           "last changed; build that part anew after each step, or detach it if it is meant to be a constant",
           i, input.type);
    }
    if (!input.lineage && released && input.sequence < end.sequence) {
      fail(op,
           "expected a tape to follow back to input {}, got a part that is two steps old, whose tape was released; "
           "take the gradient sooner, build that part anew, or detach it",
           i);
    }
  }
}

// The nodes between the inputs and the outputs, in an order in which each comes after those it reads.
// Tracked nodes other than leaves keep their inputs while it lives, so these may be followed without the lock.
struct Tape {
  struct Entry {
    const Tensor* tensor = nullptr;
    std::size_t first_edge = 0, edge_count = 0;
    bool is_wanted = false;
    bool leads_to_wanted = false;
    Tensor gradient = {};
  };
  List<Entry> entries;
  List<int> edges;
  /// For each call of an op with a backward of its own, by application and inputs.
  struct CustomCall {
    const Entry* first;  ///< Of its results, and so the last that the walk back comes to.
    Tensors cotangents;
  };
  std::map<std::pair<const void*, std::vector<int>>, CustomCall> custom_calls;
  List<int> wanted;  // An entry for each input, or -1 if no output reaches it.
  List<int> ends;    // An entry for each output.
  bool wants_intermediates = false;
  std::vector<int> passed_by;  // Wanted entries inside a CustomOp.

  Tape(const char* op, std::span<const Tensor> outputs, const Tensors& inputs) {
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    // What is older than a parameter's value may read an earlier one.
    for (const Tensor& input : inputs) oldest = std::min(oldest, node_of(input).lineage ? 0 : node_of(input).sequence);
    const auto enter = [&](const Node& node) { return has_history(node) && node.sequence > oldest; };
    entries.reserve(64);
    edges.reserve(128);
    wanted.reserve(inputs.size());
    const std::lock_guard lock(graph_mutex());
    walk(outputs, enter, [&](const Tensor& tensor) {
      const Node& node = node_of(tensor);
      entries.push_back({&tensor, edges.size(), enter(node) ? node.inputs.size() : 0});
      if (!enter(node)) return;
      for (const Tensor& input : node.inputs) edges.push_back(node_of(input).walk_position);
    });
    for (const Tensor& output : outputs) ends.push_back(node_of(output).walk_position);
    for (const Tensor& input : inputs) {
      const Node& node = node_of(input);
      const bool is_reached = !outputs.empty() && node.walk_stamp == node_of(outputs[0]).walk_stamp;
      wanted.push_back(is_reached ? node.walk_position : -1);
      if (is_reached) entries[node.walk_position].is_wanted = true;
    }
    for (Entry& entry : entries) {
      entry.leads_to_wanted = entry.is_wanted || std::ranges::any_of(inputs_of(entry), [&](int input) {
                                return entries[input].leads_to_wanted;
                              });
      // One backward pass is no reason to keep the forward pass, which it would be the last to read.
      const Node& node = node_of(*entry.tensor);
      if (entry.leads_to_wanted && !node.was_differentiated.load(std::memory_order_relaxed)) {
        node.was_differentiated.store(true, std::memory_order_relaxed);
        node.was_computed = false;
      }
      if (!entry.is_wanted && (node.is_superseded.load(std::memory_order_relaxed) || node.released_parameters))
        check_loses_no_gradient(op, node, inputs);
      wants_intermediates |= entry.is_wanted && !is_any_of<prim::Input, prim::Leaf>(node.op);
      if (const CustomDefinition* custom = with_backward(entry); custom != nullptr && custom->result_count() > 1)
        call_of(entry, *custom);
    }
    count_readers(1);
  }
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape() {
    const std::lock_guard lock(graph_mutex());
    count_readers(-1);
  }

  bool reads_successor_of(const Node& value) const {
    return value.is_superseded && std::ranges::any_of(entries, [&](const Entry& entry) {
             return node_of(*entry.tensor).lineage == value.lineage;
           });
  }

  void count_readers(int change) const {
    for (const Entry& entry : entries) TensorAccess::node(*entry.tensor)->tape_readers += change;
  }

  /// The wanted entries that a traced call's composition makes, and that its own backward would pass by.
  std::vector<int> wanted_inside(const Entry& call, const CustomDefinition& op) const {
    std::vector<int> found;
    if (!wants_intermediates || op.trace_count() == 0) return found;
    const std::span<const int> own = op.without_traces(inputs_of(call));
    std::unordered_set<int> seen(own.begin(), own.end());
    std::vector<int> unvisited(own.end(), inputs_of(call).end());
    while (!unvisited.empty()) {
      const int next = unvisited.back();
      unvisited.pop_back();
      if (!entries[next].leads_to_wanted || !seen.insert(next).second) continue;
      if (entries[next].is_wanted) found.push_back(next);
      unvisited.insert(unvisited.end(), inputs_of(entries[next]).begin(), inputs_of(entries[next]).end());
    }
    return found;
  }

  std::span<const int> inputs_of(const Entry& entry) const {
    return std::span(edges).subspan(entry.first_edge, entry.edge_count);
  }

  static const CustomDefinition* with_backward(const Entry& entry) {
    const CustomDefinition* op = custom_of(node_of(*entry.tensor).op);
    return op != nullptr && entry.edge_count > 0 && op->has_backward() ? op : nullptr;
  }

  CustomCall& call_of(const Entry& entry, const CustomDefinition& op) {
    const std::span<const int> own = op.without_traces(inputs_of(entry));
    return custom_calls
        .try_emplace({op.application(), {own.begin(), own.end()}}, CustomCall{&entry, Tensors(op.result_count())})
        .first->second;
  }

  // One backward serves all results of a call, so it waits for the last of their cotangents.
  void pull_back_custom(const Entry& entry, const CustomDefinition& op) {
    const Node& node = node_of(*entry.tensor);
    const auto& call = std::get<prim::Call>(node.op);
    Tensors cotangents = {entry.gradient};
    if (op.result_count() > 1) {
      CustomCall& shared = call_of(entry, op);
      shared.cotangents[call.result] = add_gradients(shared.cotangents[call.result], entry.gradient);
      if (shared.first != &entry) return;
      cotangents = std::move(shared.cotangents);
    }
    if (std::ranges::none_of(cotangents, holds_value)) return;
    const std::vector<int> inside = wanted_inside(entry, op);
    // A replay has copies of the intermediates, so the gradient goes through the first run instead.
    if (!inside.empty() && is_replay(op)) {
      for (std::size_t i = 0; i < cotangents.size(); ++i) {
        Tensor& running = entries[inputs_of(entry).last(cotangents.size())[i]].gradient;
        running = add_gradients(running, cotangents[i]);
      }
      return;
    }
    passed_by.insert(passed_by.end(), inside.begin(), inside.end());
    std::vector<bool> is_wanted;
    for (const int input : inputs_of(entry)) is_wanted.push_back(entries[input].leads_to_wanted);
    const Tensors gradients = op.backward(call, node.inputs.to_vector(), cotangents, is_wanted);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      Tensor& running = entries[inputs_of(entry)[i]].gradient;
      if (is_wanted[i]) running = add_gradients(running, gradients[i]);
    }
  }

  void pull_back_entry(const Entry& entry) {
    if (entry.edge_count == 0 || !entry.leads_to_wanted) return;
    const Node& node = node_of(*entry.tensor);
    Origin origin = node.origin;
    origin.is_backward = true;
    if (origin.op == nullptr) origin.op = current_origin.op;
    const OriginScope scope(origin);
    if (const CustomDefinition* op = with_backward(entry)) return pull_back_custom(entry, *op);
    if (!holds_value(entry.gradient)) return;
    if (is_any_of<prim::Slice, prim::Gather>(node.op)) {
      if (entries[inputs_of(entry)[0]].leads_to_wanted) pull_back_through_views(entry);
      return;
    }
    int i = 0;
    for (const int input : inputs_of(entry)) {
      if (Entry& source = entries[input]; source.leads_to_wanted)
        source.gradient = pull_back(*entry.tensor, i, entry.gradient, source.gradient);
      ++i;
    }
  }

  // The gradient of a slice or a gather adds into its source's. Where the source is only a view, it goes straight to
  // what that views. Else each slice(slice(x)) of a stencil would fill, and then add, zeros of nearly x's size.
  void pull_back_through_views(const Entry& reader) {
    const Node& node = node_of(*reader.tensor);
    Entry* source = &entries[inputs_of(reader)[0]];
    const auto is_skipped = [&]<class View>(const View&) {
      return !source->is_wanted && source->edge_count > 0 && is_any_of<View>(node_of(*source->tensor).op);
    };
    std::optional<prim::Slice> window;
    if (const auto* slice = std::get_if<prim::Slice>(&node.op)) window = *slice;
    for (; window && is_skipped(prim::Slice()); source = &entries[inputs_of(*source)[0]]) {
      const auto& outer = std::get<prim::Slice>(node_of(*source->tensor).op);
      for (std::size_t axis = 0; axis < outer.start.size(); ++axis) {
        window->start[axis] = outer.start[axis] + outer.step[axis] * window->start[axis];
        window->step[axis] *= outer.step[axis];
      }
    }
    const TensorType& viewed = type_of(*source->tensor);
    while (is_skipped(prim::Reshape())) source = &entries[inputs_of(*source)[0]];
    Tensor& running = source->gradient;
    running = holds_value(running) ? reshaped(running, viewed.shape) : constant(0, viewed.dtype, viewed.shape);
    running = window ? place(running, reader.gradient, *std::move(window), true)
                     : pull_back(*reader.tensor, 0, reader.gradient, running);
    running = reshaped(running, source->tensor->shape());
  }
};

Tensors differentiate(const char* op, std::span<const Tensor> outputs, std::span<const Tensor> cotangents,
                      const Tensors& inputs) try {
  const OpScope scope(op);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!node_of(op, inputs[i]).is_tracked)
      fail(op, "expected tracked inputs, got an untracked one at {}; see track, or set_frozen", i);
    for (const Tensor& output : outputs) {
      if (!node_of(output).is_tracked && node_of(output).missed_tape_at > node_of(inputs[i]).sequence)
        fail(op, "expected an output on the tape, got one that was computed in a NoGradScope");
    }
  }
  const Scoped taping(is_tape_off, false);
  Tape tape(op, outputs, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor& running = tape.entries[tape.ends[i]].gradient;
    running = add_gradients(running, cotangents[i]);
  }
  for (auto entry = tape.entries.rbegin(); entry != tape.entries.rend(); ++entry) tape.pull_back_entry(*entry);
  Tensors gradients(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (tape.wanted[i] >= 0) gradients[i] = tape.entries[tape.wanted[i]].gradient;
    if (!holds_value(gradients[i])) {
      if (std::ranges::count(tape.passed_by, tape.wanted[i]) > 0)
        fail(op, "expected input {} outside any CustomOp with its own gradient, got one inside; use Impl::composed", i);
      if (tape.reads_successor_of(node_of(inputs[i])))
        fail(op, "expected input {} to be a parameter's current value, got an earlier one; pass the Parameter itself",
             i);
      gradients[i] = absent_gradient(type_of(inputs[i]));
    }
    // A rule may have passed on the cotangent, or another input's gradient.
    gradients[i] = distinct_from(gradients[i], gradients[i]);
  }
  return gradients;
} catch (const std::bad_alloc&) {
  fail(op, "out of memory");
}

}  // namespace

Tensors detail::pull_back_all(std::span<const Tensor> outputs, std::span<const Tensor> cotangents,
                              const Tensors& inputs) {
  return differentiate("vjp", outputs, cotangents, inputs);
}

Tensor detail::absent_gradient(const TensorType& type) {
  return make_node(prim::Scalar{.value = 0, .is_constant = true, .is_absent_gradient = true}, type);
}

bool detail::is_absent(const Tensor& gradient) {
  const auto* number = std::get_if<prim::Scalar>(&node_of(gradient).op);
  return number != nullptr && number->is_absent_gradient;
}

NoGradScope::NoGradScope(bool is_on) : was_on_(std::exchange(is_tape_off, is_on)) {}
NoGradScope::~NoGradScope() { is_tape_off = was_on_; }

Tensor track(const Tensor& x) {
  const DType dtype = type_of("track", x).dtype;
  if (!is_floating(dtype)) fail("track", "expected f32 or f64, got {}", dtype);
  return make_leaf(x, true);
}

Tensor detach(const Tensor& x) { return node_of("detach", x).is_tracked ? make_leaf(x, false) : x; }

Tensors grad(const Tensor& scalar, const Tensors& inputs) {
  const auto& [shape, dtype] = type_of("grad", scalar);
  if (numel(shape) != 1) fail("grad", "expected one element, got shape {}; reduce it, or use vjp", shape);
  return differentiate("grad", {&scalar, 1}, std::array{constant(1, dtype, shape)}, inputs);
}

Tensors vjp(const Tensor& output, const Tensors& inputs, const Tensor& cotangent) {
  const auto& [shape, dtype] = type_of("vjp", output);
  if (type_of("vjp", cotangent).shape != shape) {
    fail("vjp", "expected a cotangent of the output's shape {}, got {}", shape, cotangent.shape());
  }
  return differentiate("vjp", {&output, 1}, std::array{as_dtype(cotangent, dtype)}, inputs);
}

// A vjp is linear in its cotangent, and the gradient of that linear map is the jvp.
Tensor jvp(const Function& f, const Tensors& inputs, const Tensors& tangents) {
  check_function("jvp", f);
  const NoGradScope taping(false);
  if (tangents.size() != inputs.size()) fail("jvp", "expected {} tangents, got {}", inputs.size(), tangents.size());
  Tensors arguments = inputs;
  Tensors variables;
  Tensors directions;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [shape, dtype] = type_of("jvp", inputs[i]);
    if (!is_floating(dtype)) continue;
    if (type_of("jvp", tangents[i]).shape != shape) {
      fail("jvp", "expected tangent {} to have its input's shape {}, got {}", i, shape, tangents[i].shape());
    }
    arguments[i] = variables.emplace_back(tracked_alias(inputs[i]));
    directions.push_back(as_dtype(tangents[i], dtype));
  }
  const Tensor output = f(arguments);
  const auto& [shape, dtype] = type_of("jvp", output);
  Tensor zero = constant(0, floating(dtype), shape);
  if (!output.is_tracked()) return zero;
  const Tensor cotangent = tracked_alias(zero);
  const Tensors gradients = vjp(output, variables, cotangent);
  Tensor total = constant(0, dtype);
  for (std::size_t i = 0; i < variables.size(); ++i) total += sum(gradients[i] * directions[i]);
  return grad(total, {cotangent})[0];
}

}  // namespace weft
