// From a compiled stage of a nest to its vector code.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "backends/cpu/emit/jit.hpp"
#include "backends/cpu/emit/maps.hpp"
#include "backends/cpu/emit/speculation.hpp"

namespace weft::cpu::jit {
namespace {

/// In nodes. A longer body has enough to overlap in itself.
constexpr int longest_unrolled_body = 160;
// In elements. It keeps a displacement in bytes within 32 bits, prefetches too, and the rest of an offset from
// wrapping.
constexpr double largest_displacement = 0x1p25;

class Vectoriser {
 public:
  Vectoriser(const Nest& nest, int first, int vector_bytes)
      : nest_(nest),
        code_(nest.code),
        first_(first),
        end_(end_of_stage(nest, first)),
        vector_bytes_(vector_bytes),
        builder_(nest.tiling.lane_bytes, vector_bytes == vector_bytes_of(Isa::avx512)),
        speculation_(nest.code),
        nodes_(nest.code.size()) {
    loop_.lane_bytes = nest.tiling.lane_bytes;
    has_column_pass_ = nest.tiling.has_column_pass && std::ranges::any_of(stage(), [](const Statement& each) {
                         return each.level == Level::column && !each.is<op::Fold>();
                       });
  }

  VectorLoop run() {
    for (int i = first_; i < end_; ++i) {
      if (code_[i].is<op::Fold>() && code_[i].level == Level::row) add_running_total(i);
    }
    // The general version comes first, while the graph has no facts that are only assumed.
    Effects fast = effects_of(1), general, unrolled;
    const int body = builder_.size();
    bool speculates = false;
    for (int i = first_; i < end_; ++i) speculates = speculates || speculation_.is_candidate(i);
    if (!nest_.has_whole_blocks) live_ = builder_.unfolded({Op::live_lanes}, vector_depth());
    loop_.has_general = !nest_.has_whole_blocks || speculates;
    if (loop_.has_general) general = effects_of(1);
    live_ = -1;
    // An elementary function is one long chain of instructions.
    const bool has_chains = std::ranges::any_of(stage(), [](const Statement& each) {
      return each.is<op::Map>() && detail::is_costly(each.as<op::Map>()->opcode);
    });
    // A sum's order must be the same in every variant of a program, and should not depend on what shares its kernel.
    const bool may_unroll = !has_column_pass_ && !speculates && !(nest_.has_lookups && loop_.totals > 0);
    if (may_unroll && body <= longest_unrolled_body) {
      loop_.at_once = has_chains || loop_.totals > 0 ? 4 : 2;
      interleaves_ = has_chains || loop_.totals == 0;
      unrolled = effects_of(loop_.at_once);
    }
    if (speculates) {
      Guard& guard = guard_.emplace(builder_, vector_depth());
      // Twice, so that early instructions gain from what later ones assume.
      effects_of(1);
      fast = effects_of(1);
      Code& first = has_column_pass_ ? fast.of_columns : fast.of_elements;
      if (const std::optional<int> test = guard.test()) first.insert(first.begin(), {Op::guard, {*test, -1, -1}});
    }

    // From the inside out, so that each depth knows what the inner ones want of it.
    if (has_column_pass_) loop_.versions = hold(nest_.tiling.columns);
    list_version(fast, loop_.columns.fast, loop_.elements.fast);
    for (Code* code : {&loop_.columns.fast, &loop_.elements.fast}) *code = add_prefetches(std::move(*code));
    list_version(general, loop_.columns.general, loop_.elements.general);
    loop_.unrolled = listed(Depth::inner, unrolled.of_elements, unrolled.written);
    loop_.after_row = listed(Depth::outer, after_row_);
    loop_.before_row = listed(Depth::outer, with_held(Depth::outer, before_row_));
    loop_.once = listed(Depth::once, with_held(Depth::once, {}));
    return std::move(loop_);
  }

