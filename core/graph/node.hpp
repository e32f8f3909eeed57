// The graph: immutable nodes behind Tensor handles.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "core/graph/inputs.hpp"
#include "core/graph/origin.hpp"
#include "core/graph/primitive.hpp"
#include "core/graph/types.hpp"
#include "core/locks.hpp"
#include "core/memory/buffer.hpp"

namespace weft::detail {

/// What the values of one Parameter have in common.
struct Lineage {
  const std::uint64_t id;
  /// How often a value that had been differentiated was replaced.
  std::atomic<std::int64_t> steps = 0;
};

/// Whether a batch's statistic counts. An optimiser that may yet skip its step holds it back.
enum class Standing : std::uint8_t { counts, undecided, withdrawn };

struct Node {
  Node(Primitive&& op, const TensorType& type, Inputs&& inputs, bool is_tracked);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // Guarded by graph_mutex().
  mutable std::uint64_t walk_stamp = 0;
  mutable int walk_position = 0;
  /// How many backward passes are following its inputs without the lock.
  mutable int tape_readers = 0;
  mutable Inputs inputs;
  mutable BufferPtr result;
  /// Once its tape has been released: the ids of the lineages that it led to, in order.
  mutable std::shared_ptr<const std::vector<std::uint64_t>> released_parameters;
  /// Whether an evaluation has computed it on the way to something else: see backends/plan/memory/keeping.hpp.
  mutable bool was_computed = false;

  /// Set once `result` is, after which `result` never changes.
  mutable std::atomic<bool> is_evaluated = false;
  /// An evaluation that was to store it has thrown.
  mutable std::atomic<bool> has_failed = false;
  mutable std::atomic<Standing> standing = Standing::counts;
  /// Whether its value is, or will be computed from, memory that the user may change.
  mutable std::atomic<bool> reads_borrowed = false;
  mutable std::atomic<bool> was_differentiated = false;
  /// For a parameter's value: the parameter has another one now.
  mutable std::atomic<bool> is_superseded = false;
  /// An estimate of what a reader of it keeps alive: see release.hpp.
  mutable std::atomic<float> held_bytes = 0;

  // Set before any other thread can see the node.
  const bool is_tracked;
  /// Whether it is, or is made from, a stand-in for vmap's example or scan's turn. It can never be evaluated then.
  mutable bool is_abstract = false;
  /// The sequence of the newest node in its graph that only a NoGradScope kept off the tape, or 0.
  mutable std::uint64_t missed_tape_at = 0;
  /// For a parameter's value: whose it is, and the lineage's steps when it was assigned.
  mutable std::shared_ptr<Lineage> lineage;
  mutable std::int64_t step = 0;

  /// Rises with every node made, so inputs come before their readers.
  const std::uint64_t sequence;
  const TensorType type;
  const Primitive op;
  const Origin origin = current_origin;
};

/// With its counts of handles, and the allocator's overhead.
inline constexpr std::int64_t node_bytes = sizeof(Node) + 32;
/// Of all the nodes that are alive, and the most since reset_peak_graph_bytes.
std::int64_t graph_bytes();
std::int64_t peak_graph_bytes();
void reset_peak_graph_bytes();

struct TensorAccess {
  static const Node* node(const Tensor& tensor) { return tensor.node_.get(); }
  static long handles(const Tensor& tensor) { return tensor.node_.use_count(); }
  static std::weak_ptr<const Node> weak(const Tensor& tensor) { return tensor.node_; }
  static Tensor wrap(std::shared_ptr<const Node> node) {
    Tensor tensor;
    tensor.node_ = std::move(node);
    return tensor;
  }
};

[[noreturn]] void throw_holds_nothing(std::string_view op);

inline bool holds_value(const Tensor& tensor) { return TensorAccess::node(tensor) != nullptr; }
/// Throws, naming `op`, for a tensor that holds nothing. Public ops pass their arguments through this or type_of.
inline const Node& node_of(std::string_view op, const Tensor& tensor) {
  if (!holds_value(tensor)) throw_holds_nothing(op);
  return *TensorAccess::node(tensor);
}
inline const Node& node_of(const Tensor& tensor) { return node_of("Tensor", tensor); }
inline const TensorType& type_of(std::string_view op, const Tensor& tensor) { return node_of(op, tensor).type; }
inline const TensorType& type_of(const Tensor& tensor) { return node_of(tensor).type; }

/// Whether a backward pass goes on to its inputs.
inline bool has_history(const Node& node) { return node.is_tracked && !is_any_of<prim::Input, prim::Leaf>(node.op); }

inline bool is_kept_leaf(const Node& node) {
  const auto* leaf = std::get_if<prim::Leaf>(&node.op);
  return leaf != nullptr && leaf->is_kept;
}

/// Whether any evaluation that passes through it stores it.
inline bool is_stored_leaf(const Node& node) {
  return is_kept_leaf(node) || (node.is_tracked && is_any_of<prim::Leaf>(node.op));
}

/// Whether it is a slice_update that may write in place. One on the tape may not, since the tape keeps its base.
inline bool is_free_update(const Node& node) {
  const auto* pad = std::get_if<prim::Pad>(&node.op);
  return pad != nullptr && pad->is_update && !node.is_tracked;
}

/// Set by a NoGradScope.
inline constinit thread_local bool is_tape_off = false;

/// A node that is tracked if it is floating, an input is tracked, and the tape is not off. Checks nothing.
Tensor make_node(Primitive op, const TensorType& type, Inputs&& inputs = {});
Tensor make_node(Primitive op, const TensorType& type, Inputs&& inputs, bool is_tracked);
/// An evaluated tensor over elements that exist already.
Tensor make_input(const TensorType& type, BufferPtr elements, bool is_tracked = false);
/// What `eval` has made of a pending node. The caller holds graph_mutex(), or alone knows the node.
void set_result(const Node& node, BufferPtr elements);
/// Ends the tape at `source`, sharing its buffer if it is evaluated.
Tensor make_leaf(const Tensor& source, bool is_tracked);

/// The number that the next node will get.
std::uint64_t next_sequence();

/// Guards result slots and input edges. Never held while kernels or user code run.
inline std::mutex& graph_mutex() { return mutex_of(Lock::graph); }

}  // namespace weft::detail
