#include "backends/cpu/loops/tiling.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "backends/cpu/loops/elementary.hpp"
#include "backends/cpu/simd/isa.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {
namespace {

using detail::divide_up;
using plan::Action;
using plan::AxisSet;
using plan::Instruction;
using plan::Program;

// Calling a precompiled loop.
constexpr Cycles call_cycles = 15;
// What an instruction takes for each lane.
constexpr Cycles compiled_map_cycles = 0.06, cheap_map_cycles = 0.2, costly_map_cycles = 2, position_cycles = 0.3;
constexpr Cycles dense_cycles = 0.3;    // A load or a store of neighbours, or adding to a total.
constexpr Cycles spaced_cycles = 0.6;   // Of every second to fourth element.
constexpr Cycles indexed_cycles = 1.5;  // Of any others.
constexpr Cycles missing_cycles = 5;    // More, where every lane misses the first-level cache.
// Starting on a row, and more if it is far from the last one or if it is folded.
constexpr Cycles row_cycles = 4, jump_cycles = 10, fold_cycles = 6;
// Another box reads memory in more streams, so it must cost no more than this share of the plain one.
constexpr double clear_win = 0.85;

// In elements: a cache line, and a row whose lanes may each keep one in the cache until the next row.
constexpr int line_elements = 16, few_columns = 64;
// With a column pass: so many columns' values stay in the first-level cache, and so many rows should share them.
constexpr int most_passed_columns = 512, fewest_sharing_rows = 4;
// A narrower row would leave most of a compiled vector idle.
constexpr int fewest_compiled_columns = 8;
// Of a box with short runs. No lane then adds more than 128 times.
constexpr int most_summed_rows = 64, most_summed_columns = 1024;
// A box of so few has nothing to gain from another shape.
constexpr std::int64_t few_positions = 256;

bool has(AxisSet set, int axis) { return (set >> axis & 1) != 0; }

/// Of equal pieces that are at most `most` long, if they are also whole `units`.
int piece_length(std::int64_t extent, std::int64_t most, std::int64_t unit) {
  const std::int64_t pieces = divide_up(extent, std::max<std::int64_t>(most, 1));
  return static_cast<int>(std::min(divide_up(divide_up(extent, pieces), unit) * unit, extent));
}

bool may_overwrite_input(const Program& program) {
  return std::ranges::any_of(program.code, [&](const Instruction& store) {
    const auto is_spent = [&](int input) { return plan::is_spent_at(program, input, store); };
    return store.action == Action::store &&
           std::ranges::any_of(std::views::iota(0, static_cast<int>(program.input_sizes.size())), is_spent);
  });
}

/// Tries the shapes of box that might suit a program, and keeps the cheapest.
class Tiler {
 public:
  Tiler(const Program& program, bool is_for_compiler, Extents cut) : program_(program), extents_(program.extents) {
    if (cut) cut_axes_ = static_cast<int>(std::ranges::copy(*cut, extents_.begin()).out - extents_.begin());
    const auto count = [&](DType dtype) { return std::ranges::count(program.code, dtype, &Instruction::dtype); };
    real_bytes_ = count(DType::f64) > count(DType::f32) ? 8 : 4;
    if (is_for_compiler && !has_byte_lanes(program)) lane_bytes_ = real_bytes_;
    // A mean of stored numbers is mostly subtracted from them, and should leave 0 where they are all the same.
    const bool is_lone_mean = program.code.size() == 2 && is_mean(program.code[1]);
    has_short_runs_ = lane_bytes_ == 4 && !is_lone_mean && std::ranges::any_of(program.code, plan::is_sum);
    keeps_terms_ = has_short_runs_ && !cut && may_overwrite_input(program);
    for (const Instruction& instruction : program.code) {
      reduces_ = reduces_ || instruction.action == Action::reduce;
      for (int axis = 0; axis < std::ssize(instruction.address.strides) && instruction.buffer >= 0; ++axis) {
        const std::int64_t stride = instruction.address.strides[axis];
        if (stride == 0 && instruction.action == Action::accumulate) colliding_ |= 1U << axis;
        if (stride > 0 && stride < line_elements) near_ |= 1U << axis;
      }
    }
  }

