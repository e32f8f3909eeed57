// The planner's own copy of a graph: a list in which inputs come before their readers.
#pragma once

#include "core/graph/primitive.hpp"
#include "core/graph/types.hpp"
#include "core/memory/buffer.hpp"
#include "core/memory/few.hpp"

namespace weft::plan {

namespace prim = detail::prim;
using detail::Few;
using detail::Key;
using detail::List;
using detail::Primitive;
using detail::TensorType;

/// A scan within a decomposition is not among the evaluation's supplies. Its binding is from here on.
inline constexpr int first_own_scan = 1 << 30;

struct Value {
  Primitive op;
  TensorType type;
  Few<int, 3> inputs = {};
  /// Where the evaluation supplies what the plan must not depend on, or -1: an Input's buffer, a user's op, a
  /// Scalar's or Random's argument, or the first of a Slice's or Pad's offsets. An Input with -1 is uninitialised.
  int binding = -1;
  /// The snapshot's value that it stems from, by which a profile finds its origin.
  int source = -1;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&op);
  }
  template <class... Kinds>
  bool is() const {
    return detail::is_any_of<Kinds...>(op);
  }
  std::int64_t numel() const { return detail::numel(type.shape); }
};

struct Graph {
  List<Value> values;
  List<int> outputs;
  int bound_buffers = 0;
  /// Data made inside decompositions. Inputs find them after the bound buffers.
  List<detail::BufferPtr> tables;
  /// If not, its weights are likely to be the same at the next evaluation.
  bool has_gradients = false;

  int size() const { return static_cast<int>(values.size()); }
  const Value& operator[](int id) const { return values[id]; }
  int append(Value&& value) {
    values.push_back(std::move(value));
    return size() - 1;
  }
  /// The value behind any reshapes, which share its buffer and its flat index.
  int unshaped(int id) const {
    while (values[id].is<prim::Reshape>()) id = values[id].inputs[0];
    return id;
  }
  List<TensorType> input_types(const Value& value) const;
  /// How often each value is read; being an output counts once.
  List<int> reader_counts() const;
};

/// The frame of every pass over a graph. add(into, value, id) gets each value in turn, with its old id and with
/// inputs that point into the new graph, and returns the value there that stands for it.
template <class Add>
Graph rewrite(Graph from, const Add& add) {
  Graph into = {{}, std::move(from.outputs), from.bound_buffers, std::move(from.tables), from.has_gradients};
  // Room for what the pass adds, which costs nothing until it is touched.
  into.values.reserve(2 * from.values.size());
  List<int> new_ids(from.values.size());
  for (int id = 0; id < from.size(); ++id) {
    for (int& input : from.values[id].inputs) input = new_ids[input];
    const int source = from.values[id].source, first_new = into.size();
    new_ids[id] = add(into, std::move(from.values[id]), id);
    for (int added = first_new; added < into.size(); ++added) into.values[added].source = source;
  }
  for (int& output : into.outputs) output = new_ids[output];
  return into;
}

/// The same in place, for a pass that adds nothing. choose(graph, value, id, place) returns `place` to keep the value,
/// or else an earlier place, or -1.
template <class Choose>
Graph filter(Graph graph, const Choose& choose) {
  List<int> new_ids(graph.values.size());
  int place = 0;
  for (int id = 0; id < graph.size(); ++id) {
    Value& value = graph.values[id];
    for (int& input : value.inputs) input = new_ids[input];
    new_ids[id] = choose(graph, value, id, place);
    if (new_ids[id] != place) continue;
    if (place < id) graph.values[place] = std::move(value);
    ++place;
  }
  graph.values.erase(graph.values.begin() + place, graph.values.end());
  for (int& output : graph.outputs) output = new_ids[output];
  return graph;
}

/// Adds an op and its options. What a binding supplies is left out if `is_bound`.
void add_to_key(Key& key, const Primitive& op, bool is_bound);

struct KeyHash {
  std::size_t operator()(const Key& key) const;
};

}  // namespace weft::plan
