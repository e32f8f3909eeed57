#include "backends/plan/snapshot.hpp"

#include <cmath>
#include <unordered_set>
#include <utility>

#include "backends/plan/memory/keeping.hpp"
#include "core/graph/evaluation.hpp"
#include "core/graph/walk.hpp"

namespace weft::plan {

using detail::is_any_of;
using detail::Node;
using detail::node_of;

namespace {

bool is_pending(const Node& node) { return !node.is_evaluated.load(std::memory_order_relaxed); }

bool is_new_detach(const Node& node) {
  return !node.is_tracked && !node.was_computed && is_any_of<prim::Leaf>(node.op);
}

template <class Entries>
int append(Entries& list, typename Entries::value_type entry) {
  list.push_back(std::move(entry));
  return static_cast<int>(list.size()) - 1;
}

}  // namespace

Snapshot::Snapshot(std::span<const Tensor> outputs, Backend backend, bool is_repeatable) {
  constexpr std::size_t usual_size = 128;
  entries_.reserve(usual_size);
  edges_.reserve(2 * usual_size);
  key_.reserve(8 * usual_size);
  supplies_.buffers.reserve(usual_size / 4);
  supplies_.arguments.reserve(usual_size / 4);
  stored_.reserve(usual_size / 4);
  key_.add(backend, is_repeatable);
  const std::lock_guard lock(detail::graph_mutex());
  detail::walk(outputs, is_pending, [&](const Tensor& tensor) { add(tensor); });
  for (const Tensor& output : outputs) entries_[node_of(output).walk_position].is_stored = true;
  if (has_update_) update_in_place(backend);
  if (has_new_detach_) cut_old_tapes();
  if (reads_again_) keep_what_is_read_again();
  key_.add(-1, has_gradients_);
  for (int i = 0; i < static_cast<int>(entries_.size()); ++i) {
    if (entries_[i].is_stored && !entries_[i].is_input) key_.add(stored_.emplace_back(i));
  }
}

Snapshot::Snapshot(const detail::Scan& scan, std::span<const int> results, std::uint64_t device) {
  const detail::Body& body = scan.body;
  Tensors roots;
  for (const auto& parameter : std::span(body.values).first(body.parameters))
    roots.push_back(detail::make_node(prim::Input{}, parameter.type));
  const Tensors values = body.values_for(roots, false);
  for (int carry = 0; carry < scan.carries; ++carry) roots.push_back(values[scan.value_of(carry)]);
  for (const int result : results) {
    if (result >= scan.carries) roots.push_back(values[scan.value_of(result)]);
  }
  key_.add(-1, device, scan.carries, scan.rows, body.parameters);
  const std::lock_guard lock(detail::graph_mutex());
  detail::walk(roots, is_pending, [&](const Tensor& tensor) {
    const int place = static_cast<int>(entries_.size());
    if (place >= body.parameters) return add(tensor);
    using enum prim::Input::Role;
    const auto role = place < scan.carries ? given : place < scan.carries + scan.rows ? plain : shared;
    entries_.push_back(
        {.tensor = tensor, .binding = append(supplies_.buffers, nullptr), .role = role, .is_input = true});
    key_.add(node_of(tensor).type.dtype, node_of(tensor).type.shape);
  });
  key_.add(-1, has_gradients_);
  for (const Tensor& output : std::span(roots).subspan(body.parameters))
    key_.add(stored_.emplace_back(node_of(output).walk_position));
}

// Flattened, or each word of the key is a call, at every evaluation.
[[gnu::flatten]] void Snapshot::add(const Tensor& tensor) {
  const Node& node = node_of(tensor);
  Entry entry = {tensor, static_cast<int>(edges_.size())};
  entry.is_input = !is_pending(node);
  if (entry.is_input) {
    entry.binding = append(supplies_.buffers, node.result);
    add_to_key(key_, prim::Input{}, true);
  } else {
    entry.binding = bind(node);
    entry.edge_count = static_cast<int>(node.inputs.size());
    add_to_key(key_, node.op, entry.binding >= 0);
    key_.add(entry.edge_count);
    // Stored, so that a parameter or a running statistic keeps no history.
    entry.is_stored = is_stored_leaf(node);
    has_gradients_ |= node.origin.is_backward;
    has_update_ |= is_free_update(node);
    has_new_detach_ |= is_new_detach(node);
    for (const Tensor& tensor_read : node.inputs) {
      const Node& input = node_of(tensor_read);
      key_.add(edges_.emplace_back(input.walk_position));
      if (node.was_computed || !input.was_computed || !is_pending(input)) continue;
      entries_[input.walk_position].is_read_again = true;
      reads_again_ = true;
    }
  }
  key_.add(node.type.dtype);
  if (entry.is_input || !is_any_of<prim::Map>(node.op)) key_.add(node.type.shape);
  entries_.push_back(std::move(entry));
}

int Snapshot::bind(const Node& node) {
  const Primitive& op = node.op;
  List<detail::Word>& arguments = supplies_.arguments;
  const auto bind_offsets = [&](const List<std::int64_t>& start) {
    arguments.insert(arguments.end(), start.begin(), start.end());
    return static_cast<int>(arguments.size() - start.size());
  };
  if (const auto* scalar = std::get_if<prim::Scalar>(&op)) {
    // The planner can skip what a mask fills with it.
    const bool hides = scalar->value == std::bit_cast<detail::Word>(-HUGE_VAL);
    return scalar->is_constant || hides ? -1 : append(arguments, scalar->value);
  }
  if (const auto* random = std::get_if<prim::Random>(&op)) {
    return append(arguments, static_cast<detail::Word>(random->key));
  }
  if (const auto* slice = std::get_if<prim::Slice>(&op)) return bind_offsets(slice->start);
  if (const auto* pad = std::get_if<prim::Pad>(&op)) return bind_offsets(pad->start);
  const detail::CustomDefinition* custom = detail::custom_of(op);
  if (custom == nullptr || !custom->has_kernel()) return -1;
  const int binding = bind_kernel(*custom, node);
  key_.add(binding);
  return binding;
}

// The results of one call share a binding, which is how the planner knows them.
int Snapshot::bind_kernel(const detail::CustomDefinition& op, const Node& node) {
  const auto position = [](const Tensor& input) { return node_of(input).walk_position; };
  for (auto [seen, end] = applications_.equal_range(op.application()); seen != end; ++seen) {
    const Entry& sibling = entries_[seen->second];
    if (std::ranges::equal(op.without_traces(node.inputs), op.without_traces(inputs_of(sibling)), {}, position))
      return sibling.binding;
  }
  applications_.emplace(op.application(), static_cast<int>(entries_.size()));
  return append(supplies_.user_ops, &op);
}

// An update that something outside this evaluation holds is stored, for the next one to write to. So is the last of a
// chain that writes to a given buffer, so that nothing else does: if the evaluation fails, making the updates again
// then gives the same result.
void Snapshot::update_in_place(Backend backend) {
  List<int> readers(entries_.size());
  for (const int input : edges_) ++readers[input];
  // The snapshot has a handle too.
  const auto is_held_outside = [&](int id) {
    return detail::TensorAccess::handles(entries_[id].tensor) > readers[id] + 1;
  };
  std::vector<bool> writes_given(entries_.size());
  for (int id = 0; id < std::ssize(entries_); ++id) {
    if (entries_[id].is_input || !is_free_update(node_of(entries_[id].tensor))) continue;
    const int base_id = inputs_of(entries_[id])[0];
    Entry& base = entries_[base_id];
    if (readers[base_id] == 1 && !is_held_outside(base_id)) {
      // The node and the supplies hold its buffer.
      const bool is_given = base.is_input && may_be_written(node_of(base.tensor).result, backend, 2);
      if (is_given) {
        base.role = prim::Input::Role::given;
        key_.add(-2, base.binding);
      }
      if (writes_given[base_id]) base.is_stored = false;
      writes_given[id] = is_given || writes_given[base_id];
    }
    entries_[id].is_stored |= writes_given[id] || is_held_outside(id);
  }
}

// A recurrent state that is detached and carried into the next step would otherwise hold every earlier step's tape.
void Snapshot::cut_old_tapes() {
  constexpr std::int64_t most_state_bytes = 32 << 20;
  std::vector<bool> is_on_old_tape;
  for (Entry& entry : entries_) {
    const Node& node = node_of(entry.tensor);
    const bool reads_old_tape =
        std::ranges::any_of(inputs_of(entry), [&](int input) -> bool { return is_on_old_tape[input]; });
    entry.is_stored |= reads_old_tape && is_new_detach(node) && detail::bytes_of(node.type) <= most_state_bytes;
    is_on_old_tape.push_back(has_history(node) && (node.was_computed || reads_old_tape));
  }
}

void Snapshot::keep_what_is_read_again() {
  List<Recomputation> costs;
  costs.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const Node& node = node_of(entry.tensor);
    Recomputation cost = entry.is_input ? of_evaluated(node) : Recomputation{};
    for (const int input : inputs_of(entry)) cost.add_input(node, node_of(entries_[input].tensor), costs[input]);
    if (!entry.is_input) cost.add_own(node);
    costs.push_back(cost);
  }
  for (std::size_t i = entries_.size(); i-- > 0;) {
    Entry& entry = entries_[i];
    if (!entry.is_read_again || entry.is_input || entry.is_stored) continue;
    entry.is_stored = is_worth_keeping(node_of(entry.tensor), costs[i]);
    if (entry.is_stored) continue;
    for (const int input : inputs_of(entry))
      entries_[input].is_read_again |= node_of(entries_[input].tensor).was_computed;
  }
}