  Tiling run() {
    const int last = static_cast<int>(extents_.size()) - 1;
    const auto longest = static_cast<int>(std::ranges::max_element(extents_) - extents_.begin());
    for (int inner = last; inner >= 0; --inner) {
      if (inner != last && inner != longest && !has(near_, inner)) continue;
      if (extents_[inner] >= fewest_compiled_columns) try_columns(inner, inner, 1, lane_bytes_);
      if (extents_[inner] < (lane_bytes_ > 0 ? block_lanes : fewest_compiled_columns)) try_columns(inner, inner, 1, 0);
      int outer = inner;
      std::int64_t inner_columns = 1;
      while (outer >= std::max(cut_axes_, 1) && inner_columns * extents_[outer] < few_columns &&
             is_reduced(outer - 1) == is_reduced(inner))
        inner_columns *= extents_[outer--];
      if (outer != inner) try_columns(outer, inner, static_cast<int>(inner_columns), lane_bytes_);
    }
    return std::move(best_);
  }

  /// The whole kernel's cost at each nesting.
  std::vector<Cycles> costs_of(const Tiling& tiling) const {
    std::vector<Cycles> costs(tiling.loops.size() + 1);
    for (const Instruction& instruction : program_.code) {
      const AxisSet varies = plan::is_effect(instruction.action) ? ~AxisSet{0} : instruction.varies;
      const Level level = tiling.level_of(varies);
      const bool is_compiled = compiles(instruction, level, tiling);
      const int lines = level == Level::element ? tiling.rows : 1;
      std::int64_t length = has_columns(level) ? tiling.columns : level == Level::row ? tiling.rows : 1;
      // A ragged end takes about as long as two vectors.
      if (is_compiled && length % fewest_compiled_columns != 0) length += 3 * fewest_compiled_columns / 2;
      const auto [per_line, per_lane] = rates_of(instruction, level, is_compiled, tiling);
      costs[is_compiled ? tiling.loops.size() : tiling.nesting_of(varies)] +=
          (is_compiled ? 0 : call_cycles) + lines * (per_line + cycles_of(length, per_lane));
      // The interpreter repeats it in each row.
      if (instruction.action == Action::load && level == Level::column && !is_compiled)
        costs.back() += tiling.rows * row_cycles;
      if (instruction.action == Action::accumulate) costs.back() += 8 * call_cycles;  // Looking for piles.
      if (instruction.action == Action::reduce && !is_reduced(tiling.column_axis))
        costs.back() += cycles_of(length, 2 * dense_cycles);
    }
    costs.back() += 4 * call_cycles;
    double turns = 1;
    for (std::size_t loop = 0; loop < tiling.loops.size(); ++loop) {
      turns *= static_cast<double>(tiling.loops[loop].turns);
      costs[loop + 1] *= turns;
    }
    return costs;
  }

 private:
  /// How the rows of a box are run.
  enum class Rows : std::uint8_t {
    plain,
    narrow,  ///< Short, so that a transposed access comes back to its cache lines in time.
    last,    ///< Their loop is the innermost, so the interpreter keeps the columns' own values.
    passed,  ///< See Tiling::has_column_pass.
  };

  bool is_reduced(int axis) const { return has(program_.reduced, axis); }

  Level level_of_indices(const plan::Address& address, const Tiling& tiling) const {
    AxisSet varies = 0;
    for (const plan::Term& term : address.registers) varies |= program_.code[term.source].varies;
    return tiling.level_of(varies);
  }
  Level level_of_indices(const Tiling& tiling) const {
    Level level = Level::box;
    for (const Instruction& access : program_.code) level = std::max(level, level_of_indices(access.address, tiling));
    return level;
  }
  bool is_looked_up(const plan::Address& address, const Tiling& tiling) const {
    return has_columns(level_of_indices(address, tiling));
  }