 private:
  /// Their operands are nodes.
  struct Effects {
    Code of_columns, of_elements;
    /// For each vector: what it writes to buffers. An output may have taken over an input, so these are found first.
    std::vector<std::vector<int>> written;
  };

  std::span<const Statement> stage() const { return {code_.begin() + first_, code_.begin() + end_}; }
  Depth vector_depth() const { return has_column_pass_ ? Depth::outer : Depth::inner; }
  Depth depth_of(Level level) const {
    if (level == Level::box || level == Level::element) return level == Level::box ? Depth::once : Depth::inner;
    return (level == Level::column) == has_column_pass_ ? Depth::outer : Depth::inner;
  }
  bool is_narrower(const Statement& statement) const { return nest_.lane_bytes_of(statement) < loop_.lane_bytes; }

  int add_place(const Place& place) {
    const auto [entry, is_new] = places_.try_emplace(place, loop_.places.size());
    if (is_new) loop_.places.push_back(place);
    return entry->second;
  }

  int lanes_of(int value) {
    const Statement& maker = code_[value];
    if (maker.level == Level::row)
      return add_place({.base = Place::Base::table, .number = value, .row_step = nest_.lane_bytes_of(maker)});
    const bool has_pitch = maker.level == Level::element;
    // The interpreter may leave a load's lanes in their buffer.
    if (!maker.storage || (maker.is<op::Load>() && !maker.is_compiled()))
      return add_place({Place::Base::table, value, has_pitch});
    return add_place({Place::Base::scratch, *maker.storage - nest_.scratch_bytes, has_pitch});
  }

  int buffer_of(const Statement& access, Strides strides) {
    const int row_offsets = access.operands[the_row_offsets];
    return add_place({.base = Place::Base::table,
                      .number = access.operands[the_place],
                      .row_step = strides.row * loop_.lane_bytes,
                      .row_offsets = row_offsets < 0 ? -1 : lanes_of(row_offsets),
                      .is_stream = strides.column == 1 && access.level == Level::element && row_offsets < 0});
  }

  int node_of(int value, int part) {
    if (value >= first_) return nodes_[value];
    const Statement& maker = code_[value];
    if (const auto* constant = maker.as<op::Constant>())
      return builder_.bits(lane_of(constant->word, maker.dtype, loop_.lane_bytes));
    VectorInstruction fetch = {.op = Op::load_uniform, .place = lanes_of(value)};
    if (maker.level == Level::row) fetch.op = Op::broadcast, fetch.immediate = nest_.lane_bytes_of(maker);
    if (has_columns(maker.level)) fetch.op = is_narrower(maker) ? Op::load_narrow : Op::load, fetch.part = part;
    const int lanes = builder_.unfolded(fetch, depth_of(maker.level));
    // Such as a position.
    if (maker.is<op::Map>() && maker.as<op::Map>()->opcode == plan::Opcode::cast && detail::is_floating(maker.dtype) &&
        code_[maker.operands[0]].dtype == DType::i32 && !builder_[lanes].facts.is_whole)
      builder_.facts(lanes) = of_converted_integer;
    return maker.dtype == DType::boolean ? builder_.make(Op::greater_i32, lanes, builder_.integer(0)) : lanes;
  }

  int load(const Statement& statement, int part) {
    const int place = buffer_of(statement, statement.as<op::Load>()->strides);
    const Depth depth = depth_of(statement.level);
    if (statement.operands[the_offsets] < 0)
      return builder_.unfolded({live_ < 0 ? Op::load : Op::masked_load, {live_, -1, -1}, 0, place, 1, part}, depth);
    const int offsets = node_of(statement.operands[the_offsets], part);
    Offset split = builder_.as_offset(offsets, false);
    if (std::abs(split.constant) > largest_displacement) split = {offsets, 0};
    // The padding gathers what the first lane does.
    if (live_ >= 0) split.base = builder_.make(Op::blend, live_, builder_.make(Op::first_lane, split.base), split.base);
    return builder_.unfolded({Op::gather, {split.base, -1, -1}, static_cast<std::int32_t>(split.constant), place},
                             depth);
  }