std::span<const int> Snapshot::inputs_of(const Entry& entry) const {
  return std::span(edges_).subspan(entry.first_edge, entry.edge_count);
}

Graph Snapshot::graph() const {
  Graph graph;
  graph.values.reserve(entries_.size());
  for (const Entry& entry : entries_) {
    const Node& node = node_of(entry.tensor);
    const std::span<const int> inputs = inputs_of(entry);
    graph.values.push_back({entry.is_input ? prim::Input{entry.role} : node.op,
                            node.type,
                            {inputs.begin(), inputs.end()},
                            entry.binding,
                            graph.size()});
  }
  graph.outputs.assign(stored_.begin(), stored_.end());
  graph.bound_buffers = static_cast<int>(supplies_.buffers.size());
  graph.has_gradients = has_gradients_;
  return graph;
}

std::vector<detail::Origin> Snapshot::origins() const {
  std::vector<detail::Origin> list;
  list.reserve(entries_.size());
  for (const Entry& entry : entries_) list.push_back(entry.is_input ? detail::Origin{} : node_of(entry.tensor).origin);
  return list;
}

// A value that is stored only to spare work may hold a NaN that its reader discards.
void Snapshot::check_for_nan(const Tensors& wanted, const List<detail::BufferPtr>& results) const {
  std::unordered_set<const Node*> is_wanted;
  for (const Tensor& tensor : wanted) is_wanted.insert(&node_of(tensor));
  Tensors outputs, values;
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    const Node& node = node_of(entries_[stored_[i]].tensor);
    if (!is_wanted.contains(&node) && !is_kept_leaf(node)) continue;
    outputs.push_back(entries_[stored_[i]].tensor);
    values.push_back(detail::make_input(node.type, results[i]));
  }
  detail::check_for_nan(outputs, values);
}

void Snapshot::publish(List<detail::BufferPtr> results) const {
  // Destroyed after the lock is released, since that may run a user's deleter.
  List<detail::Inputs> dropped;
  dropped.reserve(stored_.size());
  const std::lock_guard lock(detail::graph_mutex());
  for (std::size_t i = 0; i < stored_.size(); ++i) {
    const Node& node = node_of(entries_[stored_[i]].tensor);
    if (!is_pending(node)) continue;
    detail::set_result(node, std::move(results[i]));
    if (node.is_tracked && !is_any_of<prim::Leaf>(node.op)) continue;
    dropped.push_back(std::move(node.inputs));
  }
  for (const Entry& entry : entries_) node_of(entry.tensor).was_computed = true;
}

void Snapshot::report_failure() const {
  for (const int entry : stored_) node_of(entries_[entry].tensor).has_failed = true;
}

}  // namespace weft::plan