  /// An estimate: the lowering decides.
  bool compiles(const Instruction& instruction, Level level, const Tiling& tiling) const {
    if (instruction.action == Action::map) {
      const DType operand = program_.code[instruction.operands[arity(instruction.opcode) - 1]].dtype;
      return compiles_map(tiling, level, instruction.opcode, operand, instruction.dtype);
    }
    if (!has_columns(level) || !fills_lane(instruction.dtype, tiling.lane_bytes)) return false;
    if (instruction.action == Action::reduce)
      return (has_short_runs_ && !keeps_terms_) || !is_sum(instruction) || tiling.lane_bytes == 8;
    if (is_looked_up(instruction.address, tiling)) return instruction.action == Action::load;
    return (instruction.action == Action::load || instruction.action == Action::store) &&
           column_stride_of(program_, instruction.address, tiling) == 1;
  }

  /// For each line of lanes, and for each lane.
  std::pair<Cycles, Cycles> rates_of(const Instruction& instruction, Level level, bool is_compiled,
                                     const Tiling& tiling) const {
    if (instruction.action == Action::map && detail::is_costly(instruction.opcode)) return {0, costly_map_cycles};
    if (instruction.action == Action::map) return {0, is_compiled ? compiled_map_cycles : cheap_map_cycles};
    if (instruction.action == Action::random) return {0, costly_map_cycles};
    // The interpreter takes rows that follow each other as one.
    const Cycles starting = tiling.lane_bytes > 0 ? row_cycles : 0;
    if (instruction.action == Action::reduce) {
      const bool is_scalar = tiling.columns < fewest_compiled_columns;
      if (is_reduced(tiling.column_axis)) return {row_cycles + fold_cycles, is_scalar ? indexed_cycles : dense_cycles};
      return {starting, dense_cycles};
    }
    if (instruction.buffer < 0) return {0, position_cycles};
    if (!has_columns(level)) return {0, 2 * row_cycles};  // It is repeated along each row.
    const plan::Address& address = instruction.address;
    const std::optional<std::int64_t> stride = column_stride_of(program_, address, tiling);
    const std::int64_t row_stride = tiling.row_axis < 0 ? 0 : address.strides[tiling.row_axis];
    if (is_looked_up(address, tiling)) return {row_cycles, indexed_cycles};
    if (stride && *stride <= 4) {
      const bool jumps = row_stride > *stride * tiling.columns + line_elements || tiling.rows == 1;
      const bool is_dense = *stride == 1 || (*stride == 0 && instruction.action == Action::load);
      return {row_stride == *stride * tiling.columns ? starting : row_cycles + (jumps ? jump_cycles : 0),
              is_dense ? dense_cycles : (*stride == 0 ? indexed_cycles : spaced_cycles)};
    }
    if (address.strides[tiling.last_column_axis] < line_elements) return {row_cycles, indexed_cycles};
    const bool has_near_rows = row_stride > 0 && row_stride < line_elements && tiling.columns <= few_columns;
    return {row_cycles, indexed_cycles + missing_cycles / (has_near_rows ? std::min(tiling.rows, line_elements) : 1)};
  }

  void try_columns(int outer, int inner, int inner_columns, int lane_bytes) {
    Tiling tiling = {.column_axis = outer, .last_column_axis = inner, .inner_columns = inner_columns};
    tiling.lane_bytes = lane_bytes;
    tiling.has_short_runs = has_short_runs_ && tiling.lane_bytes > 0;
    tiling.keeps_terms = keeps_terms_;
    for (int axis = static_cast<int>(extents_.size()) - 1; axis >= 0; --axis) {
      const bool may_have_rows = !reduces_ || is_reduced(inner) || is_reduced(axis);
      if ((axis >= outer && axis <= inner) || extents_[axis] == 1 || !may_have_rows) continue;
      tiling.row_axis = axis;
      const auto has_maps_at = [&](Level level) {
        return std::ranges::any_of(program_.code, [&](const Instruction& instruction) {
          return instruction.action == Action::map && tiling.level_of(instruction.varies) == level;
        });
      };
      const bool has_column_work = has_maps_at(Level::column);
      // The guard needs the indices in the stage of their gathers. A column pass can guard only its own.
      const Level indexed = level_of_indices(tiling);
      if (has_column_work && tiling.lane_bytes > 0 && indexed != Level::element && has_maps_at(Level::element)) {
        try_box(tiling, Rows::passed);
        if (indexed == Level::column) continue;
      }
      try_box(tiling, Rows::plain);
      if (has(near_, axis) && extents_[outer] > few_columns) try_box(tiling, Rows::narrow);
      if (has_column_work) try_box(tiling, Rows::last);
    }
    if (tiling.row_axis < 0) try_box(tiling, Rows::plain);
  }