  int map(int value, int part) {
    const Statement& statement = code_[value];
    const plan::Opcode opcode = statement.as<op::Map>()->opcode;
    const int arity = detail::arity(opcode);
    std::array<int, 3> operands = {-1, -1, -1};
    for (int i = 0; i < arity; ++i) operands[i] = node_of(statement.operands[i], part);
    if (guard_ && speculation_.is_candidate(value)) {
      if (const std::optional<int> node = speculation_.lower(statement, operands, builder_, *guard_)) return *node;
    }
    return lower_map(builder_, opcode, code_[statement.operands[arity - 1]].dtype, statement.dtype, operands);
  }

  int folded(int fold, int a, int b) {
    const DType dtype = code_[fold].dtype;
    return lower_map(builder_, info_of(code_[fold].as<op::Fold>()->reduction).folds_with, dtype, dtype, {a, b, -1});
  }
  int total_of(int fold) { return builder_.unfolded({.op = Op::total, .immediate = totals_.at(fold)}, Depth::inner); }
  int neutral_of(int fold) { return builder_.real(code_[fold].as<op::Fold>()->neutral()); }

  void add_running_total(int fold) {
    before_row_.push_back({Op::set_total, {neutral_of(fold), -1, -1}, totals_[fold] = loop_.totals++});
    int total = total_of(fold);
    for (int half = vector_bytes_ / 2; half >= loop_.lane_bytes; half /= 2)
      total = folded(fold, total, builder_.unfolded({Op::swap, {total, -1, -1}, half}));
    after_row_.push_back({Op::store_uniform, {total, -1, -1}, 0, lanes_of(fold)});
  }

  /// Gives a store's effect, or else notes what a row's total gains.
  void add_statement(int i, int part, Code& effects, Code& stores, std::map<int, int>& gains) {
    const Statement& statement = code_[i];
    if (const auto* store = statement.as<op::Store>()) {
      int node = node_of(statement.operands[the_value], part);
      // A load must not wait in memory until after another store.
      if (builder_[node].instruction.op == Op::load) node = builder_.unfolded({Op::bit_or, {node, node, -1}});
      stores.push_back({live_ < 0 ? Op::store : Op::masked_store,
                        {node, live_, -1},
                        0,
                        buffer_of(statement, store->strides),
                        1,
                        part});
    } else if (totals_.contains(i)) {
      int node = node_of(statement.operands[0], part);
      if (live_ >= 0) node = builder_.make(Op::blend, live_, neutral_of(i), node);
      gains[i] = part == 0 ? node : folded(i, gains[i], node);
    } else if (statement.is<op::Fold>()) {
      const int so_far = builder_.unfolded({.op = Op::load, .place = lanes_of(i), .part = part}, Depth::inner);
      effects.push_back(
          {Op::store, {folded(i, node_of(statement.operands[0], part), so_far), -1, -1}, 0, lanes_of(i), 1, part});
    } else {
      int node = nodes_[i] = statement.is<op::Load>() ? load(statement, part) : map(i, part);
      if (!statement.storage) return;
      if (statement.dtype == DType::boolean) node = builder_.make(Op::bit_and, node, builder_.integer(1));
      effects.push_back(
          {is_narrower(statement) ? Op::store_narrow : Op::store, {node, -1, -1}, 0, lanes_of(i), 1, part});
    }
  }

