// Where each value is computed. Values are visited from the outputs back, so all of a value's readers have their
// groups already. It is then either computed again inside each of them, or stored, by one of them if that is possible.
//
// In y = exp(x), a = y + 1, b = matmul(y, w): a starts a group, and b is a group of its own. b needs y's buffer, so y
// must be stored. a reads element i of y at its position i, so a's group stores y too, and moves up a tier, before b.
#include <unordered_map>

#include "backends/plan/passes/fusion/group.hpp"

namespace weft::plan {
namespace {

// Recomputing is cheaper than a trip through memory, but only so often.
constexpr double most_recomputations = 3;
// Uses that each read a part of a value, as x and y of [N, 2] points do, count for their share. This bounds the code.
constexpr std::size_t most_partial_uses = 12;
// A view costs only its address.
constexpr std::size_t most_view_uses = 256;
// A gather may read its source this many times over before the source is worth storing.
constexpr std::int64_t most_gather_growth = 4;
// These two bound a program's registers and the depth to which emitting it recurses.
constexpr int most_instructions = 3000;
constexpr int deepest_expression = 200;
// Groups of each kind that a stored value asks to take it, which keeps planning linear in the graph.
constexpr std::size_t neighbours_tried = 4;
// How many tiers before its time a value may be made, to share a kernel with its family.
constexpr int most_tiers_early = 2;

// In place of an index: a reader that needs the finished buffer, and an update that can share its base's kernel.
constexpr IndexId whole_buffer = -1;
constexpr IndexId same_loop = -2;

struct Use {
  int group;
  IndexId index;
  int depth = 0;
};

using Uses = Few<Use, 2>;

bool is_costly(const Value& value) {
  const auto* map = value.as<prim::Map>();
  return map != nullptr ? detail::is_costly(map->opcode) : value.is<prim::Random>();
}

// A root takes ten times as long as a product. So a few that a large kernel broadcasts, as batch norm does, are stored.
bool is_slow_to_repeat(const Value& value, std::int64_t growth) {
  constexpr std::int64_t most_roots = 4096, least_growth = 32, fewest_positions = 64 << 10;
  const auto* map = value.as<prim::Map>();
  return map != nullptr && map->opcode == Opcode::sqrt && value.numel() <= most_roots && growth >= least_growth &&
         growth * value.numel() >= fewest_positions;
}

// Gathers, and the maps and views of those.
std::vector<bool> find_gathered(const Graph& graph) {
  std::vector<bool> is_gathered;
  for (const Value& value : graph.values) {
    const bool passes_on = value.is<prim::Map>() || detail::is_view(value.op);
    is_gathered.push_back(value.is<prim::Gather>() || (passes_on && std::ranges::any_of(value.inputs, [&](int input) {
                                                         return is_gathered[input];
                                                       })));
  }
  return is_gathered;
}

// Two updates of one buffer can share a kernel if positions that collide in one do so in the other, and no others.
bool can_chain(const Graph& graph, const Value& update, const Value& base) {
  if (update.op.index() != base.op.index() || update.type != base.type) return false;
  const Shape& part = loop_shape(graph, update);
  if (part != loop_shape(graph, base)) return false;
  if (const auto* scatter = update.as<prim::ScatterAdd>()) return scatter->axis == base.as<prim::ScatterAdd>()->axis;
  return std::ranges::equal(part, update.type.shape, [](auto size, auto whole) { return size == 1 || size == whole; });
}

class Placer {
 public:
  Placer(const Graph& graph, Accesses& accesses, const Capabilities& capabilities)
      : graph_(graph),
        capabilities_(capabilities),
        accesses_(accesses),
        family_(find_families(graph)),
        holdings_(find_holdings(graph)),
        is_gathered_(find_gathered(graph)),
        uses_(graph.values.size()),
        group_of_(graph.values.size(), -1) {}

  Placement run() {
    std::vector<bool> is_output(graph_.values.size());
    for (const int output : graph_.outputs) is_output[graph_.unshaped(output)] = true;
    for (int id = graph_.size() - 1; id >= 0; --id) {
      const Uses uses = take_uses(id);
      const Value& value = graph_[id];
      if (value.is<prim::Input>() || (uses.empty() && !is_output[id])) continue;
      if (value.is<prim::Matmul, prim::Call>()) {
        place_opaque(id, uses);
      } else if (is_output[id] || holdings_[id].is_too_much() || !try_inline(id, uses)) {
        place_in_program(id, uses);
      }
    }
    return {std::move(groups_), std::move(group_of_)};
  }

