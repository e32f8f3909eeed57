#include <algorithm>
#include <limits>

#include "backends/cpu/loops/rewrites.hpp"

namespace weft::plan {
namespace {

// Gives every i64 value that fits an i32 twin, and has all that can read the twin. tidied drops whichever is unread.
class Narrower {
 public:
  explicit Narrower(const Program& program) : program_(program), ranges_(find_ranges(program)), result_(program) {
    result_.code.clear();
  }

  Program run() {
    for (std::size_t i = 0; i < program_.code.size(); ++i) twins_.push_back(rewrite(program_.code[i], ranges_[i]));
    return tidied(result_);
  }

 private:
  struct Twins {
    int same;         ///< Of the original dtype.
    int narrow = -1;  ///< Of i32, for an i64 that fits.
  };

  int add(Instruction instruction) {
    result_.code.push_back(std::move(instruction));
    return static_cast<int>(result_.code.size()) - 1;
  }
  int cast(int value, DType dtype) {
    return add(
        {.action = Action::map, .dtype = dtype, .operands = {value, -1, -1}, .varies = result_.code[value].varies});
  }
  int narrowest(int value) const { return twins_[value].narrow >= 0 ? twins_[value].narrow : twins_[value].same; }

  Twins rewrite(const Instruction& original, Range range) {
    using Limits = std::numeric_limits<std::int32_t>;
    const int first = original.operands[0];
    if (original.action == Action::check_index && ranges_[first].low >= 0 && ranges_[first].high <= range.high)
      return twins_[first];

    const bool is_wide = original.dtype == DType::i64, fits = range.low >= Limits::min() && range.high < Limits::max();
    const bool is_computed = original.action == Action::map || original.action == Action::check_index ||
                             original.action == Action::constant || original.action == Action::position;
    const bool can_narrow =
        is_computed && (!is_wide || fits) && std::ranges::all_of(original.operands, [&](int operand) {
          return operand < 0 || program_.code[operand].dtype != DType::i64 || twins_[operand].narrow >= 0;
        });
    Instruction instruction = original;
    for (Term& term : instruction.address.registers) term.source = narrowest(term.source);
    for (int& operand : instruction.operands) {
      if (operand >= 0) operand = can_narrow ? narrowest(operand) : twins_[operand].same;
    }
    if (!is_wide || !fits) return {add(std::move(instruction))};
    if (can_narrow) instruction.dtype = DType::i32;
    const int value = add(std::move(instruction));
    return can_narrow ? Twins{cast(value, DType::i64), value} : Twins{value, cast(value, DType::i32)};
  }

  const Program& program_;
  const std::vector<Range> ranges_;
  Program result_;
  std::vector<Twins> twins_;
};

}  // namespace

Program narrow_indices(const Program& program) { return Narrower(program).run(); }

}  // namespace weft::plan
