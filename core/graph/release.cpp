#include "core/graph/release.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/graph/walk.hpp"

namespace weft::detail {
namespace {

/// Memory may grow by this much between two looks, and a look leaves this much alone.
constexpr std::int64_t tolerated_bytes = 8 << 20;
/// A node is listed if it holds this many times its own bytes, and at least the fewest. Elementwise ops are many, and
/// best left to be fused.
constexpr float least_held_ratio = 1.25, least_elementwise_ratio = 4, fewest_held_bytes = 4096;
/// What a node counts for in that estimate. Of a plain chain, every 128th is thus listed.
constexpr float bytes_of_a_link = 32;
/// For the nodes that are never listed. Those that read them are.
constexpr float unknown_bytes = 1e18F;

bool ends_old_tape(const Node& node) {
  return node.released_parameters != nullptr || (node.lineage != nullptr && node.lineage->steps >= node.step + 2);
}

/// Which of some listed nodes to evaluate. The caller holds graph_mutex().
class Survey {
 public:
  explicit Survey(const Tensors& listed) {
    walk(listed, [](const Node&) { return true; }, [&](const Tensor& tensor) { add(tensor); });
    for (const Tensor& tensor : listed) entry_of(tensor).is_listed = true;
    for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) follow(*entry);
  }

  std::int64_t size() const { return std::ssize(entries_); }

  Tensors worth_evaluating() {
    Tensors chosen;
    if (freed_bytes_ < tolerated_bytes) return chosen;
    for (Entry& entry : entries_) {
      const Node& node = node_of(*entry.tensor);
      for (const Tensor& input : node.inputs) {
        if (entry_of(input).would_go) entry.frees = std::min(entry.frees + entry_of(input).frees, freed_bytes_);
      }
      const std::int64_t takes = node.is_evaluated ? 0 : bytes_of(node.type);
      if (entry.would_let_go && static_cast<float>(entry.frees) > least_held_ratio * static_cast<float>(takes))
        chosen.push_back(*entry.tensor);
    }
    return chosen;
  }

 private:
  struct Entry {
    const Tensor* tensor;
    bool is_on_old_tape;
    bool is_listed = false;
    bool would_let_go = false;  ///< Of its inputs, if it were evaluated and released. Something else holds it.
    bool would_go = false;      ///< Once those have let go.
    long dropped_handles = 0;
    std::int64_t frees = 0;  ///< Its own bytes if it would go, and then those of its inputs that would.
  };

  Entry& entry_of(const Tensor& tensor) { return entries_[node_of(tensor).walk_position]; }

  void add(const Tensor& tensor) {
    const Node& node = node_of(tensor);
    const bool reads_old_tape = has_history(node) && std::ranges::any_of(node.inputs, [&](const Tensor& x) {
                                  return entry_of(x).is_on_old_tape;
                                });
    entries_.push_back({&tensor, reads_old_tape || ends_old_tape(node)});
  }

  // Its readers have been followed already.
  void follow(Entry& entry) {
    const Node& node = node_of(*entry.tensor);
    entry.would_go = TensorAccess::handles(*entry.tensor) == entry.dropped_handles + (entry.is_listed ? 1 : 0);
    entry.would_let_go = !entry.would_go && entry.is_listed && (!has_history(node) || entry.is_on_old_tape);
    if (!entry.would_go && !entry.would_let_go) return;
    for (const Tensor& input : node.inputs) ++entry_of(input).dropped_handles;
    if (!entry.would_go) return;
    const bool frees_buffer = node.result && ++dropped_buffers_[node.result.get()] == node.result.use_count();
    entry.frees = node_bytes + (frees_buffer ? node.result->bytes() : 0);
    freed_bytes_ += entry.frees;
  }

  std::vector<Entry> entries_;
  std::unordered_map<const Buffer*, long> dropped_buffers_;
  std::int64_t freed_bytes_ = 0;
};

constinit thread_local bool has_watchlist_ended = false;  // Destructors of statics may still call ops.

class Watchlist {
 public:
  Watchlist() = default;
  Watchlist(const Watchlist&) = delete;
  Watchlist& operator=(const Watchlist&) = delete;
  ~Watchlist() { has_watchlist_ended = true; }

