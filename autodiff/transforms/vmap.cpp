// Tracing a function for one example, and rewriting the trace for a batch.
#include <map>
#include <unordered_map>
#include <utility>

#include <weft/arrange.hpp>
#include <weft/autodiff.hpp>
#include <weft/transforms.hpp>

#include "autodiff/transforms/batching.hpp"
#include "autodiff/transforms/lists.hpp"
#include "core/graph/trace.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

/// One example of a mapped input. Its only input is the whole batch, if that is tracked.
struct Example final : CustomDefinition {
  Example() : CustomDefinition(1, false) {}

  std::string name() const override { return "vmap"; }
  void add_options(Key&) const override {}
  Tensors compose(const Tensors&) const override {
    fail("vmap", "expected the function only to build a graph from what is mapped, got an evaluation of such a value");
  }
  bool has_backward() const override { return true; }
  Tensors backward(const prim::Call&, const Tensors&, const Tensors&,
                   const std::vector<bool>& is_wanted) const override {
    if (!is_wanted[0]) return {};
    fail("vmap",
         "expected a gradient that ends at the function's inputs, got one for a tensor that a mapped input was "
         "computed from; compute that input inside the function, or detach it");
  }
};

/// Tracked if it can be, so that the function may take gradients for it.
Tensor stand_in_for(const Batched& input) {
  const DType dtype = input.tensor.dtype();
  if (!input.has_batch_axis) return is_floating(dtype) ? tracked_alias(input.tensor) : input.tensor;
  static const DefinitionPtr example = std::make_shared<Example>();
  Tensor stand_in = make_node(prim::Call{example, Impl::automatic}, {input.example_shape(), dtype},
                              input.tensor.is_tracked() ? Tensors{input.tensor} : Tensors(), is_floating(dtype));
  node_of(stand_in).is_abstract = true;
  return stand_in;
}

class BatchRewriter {
 public:
  BatchRewriter(std::int64_t size, const BatchedInputs& inputs) : size_(size) {
    for (const Batched& input : inputs) {
      stand_ins_.push_back(stand_in_for(input));
      images_[&node_of(stand_ins_.back())] = {input, true};
    }
    start_ = next_sequence();
  }

  const Tensors& stand_ins() const { return stand_ins_; }

  void rewrite(Tensors& results) {
    Tensors roots = results;
    std::erase_if(roots, std::not_fn(holds_value));
    const Trace trace =
        trace_from(roots, [&](const Node& node) { return node.sequence >= start_ && !images_.contains(&node); });
    for (const TracedNode& traced : trace) {
      const Node& node = node_of(traced.tensor);
      if (const Scan* scan = scan_of(node.op); scan != nullptr && traced.is_inside)
        scans_[{scan, traced.inputs}].wanted.push_back(std::get<prim::Call>(node.op).result);
    }
    std::vector<const Image*> images;
    for (const TracedNode& traced : trace) {
      const auto [entry, is_new] = images_.try_emplace(&node_of(traced.tensor), Image{{traced.tensor, false}});
      if (is_new && traced.is_inside) rewrite(trace, traced, images, entry->second);
      images.push_back(&entry->second);
    }
    for (Tensor& result : results) {
      if (!holds_value(result)) continue;
      const Tensor whole = images_.at(&node_of(result)).value.spread(size_);
      result = distinct_from(whole, whole);
    }
  }

 private:
  struct Image {
    Batched value;
    bool reads_inputs = false;
  };
  /// The results of one scan, which are batched together so that they still share their loop.
  struct Siblings {
    std::vector<int> wanted;
    Tensors batched;
  };

  Tensor batched(const TracedNode& traced, const BatchedInputs& inputs) {
    const Node& node = node_of(traced.tensor);
    const Scan* scan = scan_of(node.op);
    if (scan == nullptr) return batch_node(node, inputs, size_);
    auto& [wanted, made] = scans_.at({scan, traced.inputs});
    if (made.empty()) made = batch_scan(*scan, inputs, size_, wanted);
    return made[std::ranges::find(wanted, std::get<prim::Call>(node.op).result) - wanted.begin()];
  }