  /// So many lanes of that level, or of a wider one, leave the values in memory in the first-level cache.
  int most_lanes(Level lowest, const Tiling& tiling) const {
    int interpreted = 0, computed = 0;
    bool only_moves = true;
    for (const Instruction& instruction : program_.code) {
      const Level level = plan::is_effect(instruction.action) ? Level::element : tiling.level_of(instruction.varies);
      const bool is_moved = instruction.action == Action::load || instruction.action == Action::store;
      if (level == Level::element && !is_moved) only_moves = false;
      if (level < lowest || compiles(instruction, level, tiling)) continue;
      ++interpreted;
      computed += is_moved && column_stride_of(program_, instruction.address, tiling) <= 1 ? 0 : 1;
    }
    const int lanes_per_word = has_byte_lanes(program_) ? 4 : 1;
    // A copy, one map or one reduction mostly reads and writes its buffers where they lie.
    if (only_moves && computed == 0) return lowest == Level::element ? 32768 * lanes_per_word : 8192;
    if (interpreted == 0) return 8192;
    if (computed <= 1 && interpreted <= 4) return 4096 * lanes_per_word;
    if (tiling.lane_bytes > 0) return 4096 / tiling.lane_bytes;
    return (interpreted <= 10 ? 4096 * lanes_per_word : (interpreted <= 40 ? 2048 : 1024)) / real_bytes_;
  }

  void size_box(Tiling& tiling, Rows kind) const {
    int elements = most_lanes(Level::element, tiling), columns = most_lanes(Level::column, tiling);
    int rows = tiling.lane_bytes > 0 && reduces_ && !is_reduced(tiling.column_axis) ? most_summed_rows : 1024;
    if (kind == Rows::narrow) columns = few_columns;
    if (kind == Rows::passed) {
      elements *= 2;
      const int sharing = piece_length(extents_[tiling.row_axis], fewest_sharing_rows, 1);
      columns = std::min(most_passed_columns, elements / sharing / block_lanes * block_lanes);
    }
    if (reduces_ && (tiling.has_short_runs || !is_reduced(tiling.column_axis)))
      columns = std::min(columns, most_summed_columns);
    const int unit = block_lanes / std::gcd(block_lanes, tiling.inner_columns);
    tiling.columns =
        tiling.inner_columns * piece_length(extents_[tiling.column_axis], columns / tiling.inner_columns, unit);
    rows = std::min(rows, elements / tiling.columns);
    if (tiling.row_axis >= 0) tiling.rows = piece_length(extents_[tiling.row_axis], rows, 1);
  }

  void arrange_loops(Tiling& tiling, int innermost) const {
    for (int axis = 0; axis < std::ssize(extents_); ++axis) {
      int step = axis == tiling.row_axis ? tiling.rows : 1;
      if (axis == tiling.column_axis) step = tiling.columns / tiling.inner_columns;
      if (step < extents_[axis] && (axis <= tiling.column_axis || axis > tiling.last_column_axis))
        tiling.loops.push_back({axis, divide_up(extents_[axis], step), step});
    }
    const auto rank = [&](const Loop& loop) {
      return std::tuple(is_reduced(loop.axis), loop.axis == innermost, has(colliding_, loop.axis));
    };
    std::ranges::stable_sort(tiling.loops, {}, rank);
    for (const Loop& loop : tiling.loops) {
      if (!is_reduced(loop.axis)) ++tiling.unreduced_loops;
      if (rank(loop) != std::tuple(false, false, false)) continue;
      ++tiling.shared_loops;
      tiling.shared_turns *= loop.turns;
    }
  }