 private:
  Uses take_uses(int id) {
    Uses uses = std::move(uses_[id]);
    std::ranges::sort(uses, {}, [](const Use& use) { return std::tuple(use.group, use.index, -use.depth); });
    const auto repeats = std::ranges::unique(uses, {}, [](const Use& use) { return std::pair(use.group, use.index); });
    uses.resize(uses.size() - repeats.size());
    return uses;
  }

  void count_bindings(int id, const Access& access, Group& group) const {
    const bool is_first_use = group.given.erase(id) > 0 || group_of_[id] >= 0;
    if (is_first_use && graph_[id].binding >= 0)
      group.other_bindings += std::max(detail::rank_of(graph_[id].type.shape), 1);
    for (const Read& read : access.reads) {
      const Value& input = graph_[read.value];
      if (input.binding >= 0 || !input.is<prim::Scalar, prim::Iota>()) group.given.insert(read.value);
    }
  }

  void add_reads(int id, const Access& access, int group, int depth) {
    ++groups_[group].instructions;
    if (capabilities_.most_bindings) count_bindings(id, access, groups_[group]);
    for (const Read& read : access.reads) {
      // These cost nothing, so every kernel makes its own.
      if (graph_[read.value].is<prim::Scalar, prim::Iota, prim::Input>()) continue;
      uses_[read.value].push_back({group, read.index, depth + 1});
    }
  }

  bool is_full(const Group& group) const {
    constexpr int most_added_by_one_value = detail::max_rank + 3;
    const int bindings = static_cast<int>(group.given.size()) + group.other_bindings;
    return group.instructions >= most_instructions ||
           (capabilities_.most_bindings && bindings + most_added_by_one_value > *capabilities_.most_bindings);
  }
  bool has_room(const Use& use) const { return use.depth < deepest_expression && !is_full(groups_[use.group]); }

  bool is_worth_inlining(const Value& value, const Use& use) const {
    if (use.index < 0 || !has_room(use)) return false;
    if (detail::is_view(value.op) || value.numel() == 1) return true;
    const std::int64_t growth = groups_[use.group].cuts.back() / value.numel();
    if (is_costly(value)) return growth <= 1;
    if (is_slow_to_repeat(value, growth)) return false;
    return growth <= most_gather_growth || !accesses_.index(use.index).has_lookup();
  }

  bool is_used_too_often(const Value& value, const Uses& uses) const {
    if (detail::is_view(value.op)) return uses.size() > most_view_uses;
    if (is_costly(value)) return uses.size() > 1;
    if (uses.size() > most_partial_uses) return true;
    double times = 0;
    for (const Use& use : uses) {
      const bool is_linear = use.index >= 0 && !accesses_.index(use.index).has_lookup();
      const auto positions = static_cast<double>(is_linear ? accesses_.index(use.index).positions() : value.numel());
      times += std::min(positions / static_cast<double>(value.numel()), 1.0);
    }
    return times > most_recomputations;
  }

  // Two taps, each a blend of two others, make four. That pays only if they read fewer elements than the blend has.
  bool would_multiply_gathers(const Value& blend, const Uses& uses) const {
    std::int64_t lookups = 0, unread = blend.numel();
    for (const Use& use : uses) {
      if (!accesses_.index(use.index).has_lookup()) continue;
      ++lookups;
      if (unread >= 0) unread -= groups_[use.group].cuts.back();
    }
    return lookups > 1 && unread < 0;
  }

  bool try_inline(int id, const Uses& uses) {
    const Value& value = graph_[id];
    if (is_written(value) || is_used_too_often(value, uses)) return false;
    if (!std::ranges::all_of(uses, [&](const Use& use) { return is_worth_inlining(value, use); })) return false;
    if (is_gathered_[id] && value.is<prim::Map>() && would_multiply_gathers(value, uses)) return false;
    List<Access> accesses;
    for (const Use& use : uses) {
      std::optional<Access> access = accesses_.of({id, use.index}, groups_[use.group].cuts);
      if (!access) return false;
      accesses.push_back(std::move(*access));
    }
    for (std::size_t i = 0; i < uses.size(); ++i) add_reads(id, accesses[i], uses[i].group, uses[i].depth);
    return true;
  }

  // The lowest tier at which `group` still runs before the value's other readers.
  int tier_before(const Uses& uses, int group = -1) const {
    int tier = 0;
    for (const Use& use : uses) {
      if (use.group != group) tier = std::max(tier, groups_[use.group].tier + 1);
    }
    return tier;
  }

  int new_group(Cuts cuts) {
    groups_.push_back({.cuts = std::move(cuts)});
    return static_cast<int>(groups_.size()) - 1;
  }

  void add_root(int id, const Uses& uses, int group) {
    Group& home = groups_[group];
    home.tier = std::max(home.tier, tier_before(uses, group));
    home.roots.push_back(id);
    group_of_[id] = group;
    for (const Use& use : uses) {
      if (use.group != group) groups_[use.group].ceiling = std::min(groups_[use.group].ceiling, home.tier - 1);
    }
  }

