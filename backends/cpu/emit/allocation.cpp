#include "backends/cpu/emit/allocation.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/error.hpp"

namespace weft::cpu::jit {
namespace {

using Where = Location::Kind;

constexpr int never = std::numeric_limits<int>::max();

class Allocator {
 public:
  Allocator(const Code& code, int first, int end)
      : code_(code),
        first_(first),
        end_(end),
        holders_(end - first, -1),
        values_(code.size()),
        later_uses_(code.size(), {-1, -1, -1}) {
    for (int i = static_cast<int>(code.size()) - 1; i >= 0; --i) {
      for (int k = 0; k < 3; ++k) {
        if (const int operand = code[i].operands[k]; operand >= 0 && values_[operand].next_use != i)
          later_uses_[i][k] = std::exchange(values_[operand].next_use, i);
      }
    }
    allocation_.code.reserve(code.size());
  }

  Allocation run() {
    for (int i = 0; i < std::ssize(code_); ++i) {
      const VectorInstruction& instruction = code_[i];
      if (instruction.op == Op::constant) values_[i].home = {Where::constant, instruction.immediate};
      if (instruction.op == Op::load) values_[i].home = {Where::lanes, instruction.place, instruction.part};
      if (instruction.op == Op::load_uniform) values_[i].home = {Where::uniform, instruction.place};
      if (instruction.op == Op::total) values_[i].vector = {Where::vector, end_ + instruction.immediate};
      if (!is_in_memory(instruction.op) && instruction.op != Op::total) add_instruction(i);
    }
    return std::move(allocation_);
  }

 private:
  struct Value {
    int next_use = never;
    Location vector, home;
  };

  int next_use(int value) const { return value < 0 ? never : values_[value].next_use; }
  bool is_in_vector(int value) const { return values_[value].vector.kind == Where::vector; }
  void move(Location to, Location from) { allocation_.code.push_back({{Op::move}, to, {from}}); }

  Location in_memory(int index) {
    Value& value = values_[index];
    if (value.home.kind != Where::none) return value.home;
    if (free_slots_.empty()) free_slots_.push_back(allocation_.slots++);
    value.home = {Where::slot, free_slots_.back()};
    free_slots_.pop_back();
    move(value.home, value.vector);
    return value.home;
  }

  // The current instruction's operands are used soonest, so they keep their registers.
  Location take_vector(int value) {
    const auto next_use_of = [&](int held) { return next_use(held); };
    auto holder = std::ranges::find(holders_, never, next_use_of);
    if (holder == holders_.end()) holder = std::ranges::max_element(holders_, {}, next_use_of);
    if (*holder >= 0) {
      if (next_use(*holder) != never) in_memory(*holder);
      values_[*holder].vector = {};
    }
    *holder = value;
    return values_[value].vector = {Where::vector, first_ + (holder - holders_.begin())};
  }

  Location in_vector(int value) {
    if (!is_in_vector(value)) move(take_vector(value), values_[value].home);
    return values_[value].vector;
  }

  // Loading it pays only if it is used again, and pushes nothing out.
  Location anywhere(int value, int reader) {
    if (is_in_vector(value)) return values_[value].vector;
    const std::array<int, 3>& operands = code_[reader].operands;
    const bool is_used_again = later_uses_[reader][std::ranges::find(operands, value) - operands.begin()] != never;
    const auto is_free = [&](int held) { return next_use(held) == never; };
    return is_used_again && std::ranges::count_if(holders_, is_free) > 1 ? in_vector(value) : values_[value].home;
  }

  void add_instruction(int index) {
    AllocatedInstruction allocated = {code_[index], {}, {}};
    const Op op = allocated.instruction.op;
    const OpInfo info = info_of(op);
    std::array<int, 3>& operands = allocated.instruction.operands;
    // Of two NaNs the first wins, and which that is must not depend on the version's registers.
    const bool may_swap = info.commutes && op != Op::add_real && op != Op::multiply_real;
    if (may_swap && !is_in_vector(operands[0]) && is_in_vector(operands[1])) std::swap(operands[0], operands[1]);
    for (int i = 0; i < info.arity; ++i) {
      if (op == Op::gather) {
        // Its offsets are read one by one, from a slot or from their place.
        if (values_[operands[i]].home.kind == Where::constant) {
          in_vector(operands[i]);
          values_[operands[i]].home = {};
        }
        allocated.operands[i] = in_memory(operands[i]);
      } else {
        const bool takes_memory = !is_effect(op) && op != Op::masked_load && op != Op::swap;
        allocated.operands[i] =
            i + 1 == info.arity && takes_memory ? anywhere(operands[i], index) : in_vector(operands[i]);
      }
    }
    for (int i = 0; i < info.arity; ++i) {
      if (later_uses_[index][i] >= 0) values_[code_[index].operands[i]].next_use = later_uses_[index][i];
    }
    if (!is_effect(op)) allocated.result = take_vector(index);
    if (op == Op::set_total) allocated.result = {Where::vector, end_ + allocated.instruction.immediate};
    allocation_.code.push_back(allocated);
    // Only now, or a spill for the result could overwrite an operand.
    for (int i = 0; i < info.arity; ++i) {
      Value& operand = values_[operands[i]];
      if (operand.next_use != never || operand.home.kind != Where::slot) continue;
      free_slots_.push_back(operand.home.index);
      operand.home = {};
    }
  }

  const Code& code_;
  int first_, end_;
  std::vector<int> holders_;  // The value in each vector register, or -1.
  std::vector<Value> values_;
  // For each instruction's operands, where they are used next. -1 for one that repeats an earlier operand.
  std::vector<std::array<int, 3>> later_uses_;
  std::vector<std::int64_t> free_slots_;
  Allocation allocation_;
};

std::string text_of(Location location) {
  switch (location.kind) {
    case Where::vector: return fmt::format(" x{}", location.index);
    case Where::slot: return fmt::format(" slot{}", location.index);
    case Where::constant: return fmt::format(" {:#x}", static_cast<std::uint64_t>(location.index));
    case Where::lanes:
    case Where::uniform: return fmt::format(" p{}", location.index);
    case Where::none: break;
  }
  return "";
}

}  // namespace

Allocation allocate(const Code& code, int first, int end) { return Allocator(code, first, end).run(); }

std::string to_text(const Allocation& allocation) {
  std::string text;
  for (const auto& [instruction, result, operands] : allocation.code) {
    text += result.kind == Where::none ? "  " : fmt::format(" {} = ", text_of(result));
    text += info_of(instruction.op).name;
    for (const Location operand : operands) text += text_of(operand);
    text += attributes_of(instruction) + "\n";
  }
  return text;
}

}  // namespace weft::cpu::jit