  void rewrite(const Trace& trace, const TracedNode& traced, const std::vector<const Image*>& images, Image& image) {
    const Node& node = node_of(traced.tensor);
    BatchedInputs inputs;
    const auto* draw = std::get_if<prim::Random>(&node.op);
    bool has_changed = false, varies = draw != nullptr && draw->drawn_at >= start_;
    for (const int input : traced.inputs) {
      const Batched& value = inputs.emplace_back(images[input]->value);
      has_changed |= &node_of(value.tensor) != &node_of(trace[input].tensor);
      varies |= value.has_batch_axis;
      image.reads_inputs |= images[input]->reads_inputs;
    }
    const bool is_leaf = is_any_of<prim::Leaf>(node.op);
    // A parameter that the function draws is one for all examples.
    if ((!varies && !has_changed) || (is_kept_leaf(node) && !image.reads_inputs)) return;
    const OriginScope scope(node.origin);
    Tensor result;
    if (is_leaf) {
      result = inputs[0].tensor;
    } else if (varies) {
      check_room_for_axis("vmap", node.type.shape);
      check_shape("vmap", joined(size_, node.type.shape));
      result = batched(traced, inputs);
    } else {
      Tensors plain;
      for (const Batched& input : inputs) plain.push_back(input.tensor);
      result = make_node(node.op, node.type, std::move(plain));
    }
    image.value = {is_leaf || !node.is_tracked ? detach(result) : result, varies};
  }

  std::int64_t size_;
  std::uint64_t start_ = 0;
  Tensors stand_ins_;
  std::map<std::pair<const Scan*, std::vector<int>>, Siblings> scans_;
  std::unordered_map<const Node*, Image> images_;
};

Tensor moved_to_front(const Tensor& x, int axis) {
  Axes order = axis;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) order = appended(order, other);
  }
  return permute(x, order);
}

Tensors mapped(const ListFunction& f, const Tensors& inputs, const std::vector<std::optional<int>>& axes) {
  constexpr auto op = "vmap";
  if (axes.size() != inputs.size())
    fail(op, "expected an input for each of {} axes, got {}", axes.size(), inputs.size());
  BatchedInputs batched;
  std::optional<std::int64_t> size;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int rank = rank_of(type_of(op, inputs[i]).shape);
    batched.push_back(
        {axes[i] ? moved_to_front(inputs[i], checked_axis(op, *axes[i], rank)) : inputs[i], axes[i].has_value()});
    if (!axes[i]) continue;
    const std::int64_t own = batched.back().tensor.size(0);
    if (own != size.value_or(own))
      fail(op, "expected mapped axes of one size, got {} and, in input {}, {}", *size, i, own);
    size = own;
  }
  if (!size) fail(op, "expected an input to map over, got none");
  Tensors results = map_over_batch(*size, batched, [&](const Tensors& example) {
    const Scoped tracing(traces_an_example, true);
    return f(example);
  });
  for (const Tensor& result : results) node_of(op, result);
  return results;
}

}  // namespace

Tensor Batched::spread(std::int64_t size) const {
  if (has_batch_axis) return tensor;
  check_room_for_axis("vmap", tensor.shape());
  check_shape("vmap", joined(size, tensor.shape()));
  return broadcast_to(tensor, joined(size, tensor.shape()));
}

Tensors detail::map_over_batch(std::int64_t size, const BatchedInputs& inputs,
                               const std::function<Tensors(const Tensors&)>& f) {
  BatchRewriter rewriter(size, inputs);
  Tensors results = f(rewriter.stand_ins());
  const OpScope scope("vmap");
  rewriter.rewrite(results);
  return results;
}

ListFunction detail::vmap_list(ListFunction f, std::optional<std::vector<std::optional<int>>> axes) {
  check_function("vmap", f);
  return [f = std::move(f), axes = std::move(axes)](const Tensors& inputs) {
    return mapped(f, inputs, axes.value_or(std::vector<std::optional<int>>(inputs.size(), 0)));
  };
}

Function vmap(Function f) { return first_of(vmap_list(as_list("vmap", std::move(f)), std::nullopt)); }

Function vmap(Function f, std::vector<std::optional<int>> axes) {
  return first_of(vmap_list(as_list("vmap", std::move(f)), std::move(axes)));
}

}  // namespace weft
