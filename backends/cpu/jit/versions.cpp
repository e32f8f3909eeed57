#include "backends/cpu/jit/versions.hpp"

#include <bit>
#include <cmath>

#include "backends/cpu/jit/maps.hpp"
#include "backends/cpu/jit/speculation.hpp"

namespace weft::cpu::jit {
namespace {

using Kind = LoopCall::Kind;

// In elements. It keeps a displacement in bytes within 32 bits, prefetches too, and the rest of an offset from
// wrapping.
constexpr double largest_displacement = 0x1p25;

class GraphMaker {
 public:
  GraphMaker(const std::vector<LoopCall>& calls, const Segmentation& segmentation, Builder& builder)
      : calls_(calls),
        segmentation_(segmentation),
        builder_(builder),
        speculation_(calls, segmentation),
        values_(calls.size()) {}

  std::optional<int> speculating_segment() const { return speculation_.segment(); }

  /// Gives the segment's effects. With a guard, it speculates.
  Code add_segment(int index, Guard* guard = nullptr) {
    builder_.enter(index);
    Code effects;
    for (const int result : segmentation_.segments[index].calls) {
      const LoopCall& call = calls_[result];
      if (call.kind == Kind::add) {
        effects.push_back(
            {.op = Op::add_to_totals, .operands = {value_of(call.operands[1]), -1, -1}, .place = call.operands[0]});
        continue;
      }
      int value = values_[result] = call.kind == Kind::load ? gather(call) : map(call, guard);
      if (!segmentation_.is_exported[result]) continue;
      if (call.dtype == DType::boolean) value = builder_.make(Op::bit_and, value, builder_.integer(1));
      effects.push_back(
          {.op = is_narrower(call) ? Op::store_narrow : Op::store, .operands = {value, -1, -1}, .place = result});
    }
    return effects;
  }

 private:
  bool is_narrower(const LoopCall& call) const { return builder_.lane_bytes() == 8 && call.dtype != DType::f64; }

  int value_of(int result) {
    if (segmentation_.is_compiled(result)) return values_[result];
    const LoopCall& call = calls_[result];
    if (call.kind == Kind::constant) return builder_.bits(lane_of(call.immediate, call.dtype, builder_.lane_bytes()));
    const Op load = is_narrower(call) ? Op::load_narrow : Op::load;
    const int lanes = builder_.unfolded({.op = call.width == Width::block ? Op::load_uniform : load, .place = result});
    if (call.kind == Kind::position && call.immediate < 0 && detail::is_floating(call.dtype) &&
        !builder_[lanes].facts.is_whole)
      builder_.facts(lanes) = {-0x1p48, 0x1p48, true, true};
    return call.dtype == DType::boolean ? builder_.make(Op::greater_i32, lanes, builder_.integer(0)) : lanes;
  }

  int map(const LoopCall& call, Guard* guard) {
    std::array<int, 3> operands = {-1, -1, -1};
    const int arity = detail::arity(call.opcode);
    for (int i = 0; i < arity; ++i) operands[i] = value_of(call.operands[i]);
    if (guard != nullptr) {
      if (const std::optional<int> value = speculation_.lower(call, operands, builder_, *guard)) return *value;
    }
    return lower_map(builder_, call.opcode, calls_[call.operands[arity - 1]].dtype, call.dtype, operands);
  }

  int gather(const LoopCall& call) {
    const int offsets = value_of(call.operands[1]);
    Offset split = builder_.as_offset(offsets, false);
    if (std::abs(split.constant) > largest_displacement || call.buffer_size > static_cast<std::int64_t>(safe_integer))
      split = {offsets, 0};
    const int first_load = first_loads_.try_emplace({call.buffer, call.tile_offset}, call.result).first->second;
    const auto lookup = [&](Op op, int part = 0, int mask = -1) {
      const int node = builder_.unfolded(
          {op, {split.base, mask, -1}, static_cast<std::int32_t>(split.constant), first_load, 1, part});
      // The rows of a view. Not a gather, which pair_loads could join with one that has to wait.
      if (op != Op::gather && calls_[call.operands[1]].kind == Kind::table) builder_.allow_before_guard(node);
      return node;
    };
    if (call.pattern == Pattern::narrow || call.run < block_lanes) return lookup(Op::gather);
    const bool repeats = call.pattern == Pattern::narrow_repeats;
    if (call.run % block_lanes == 0) return lookup(repeats ? Op::load_one : Op::load_run);
    // A run is at least a vector long, so a vector has the end of one and perhaps the start of the next.
    const int runs = value_of(call.operands[2]);
    const int is_later = builder_.make(Op::greater_i32, runs, builder_.make(Op::first_lane, runs));
    const int earlier = repeats ? lookup(Op::load_one) : lookup(Op::masked_load_run, 0, builder_.inverse(is_later));
    const int later = repeats ? lookup(Op::load_one, 1) : lookup(Op::masked_load_run, 1, is_later);
    return repeats ? builder_.make(Op::blend, is_later, earlier, later) : builder_.make(Op::bit_or, earlier, later);
  }

  const std::vector<LoopCall>& calls_;
  const Segmentation& segmentation_;
  Builder& builder_;
  const Speculation speculation_;
  std::vector<int> values_;  // For each call, in the version that is being made.
  std::map<std::pair<int, TileOffset>, int> first_loads_;
};

}  // namespace

Versions build_versions(const std::vector<LoopCall>& calls, const Segmentation& segmentation, int lane_bytes) {
  Versions versions = {Builder(lane_bytes)};
  GraphMaker maker(calls, segmentation, versions.graph);
  const auto count = static_cast<int>(segmentation.segments.size());
  // The general version comes first, while the graph has no facts that are only assumed.
  for (int i = 0; i < count; ++i) versions.general.push_back(maker.add_segment(i));
  versions.fast = versions.general;
  const std::optional<int> first = maker.speculating_segment();
  if (!first) return versions;

  versions.graph.enter(*first);
  Guard guard(versions.graph);
  // Twice, so that early instructions gain from what later ones assume.
  maker.add_segment(*first, &guard);
  versions.fast[*first] = maker.add_segment(*first, &guard);
  for (int i = *first + 1; i < count; ++i) versions.fast[i] = maker.add_segment(i);
  if (const std::optional<int> test = guard.test()) {
    versions.fast[*first].insert(versions.fast[*first].begin(), {Op::guard, {*test, -1, -1}});
    versions.guarded = first;
  } else {
    versions.fast = versions.general;
  }
  return versions;
}

}  // namespace weft::cpu::jit
