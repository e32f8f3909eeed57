// The loop IR: typed statements over the lanes of one box, within the loops of a tiling. The interpreter runs each as a
// precompiled loop, and the compiler makes one function of each stage that is marked for it.
//
// A value's lanes are an array. Booleans (0 or 1) and u8 sit in i32 lanes, unless the nest has byte lanes.
// A value of the whole box fills one block. The rows of an element's lanes are a pitch apart.
#pragma once

#include <cmath>
#include <string>
#include <variant>

#include "backends/cpu/loops/tiling.hpp"

namespace weft::cpu {

/// In elements.
struct Strides {
  std::int64_t row, column;
  auto operator<=>(const Strides&) const = default;
};

/// What a statement does. Its operands are in brackets; those of a Load or a Store may be missing, but for the place.
namespace op {

struct Constant {
  plan::Word word;
  auto operator<=>(const Constant&) const = default;
};
struct Argument {
  int number;
  auto operator<=>(const Argument&) const = default;
};
/// Each row's or column's offset from the first.
struct Offsets {
  std::vector<std::pair<int, std::int64_t>> axes;  ///< An extent and a stride for each, outermost first.
  auto operator<=>(const Offsets&) const = default;
};
/// The address at the box's first position. It has no registers.
struct Origin {
  plan::Address address;
  auto operator<=>(const Origin&) const = default;
};
/// (An i64 of the box, if any.) A pointer into a buffer, at an origin plus that. It has no lanes.
struct Place {
  int buffer;  ///< The outputs follow the inputs.
  plan::Address address;
  auto operator<=>(const Place&) const = default;
};
/// (Up to three, of its own level or of the box. Compiled, of any level.)
struct Map {
  plan::Opcode opcode;
  auto operator<=>(const Map&) const = default;
};
/// (Positions, key.)
struct Random {
  auto operator<=>(const Random&) const = default;
};
/// (Indices.) As plan::Action::check_index.
struct Check {
  std::int64_t size;
  const plan::IndexCheck* blame;
  auto operator<=>(const Check&) const = default;
};
/// (A value of a lower level.) The same, with more lanes.
struct Spread {
  auto operator<=>(const Spread&) const = default;
};
/// (Place, an i64 offset for each row, an offset for each column or element.) Offsets replace their stride. A value of
/// the rows is read as one row.
struct Load {
  Strides strides;
  auto operator<=>(const Load&) const = default;
};
/// (As a load's, and the value.)
struct Store {
  enum class Mode : std::uint8_t { sets, adds, adds_piles };  ///< See piles.hpp.
  Strides strides;
  Mode mode;
  auto operator<=>(const Store&) const = default;
};
/// (Elements.) Their reduction in this box, for each row or each column. It is always compiled.
struct Fold {
  plan::Reduction reduction;
  double neutral() const {
    return reduction == plan::Reduction::min ? HUGE_VAL : (reduction == plan::Reduction::max ? -HUGE_VAL : 0);
  }
  auto operator<=>(const Fold&) const = default;
};
/// (Elements or a fold, and perhaps the fold's terms.) Their reduction in all boxes of the reduced loops so far, as f64
/// or i64. The terms stand in for a fold that is not finite.
struct Total {
  plan::Reduction reduction;
  auto operator<=>(const Total&) const = default;
};
/// (Results.) Asks for a second try if any is not finite.
struct Watch {
  auto operator<=>(const Watch&) const = default;
};

}  // namespace op

/// The operands of a Load or a Store.
enum AccessOperand : std::uint8_t { the_place, the_row_offsets, the_offsets, the_value };

struct Statement {
  std::variant<op::Constant, op::Argument, op::Offsets, op::Origin, op::Place, op::Map, op::Random, op::Check,
               op::Spread, op::Load, op::Store, op::Fold, op::Total, op::Watch>
      op;
  DType dtype;
  Level level;
  std::array<int, 4> operands = {-1, -1, -1, -1};
  /// How many loops it stands in. One more than there are: it runs when the reduced loops end.
  int nesting = 0;
  /// Odd stages are compiled. They stand in all the loops, and have only values with columns, and folds.
  int stage = 0;
  /// Where its lanes are in a task's scratch space, if they need any.
  std::optional<int> storage = {};

  template <class Op>
  const Op* as() const {
    return std::get_if<Op>(&op);
  }
  template <class... Ops>
  bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }
  bool is_compiled() const { return stage % 2 == 1; }
  auto operator<=>(const Statement&) const = default;
};

/// Whole cache lines, and an odd number, so that the same lanes of many values do not all fall in one set of the cache.
constexpr int in_odd_lines(std::int64_t bytes) { return static_cast<int>((bytes + 63) / 64 | 1) * 64; }

struct Nest {
  Tiling tiling;
  /// By nesting and stage. Statement i gives value i, and operands come before their readers.
  std::vector<Statement> code = {};
  bool has_byte_lanes = false;
  bool has_lookups = false;  ///< Whether the program has any, in whichever variant.
  /// If so, the pitch is whole blocks. Else it is the box's columns.
  bool has_compiled_stages = false;
  /// If so, every row is whole blocks.
  bool has_whole_blocks = false;
  int scratch_bytes = 0;

  /// Of the table that follows the scratch space, with a pointer to each value.
  int table_bytes() const { return in_odd_lines(std::ssize(code) * std::int64_t{sizeof(void*)}); }
  int results_nesting() const { return static_cast<int>(tiling.loops.size()) + 1; }
  bool is_packed(const Statement& statement) const {
    return has_byte_lanes && detail::size_of(statement.dtype) == 1 && statement.nesting != results_nesting();
  }
  int lane_bytes_of(const Statement& statement) const {
    return is_packed(statement) ? 1 : std::max(static_cast<int>(detail::size_of(statement.dtype)), 4);
  }
};

struct LoweringOptions {
  /// Whether it will run on any box of the positions, and not on all.
  bool is_cut = false;
  /// It then makes only the reductions, so that they cannot overflow, and replaces the results that are not finite.
  bool is_second_try = false;
};
Nest lower(const plan::Program& program, const Tiling& tiling, LoweringOptions options);
/// The last step of lowering, which finds stages of 0 and 1. It puts the statements in order and gives them storage.
void arrange_stages(Nest& nest);

/// For each value, the last statement that reads it, or else its own.
std::vector<int> last_readers_of(const Nest& nest);
/// The end of the compiled stage that has statement `first`, or else the next statement.
int end_of_stage(const Nest& nest, int first);

std::string to_text(const Nest& nest);

}  // namespace weft::cpu