  void add(const std::shared_ptr<const Node>& node) {
    // A weak pointer keeps a dead node's memory from being used again.
    if (nodes_.size() == nodes_.capacity()) {
      std::erase_if(nodes_, std::mem_fn(&std::weak_ptr<const Node>::expired));
      nodes_.reserve(std::max<std::size_t>(2 * nodes_.size(), 32));
    }
    nodes_.emplace_back(node);
    const std::int64_t live = live_bytes();
    least_live_bytes_ = std::min(least_live_bytes_, live);
    const auto made = static_cast<std::int64_t>(node->sequence - last_look_);
    if (live - least_live_bytes_ > allowance_ || made * node_bytes > allowance_) is_release_due = true;
  }

  void look() {
    Tensors chosen = survey();
    for (Tensor& slot : chosen) {
      const Tensor tensor = std::exchange(slot, {});
      try {
        eval({tensor});
        release_old_tape(tensor);
      } catch (const std::exception&) {
        // Whoever reads it gets the error then.
        std::erase_if(nodes_, [&](const auto& listed) { return listed.lock().get() == &node_of(tensor); });
      }
    }
    least_live_bytes_ = live_bytes();
    last_look_ = next_sequence();
  }

 private:
  Tensors survey() try {
    Tensors older;
    for (const std::weak_ptr<const Node>& listed : nodes_) {
      std::shared_ptr<const Node> node = listed.lock();
      // A young node is likely to be part of what is being built.
      if (node && node->sequence < last_look_) older.push_back(TensorAccess::wrap(std::move(node)));
    }
    const std::lock_guard lock(graph_mutex());
    Survey found(older);
    // So that looking at a long tape, which has to stay, takes a small share of the time spent in building it.
    allowance_ = std::max(tolerated_bytes, 2 * found.size() * node_bytes);
    return found.worth_evaluating();
  } catch (const std::bad_alloc&) {
    return {};  // The op that runs out of memory will say so.
  }

  std::vector<std::weak_ptr<const Node>> nodes_;
  std::uint64_t last_look_ = next_sequence();
  std::int64_t least_live_bytes_ = live_bytes();  ///< Since the last look.
  std::int64_t allowance_ = tolerated_bytes;
};
thread_local Watchlist watchlist;

}  // namespace

void watch_if_small(const std::shared_ptr<const Node>& node) {
  if (is_evaluating || node->origin.is_backward || node->is_abstract || has_watchlist_ended) {
    node->held_bytes.store(unknown_bytes, std::memory_order_relaxed);
    return;
  }
  const auto own = static_cast<float>(bytes_of(node->type));
  float held = bytes_of_a_link;
  bool ends_a_tape = false;  // Evaluating what it reads would free nothing then.
  for (const Tensor& input : node->inputs) {
    held += node_of(input).held_bytes.load(std::memory_order_relaxed);
    ends_a_tape |= !has_history(*node) && has_history(node_of(input));
  }
  const float ratio = is_any_of<prim::Map>(node->op) ? least_elementwise_ratio : least_held_ratio;
  const bool is_small = held >= std::max(fewest_held_bytes, ratio * own);
  if (is_small || ends_a_tape) {
    watchlist.add(node);
    held = own;
  }
  node->held_bytes.store(held, std::memory_order_relaxed);
}

void release_held_memory() {
  is_release_due = false;
  if (!has_watchlist_ended) watchlist.look();
}

void release_old_tape(const Tensor& tensor) {
  const Node& root = node_of(tensor);
  std::optional<Inputs> dropped;  // Destroyed after the lock is released, since that may run a user's deleter.
  const std::lock_guard lock(graph_mutex());
  if (!has_history(root) || !root.is_evaluated || root.inputs.empty() || root.tape_readers > 0) return;
  bool is_old = false;
  std::vector<std::uint64_t> parameters;
  walk({&tensor, 1}, has_history, [&](const Tensor& part) {
    const Node& node = node_of(part);
    is_old |= ends_old_tape(node);
    if (node.lineage) parameters.push_back(node.lineage->id);
    if (const auto& behind = node.released_parameters)
      parameters.insert(parameters.end(), behind->begin(), behind->end());
  });
  if (!is_old) return;
  std::ranges::sort(parameters);
  parameters.erase(std::ranges::unique(parameters).begin(), parameters.end());
  // A history of losses shares one list.
  static auto& last = *new std::shared_ptr<const std::vector<std::uint64_t>>;
  if (!last || *last != parameters) last = std::make_shared<const std::vector<std::uint64_t>>(std::move(parameters));
  root.released_parameters = last;
  dropped.emplace(std::move(root.inputs));
}

}  // namespace weft::detail