  void try_box(Tiling tiling, Rows kind) {
    if (best_cost_ && best_.loops.empty() && best_.rows * best_.columns <= few_positions) return;
    tiling.has_column_pass = kind == Rows::passed;
    size_box(tiling, kind);
    arrange_loops(tiling, kind == Rows::last ? tiling.row_axis : -1);
    if (tiling.rows == 1) tiling.row_axis = -1;
    const std::vector<Cycles> costs = costs_of(tiling);
    const Cycles cost = std::accumulate(costs.begin(), costs.end(), 0.0);
    if (best_cost_ && cost >= *best_cost_) return;
    best_cost_ = best_cost_ ? cost : clear_win * cost;
    best_ = std::move(tiling);
  }

  const Program& program_;
  plan::List<std::int64_t> extents_;
  int cut_axes_ = 0, real_bytes_ = 0, lane_bytes_ = 0;
  bool has_short_runs_ = false, keeps_terms_ = false, reduces_ = false;
  AxisSet colliding_ = 0, near_ = 0;  // Those on which a scatter collides, and on which some access has a short stride.
  Tiling best_;
  std::optional<Cycles> best_cost_;
};

}  // namespace

AxisSet Tiling::axes_of(Level level) const {
  const AxisSet of_columns = (2U << last_column_axis) - (1U << column_axis);
  return (has_columns(level) ? of_columns : 0) | (has_rows(level) && row_axis >= 0 ? 1U << row_axis : 0);
}

Level Tiling::level_of(AxisSet varies) const {
  const Level of_rows = (varies & axes_of(Level::row)) != 0 ? Level::row : Level::box;
  if ((varies & axes_of(Level::column)) == 0) return of_rows;
  return row_axis < 0 ? Level::element : of_rows | Level::column;
}

int Tiling::nesting_of(AxisSet varies) const {
  int nesting = static_cast<int>(loops.size());
  while (nesting > 0 && !has(varies, loops[nesting - 1].axis)) --nesting;
  return nesting;
}

Tiling choose_tiling(const Program& program, bool is_for_compiler, Extents cut) {
  Tiler tiler(program, is_for_compiler, cut);
  Tiling tiling = tiler.run();
  if (!cut) share_out(program, tiler.costs_of(tiling), tiling);
  return tiling;
}

std::optional<std::int64_t> column_stride_of(const Program& program, const plan::Address& address,
                                             const Tiling& tiling) {
  for (int axis = tiling.column_axis; axis < tiling.last_column_axis; ++axis) {
    if (address.strides[axis] != address.strides[axis + 1] * program.extents[axis + 1]) return {};
  }
  return address.strides[tiling.last_column_axis];
}

bool has_byte_lanes(const Program& program) {
  const auto is_byte = [](const Instruction& instruction) { return detail::size_of(instruction.dtype) == 1; };
  const auto mixes = [&](const Instruction& instruction) {
    if (instruction.action == Action::position || instruction.action == Action::accumulate) return is_byte(instruction);
    return std::ranges::any_of(instruction.operands, [&](int operand) {
      return operand >= 0 && is_byte(program.code[operand]) != is_byte(instruction);
    });
  };
  return std::ranges::any_of(program.code, is_byte) && std::ranges::none_of(program.code, mixes);
}

bool compiles_map(const Tiling& tiling, Level level, plan::Opcode opcode, DType operand, DType result) {
  return tiling.lane_bytes > 0 && (level == Level::element || (level == Level::column && tiling.has_column_pass)) &&
         (!detail::is_costly(opcode) || is_elementary(opcode)) && fits_lane(operand, tiling.lane_bytes) &&
         fits_lane(result, tiling.lane_bytes);
}

}  // namespace weft::cpu
