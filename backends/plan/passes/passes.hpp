// The passes from a graph to kernels, a file each. pipeline.cpp runs them in order, and tests/plan has examples.
#pragma once

#include "backends/plan/device.hpp"

namespace weft::plan {

/// Replaces each Call by its decomposition, unless the device has a native kernel that its Impl allows, and erases
/// leaves, which only the tape needs. Throws if Impl::fused cannot be honoured.
Graph inline_calls(Graph graph, const Device& device);

/// Drops the values that no output needs. The other passes leave such values behind, and would count them as readers.
Graph eliminate_dead_code(Graph graph);

/// Turns means into sums that cannot overflow.
Graph lower_means(Graph graph);

/// A scatter-add of f32 with many updates to each place is made in f64: late updates would be lost to rounding.
Graph widen_scatters(Graph graph);
bool is_worth_widening(std::int64_t updates, std::int64_t places);

/// Makes one value of those with the same op, type and inputs. A gradient's decomposition repeats much of its op's,
/// and this is what lets the two share it. No pass reads an argument, so numbers merge only if they are one node.
Graph eliminate_common_subexpressions(Graph graph);

/// Runs a network's convolutions, and what lies between them, with the channels last. The kernels then transpose
/// nothing, and apply a bias, a frozen batch norm, a residual and a clamp in their registers.
Graph keep_channels_last(Graph graph);

/// concat(a, b) -> pad(pad(uninitialised, a), b), so that each part's kernel writes straight into the result.
Graph lower_concats(Graph graph);

/// Afterwards nothing computes or reads a value without elements, so no kernel has to cope with an empty loop.
/// A sum or product of nothing becomes zeros, and an update with nothing becomes its base. Concats must be gone.
Graph eliminate_empty_values(Graph graph);

/// Algebraic rewrites: views of views and of numbers, x * 1, transposes of a product, and the tape's sums of sums.
Graph simplify(Graph graph);

/// For a pass that leaves views of views and repeated work behind.
inline Graph tidied_graph(Graph graph) {
  return eliminate_dead_code(eliminate_common_subexpressions(simplify(eliminate_dead_code(std::move(graph)))));
}

/// a1 b1 + a2 b2 + ... -> [a1 a2 ...] [b1; b2; ...], for the sums that the tape made. A weight that every step of a
/// recurrence reads then gets its gradient from one long product, not from a short one and an addition for each step.
Graph join_products(Graph graph);

/// Gives a native kernel the bytes that its first input is a cast of, where it can read those as fast.
Graph skip_casts(Graph graph, const Capabilities& capabilities);

/// Makes chains of attention's products and what lies between them, however it was written, so that no score is stored.
/// The gradient's chain computes them again. Both skip the columns that a mask hides from a whole band.
Graph chain_scores(Graph graph, const Capabilities& capabilities);

/// A Pad or a ScatterAdd updates its base in place. This gives it a copy where anything else could see that.
Graph insert_copies(Graph graph);

/// Groups values into kernels, so that most of them never pass through memory: see fusion/placement.cpp.
Schedule fuse(const Graph& graph, const Capabilities& capabilities);

/// Says of each product whether its second factor is a weight, whose layout is worth keeping: in inference, or in a
/// recurrence.
Schedule mark_weights(const Graph& graph, Schedule schedule);

/// Orders kernels depth first, so that each result is used soon after it is made, and runs those that free memory as
/// soon as they can. Tier by tier, a sum over 300 images would hold them all.
Schedule order_for_memory(const Graph& graph, Schedule schedule);

/// Where a cheap value would be held through the peak of memory, beside what it is made from, this lets it go and makes
/// it again. A layer's activation thus costs a training step no memory. The new values are added to the graph.
Schedule rematerialise(Graph& graph, Schedule schedule);

/// Makes RowChains. Softmax is three programs, since each needs the last one's row totals; chained, they read a row
/// from memory once. Tall products join in, so an MLP's layers or an attention head also stay in the cache.
Schedule chain_rows(const Graph& graph, Schedule schedule);

/// Makes FinishedProducts, of a product, a convolution, a sampler or a filter, and its elementwise reader.
Schedule attach_epilogues(const Graph& graph, Schedule schedule, const Device& device);

/// Makes ProgramPacks of small programs that do not depend on each other, such as an optimiser's updates. On a GPU,
/// each would take less time than its launch.
Schedule pack_programs(const Graph& graph, Schedule schedule, int most_bindings);

/// In place of all of the above from common subexpressions on: a kernel for every primitive. The reference backend
/// skips every optimisation, so that it can test them.
Schedule schedule_primitives(const Graph& graph);

/// Gives each stored value a slot, and releases it after its last reader. If `may_overwrite`, an elementwise result
/// takes over the buffer of an input that is spent.
Allocation assign_buffers(const Graph& graph, const Schedule& schedule, bool may_overwrite);

}  // namespace weft::plan
