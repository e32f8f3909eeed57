// The pending part of a graph, copied out under the lock, and the way back for results.
#pragma once

#include <span>
#include <unordered_map>

#include "backends/plan/ir/graph.hpp"
#include "core/graph/scan.hpp"

namespace weft::plan {

/// What one evaluation hands to a plan: see Value::binding.
struct Supplies {
  List<detail::BufferPtr> buffers;
  List<detail::Word> arguments;
  /// Users' ops and scans. The snapshot's nodes keep them alive.
  List<const detail::CustomDefinition*> user_ops;
};

class Snapshot {
 public:
  Snapshot(std::span<const Tensor> outputs, Backend backend, bool is_repeatable = false);
  /// One turn of a scan, for the device of that number. The first buffers are the body's parameters, and are missing.
  /// The outputs are the next carry, and then the value of each of the call's `results` that is a stack.
  Snapshot(const detail::Scan& scan, std::span<const int> results, std::uint64_t device);

  const Key& key() const { return key_; }
  const Supplies& supplies() const { return supplies_; }
  /// Its outputs are the nodes to store. Only needed when the key finds no plan.
  Graph graph() const;
  /// Of each of its values.
  std::vector<detail::Origin> origins() const;
  /// Throws if one of the graph's outputs that is in `wanted`, or is a layer's state, would get a NaN.
  void check_for_nan(const Tensors& wanted, const List<detail::BufferPtr>& results) const;
  /// Stores the graph's outputs in their nodes, unless another thread has been faster.
  void publish(List<detail::BufferPtr> results) const;
  /// In place of publish, if the evaluation throws.
  void report_failure() const;

 private:
  struct Entry {
    Tensor tensor;
    int first_edge = 0, edge_count = 0;
    int binding = -1;
    prim::Input::Role role = prim::Input::Role::plain;
    bool is_input = false;
    bool is_stored = false;
    bool is_read_again = false;  ///< Computed before, and needed by something that was not.
  };

  void add(const Tensor& tensor);
  int bind(const detail::Node& node);
  int bind_kernel(const detail::CustomDefinition& op, const detail::Node& node);
  void update_in_place(Backend backend);
  void cut_old_tapes();
  void keep_what_is_read_again();
  std::span<const int> inputs_of(const Entry& entry) const;

  List<Entry> entries_;
  List<int> edges_;
  List<int> stored_;
  bool reads_again_ = false, has_update_ = false, has_new_detach_ = false, has_gradients_ = false;
  /// The first entry for each application of a user's op. A replay has the same application on other inputs.
  std::unordered_multimap<const void*, int> applications_;
  Key key_;
  Supplies supplies_;
};

}  // namespace weft::plan