  void place_opaque(int id, const Uses& uses) {
    const Value& value = graph_[id];
    const auto* call = value.as<prim::Call>();
    int group = -1;
    if (call != nullptr && (!call->wrt.empty() || value.binding >= 0 || chain_of(value) != nullptr)) {
      Key key;
      add_to_key(key, prim::Call{call->definition, call->impl}, false);
      key.add(value.binding, call->rounds);
      for (const int input : value.inputs) key.add(input);
      int& sibling = sibling_groups_.try_emplace(std::move(key), -1).first->second;
      if (sibling < 0 || tier_before(uses) > groups_[sibling].ceiling) sibling = new_group({});
      group = sibling;
    } else {
      group = new_group({});
    }
    add_root(id, uses, group);
    for (const int input : emit_opaque(graph_, groups_[group], capabilities_).inputs) {
      if (input >= 0) uses_[input].push_back({group, whole_buffer});
    }
  }

  // Whether `use` can take the value from the group that computes it, without a load.
  bool reads_in_step(const Value& value, const Use& use, IndexId identity) const {
    return has_room(use) && use.index == (is_written(value) ? same_loop : identity);
  }

  bool try_store_in(int id, const Uses& uses, int group, IndexId identity) {
    const Value& value = graph_[id];
    Group& home = groups_[group];
    if (is_full(home) || tier_before(uses, group) > home.ceiling) return false;
    int depth = 0;
    for (const Use& use : uses) {
      if (use.group != group) continue;
      if (!reads_in_step(value, use, identity)) return false;
      depth = use.depth;
    }
    Cuts cuts = home.cuts;
    const std::optional<Access> access = accesses_.of({id, identity}, cuts);
    if (!access) return false;
    if (value.is<prim::Reduce>()) {
      if (home.reduces_to >= 0 && home.reduces_to != access->destination) return false;
      home.reduces_to = access->destination;
    }
    home.cuts = std::move(cuts);
    add_root(id, uses, group);
    ++home.other_bindings;
    add_reads(id, *access, group, depth);
    if (value.is<prim::Pad, prim::ScatterAdd>()) {
      const int base = graph_.unshaped(value.inputs[0]);
      uses_[base].push_back({group, can_chain(graph_, value, graph_[base]) ? same_loop : whole_buffer});
    }
    return true;
  }

  void place_in_program(int id, const Uses& uses) {
    const std::int64_t count = detail::numel(loop_shape(graph_, graph_[id]));
    const IndexId identity = accesses_.identity(count);
    List<int>& relatives = family_groups_[{family_[id], count}];

    List<int> candidates;
    for (const Use& use : uses) {
      if (!holdings_[id].is_too_much() && reads_in_step(graph_[id], use, identity) &&
          groups_[use.group].cuts.back() == count) {
        candidates.push_back(use.group);
      }
    }
    std::ranges::stable_sort(candidates, {}, [&](int group) { return -groups_[group].tier; });
    candidates.resize(std::min(candidates.size(), neighbours_tried));
    for (const int group : candidates) {
      if (try_store_in(id, uses, group, identity)) return;
    }
    const int latest = tier_before(uses);
    for (std::size_t back = 1; back <= std::min(relatives.size(), neighbours_tried); ++back) {
      const int relative = relatives[relatives.size() - back];
      const Holding together = groups_[relative].holding + holdings_[id];
      // A result made early is held for longer. A reduction's is small, and lets go of its inputs sooner.
      const bool is_in_time = graph_[id].is<prim::Reduce>() || groups_[relative].tier <= latest + most_tiers_early;
      if (!is_in_time || together.is_too_much_to_share() || !try_store_in(id, uses, relative, identity)) continue;
      groups_[relative].holding = together;
      return;
    }
    // An empty group takes any value.
    relatives.push_back(new_group(count > 1 ? Cuts{1, count} : Cuts{1}));
    groups_.back().holding = holdings_[id];
    try_store_in(id, uses, relatives.back(), identity);
  }

  const Graph& graph_;
  const Capabilities& capabilities_;
  Accesses& accesses_;
  List<int> family_;
  List<Holding> holdings_;
  std::vector<bool> is_gathered_;
  List<Uses> uses_;
  List<int> group_of_;
  List<Group> groups_;
  std::map<std::pair<int, std::int64_t>, List<int>> family_groups_;
  std::unordered_map<Key, int, KeyHash> sibling_groups_;
};

}  // namespace

Placement place_values(const Graph& graph, Accesses& accesses, const Capabilities& capabilities) {
  return Placer(graph, accesses, capabilities).run();
}

}  // namespace weft::plan