  Effects effects_of(int vectors) {
    Effects effects;
    Code &inner = effects.of_elements, stores;
    std::map<int, int> gains;
    for (int part = 0; part < vectors; ++part) {
      const std::size_t first_effect = inner.size(), first_store = stores.size();
      for (int i = first_; i < end_; ++i) {
        const bool is_inner = code_[i].level == Level::element || code_[i].is<op::Fold>();
        add_statement(i, part, is_inner || !has_column_pass_ ? inner : effects.of_columns, stores, gains);
      }
      std::vector<int>& written = effects.written.emplace_back();
      for (std::size_t i = first_effect; i < inner.size() && vectors > 1; ++i) written.push_back(inner[i].operands[0]);
      for (std::size_t i = first_store; i < stores.size(); ++i) written.push_back(stores[i].operands[0]);
      for (const auto& [fold, gain] : gains) written.push_back(gain);
    }
    for (const auto& [fold, gain] : gains)
      inner.push_back({Op::set_total, {folded(fold, total_of(fold), gain), -1, -1}, totals_.at(fold)});
    // Last, since an output may have taken over an input that the other effects read.
    inner.insert(inner.end(), stores.begin(), stores.end());
    return effects;
  }

  /// A new place after the table of pointers.
  int hold(int bytes) {
    const int start = std::exchange(loop_.held_bytes, loop_.held_bytes + in_odd_lines(bytes));
    return add_place({Place::Base::scratch, nest_.table_bytes() + start});
  }
  bool is_passed(int node) const { return has_column_pass_ && builder_[node].depth == Depth::outer; }

  Listing listing_at(Depth depth) {
    return {builder_, [this, depth](int node) -> std::optional<VectorInstruction> {
              if (builder_[node].depth >= depth) return {};
              const auto [entry, is_new] = held_.try_emplace(node);
              if (is_new) entry->second = hold(is_passed(node) ? nest_.tiling.columns * loop_.lane_bytes : 1);
              wanted_.insert(node);
              return {{.op = is_passed(node) ? Op::load : Op::load_uniform, .place = entry->second}};
            }};
  }

  Code with_held(Depth depth, Code effects) {
    std::erase_if(wanted_, [&](int node) {
      if (builder_[node].depth != depth) return false;
      effects.push_back({is_passed(node) ? Op::store : Op::store_uniform, {node, -1, -1}, 0, held_.at(node)});
      return true;
    });
    return effects;
  }

  // Depth first from the effects, in their order, so that the guard precedes every gather.
  Code listed(Depth depth, const Code& effects, const std::vector<std::vector<int>>& written = {}) {
    Listing listing = listing_at(depth);
    std::vector<std::size_t> ends;
    for (const VectorInstruction& effect : effects) {
      const bool must_wait = written.size() > 1 || effect.place < 0 || loop_.places[effect.place].is_stream;
      for (std::size_t part = ends.size(); part < written.size() && must_wait && effect.op != Op::guard; ++part) {
        for (const int node : written[part]) listing.add_operands_of({Op::store, {node, -1, -1}});
        ends.push_back(listing.code.size());
      }
      listing.add(effect);
    }
    return pair_loads(ends.size() > 1 && interleaves_ ? interleaved(listing.code, ends) : listing.code,
                      loop_.lane_bytes);
  }

  void list_version(const Effects& effects, Code& columns, Code& elements) {
    elements = listed(Depth::inner, effects.of_elements, effects.written);
    if (has_column_pass_) columns = listed(Depth::outer, with_held(Depth::outer, effects.of_columns));
  }

  const Nest& nest_;
  const std::vector<Statement>& code_;
  int first_, end_, vector_bytes_;
  Builder builder_;
  const Speculation speculation_;
  VectorLoop loop_;
  Code before_row_, after_row_;
  std::map<Place, int> places_;
  std::map<int, int> totals_;  // The number of each fold's.
  std::map<int, int> held_;    // The place of each node that an inner loop reads.
  std::set<int> wanted_;       // Those of them that no listing has stored yet.
  // Of the version that is being made.
  std::vector<int> nodes_;  // For each statement.
  int live_ = -1;           // The mask of a vector that may be partly padding.
  bool has_column_pass_ = false, interleaves_ = false;
  std::optional<Guard> guard_;
};

}  // namespace

VectorLoop vectorise(const Nest& nest, int first, int vector_bytes) {
  return Vectoriser(nest, first, vector_bytes).run();
}

}  // namespace weft::cpu::jit
