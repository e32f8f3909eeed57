#include "core/graph/node.hpp"

#include <optional>
#include <utility>

#include "core/error.hpp"
#include "core/graph/release.hpp"
#include "core/graph/walk.hpp"
#include "core/memory/headroom.hpp"

namespace weft::detail {
namespace {

constinit std::atomic<std::uint64_t> sequence_counter = 1;
constinit std::uint64_t walk_counter = 0;

constinit std::atomic<std::uint64_t> dropped_nodes = 0;
constinit std::atomic<std::int64_t> highest_graph_bytes = 0;

// The inputs of dying nodes, queued so that dropping a long chain does not recurse.
class Orphans {
 public:
  // With no memory left for the queue, `inputs` stay with their node, and go by recursion.
  void adopt(Inputs& inputs) noexcept try {
    if (!first_) {
      first_.emplace(std::move(inputs));
    } else {
      others_.push_back(std::move(inputs));
    }
  } catch (const std::bad_alloc&) {
    return;
  }

  void drop_all() noexcept {
    while (first_ || !others_.empty()) {
      const Inputs next = std::move(first_ ? *first_ : others_.back());
      first_ ? first_.reset() : others_.pop_back();
    }
  }

 private:
  std::optional<Inputs> first_;  // A plain chain needs no more, so dropping it allocates nothing.
  std::vector<Inputs> others_;
};
constinit thread_local Orphans* orphans = nullptr;
constinit thread_local int destructor_depth = 0;

// A graph grows by countless small allocations. Stopping it early leaves the memory to say why.
void check_room_to_grow() {
  constexpr std::size_t room = std::size_t{1} << 20;
  if (can_allocate(room)) return;
  SpareBlocks::free_all();
  if (!can_allocate(room)) throw_out_of_memory("graph", room);
}

Tensor new_node(Primitive&& op, const TensorType& type, Inputs&& inputs, bool is_tracked) {
  constexpr std::uint64_t nodes_between_checks = 512;
  auto node = std::allocate_shared<const Node>(Recycling<Node>(), std::move(op), type, std::move(inputs), is_tracked);
  if (node->sequence % nodes_between_checks == 0) {
    peak_graph_bytes();  // Reading the peak raises it.
    check_room_to_grow();
  }
  if (!node->inputs.empty()) watch_if_small(node);
  return TensorAccess::wrap(std::move(node));
}

}  // namespace

Node::Node(Primitive&& op, const TensorType& type, Inputs&& inputs, bool is_tracked)
    : inputs(std::move(inputs)),
      is_tracked(is_tracked),
      sequence(sequence_counter.fetch_add(1, std::memory_order_relaxed)),
      type(type),
      op(std::move(op)) {
  for (const Tensor& input : this->inputs) {
    const Node& source = node_of(input);
    is_abstract |= source.is_abstract;
    missed_tape_at = std::max(missed_tape_at, source.missed_tape_at);
    if (source.reads_borrowed.load(std::memory_order_relaxed)) reads_borrowed.store(true, std::memory_order_relaxed);
  }
}

Node::~Node() {
  constexpr int deepest_recursion = 32;
  dropped_nodes.fetch_add(1, std::memory_order_relaxed);
  if (inputs.empty()) return;
  if (destructor_depth >= deepest_recursion) {
    orphans->adopt(inputs);
    return;
  }
  if (destructor_depth++ > 0) {
    inputs.clear();
    --destructor_depth;
    return;
  }
  Orphans queue;
  orphans = &queue;
  inputs.clear();
  queue.drop_all();
  destructor_depth = 0;
  orphans = nullptr;
}

void throw_holds_nothing(std::string_view op) {
  fail(op, "expected a tensor with a value, got one that holds nothing");
}

Tensor make_node(Primitive op, const TensorType& type, Inputs&& inputs, bool is_tracked) {
  return new_node(std::move(op), type, std::move(inputs), is_tracked);
}

Tensor make_node(Primitive op, const TensorType& type, Inputs&& inputs) {
  const bool is_tracked = is_floating(type.dtype) &&
                          std::ranges::any_of(inputs, [](const Tensor& input) { return node_of(input).is_tracked; });
  Tensor tensor = new_node(std::move(op), type, std::move(inputs), is_tracked && !is_tape_off);
  if (is_tracked && is_tape_off) node_of(tensor).missed_tape_at = node_of(tensor).sequence;
  return tensor;
}

void set_result(const Node& node, BufferPtr elements) {
  if (is_kept_leaf(node)) elements->is_state = true;
  node.held_bytes.store(static_cast<float>(elements->bytes()), std::memory_order_relaxed);
  node.reads_borrowed.store(elements->is_borrowed(), std::memory_order_relaxed);
  node.result = std::move(elements);
  node.is_evaluated.store(true, std::memory_order_release);
}

Tensor make_input(const TensorType& type, BufferPtr elements, bool is_tracked) {
  Tensor tensor = make_node(prim::Input{}, type, {}, is_tracked);
  set_result(node_of(tensor), std::move(elements));
  return tensor;
}

Tensor make_leaf(const Tensor& source, bool is_tracked) {
  const Node& node = node_of(source);
  if (node.is_evaluated.load(std::memory_order_acquire)) return make_input(node.type, node.result, is_tracked);
  Tensor leaf = make_node(prim::Leaf{}, node.type, {source}, is_tracked);
  node_of(leaf).missed_tape_at = 0;
  return leaf;
}

std::int64_t graph_bytes() {
  const std::uint64_t dropped = dropped_nodes.load();
  return static_cast<std::int64_t>(sequence_counter.load() - 1 - dropped) * node_bytes;
}

std::int64_t peak_graph_bytes() {
  const std::int64_t now = graph_bytes();
  std::int64_t highest = highest_graph_bytes.load();
  while (now > highest && !highest_graph_bytes.compare_exchange_weak(highest, now)) {
  }
  return std::max(now, highest);
}

void reset_peak_graph_bytes() { highest_graph_bytes = graph_bytes(); }

std::uint64_t next_sequence() { return sequence_counter.load(std::memory_order_relaxed); }
std::uint64_t next_walk_stamp() { return ++walk_counter; }

}  // namespace weft::detail
