#include "backends/gpu/printer.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "backends/gpu/builder.hpp"
#include "backends/gpu/expression.hpp"
#include "backends/gpu/schedule.hpp"
#include "core/error.hpp"

namespace weft::gpu {
namespace {

using plan::Action;
using plan::Address;
using plan::Instruction;
using plan::Program;

/// A program, and where its buffers are.
struct Stage {
  Program program;
  std::vector<Slot> inputs, outputs;
};

std::vector<std::int64_t> counts_of(const Program& program) {
  std::vector<std::int64_t> counts = program.input_sizes;
  counts.insert(counts.end(), program.output_sizes.begin(), program.output_sizes.end());
  counts.push_back(std::reduce(program.extents.begin(), program.extents.end(), std::int64_t{1}, std::multiplies{}));
  return counts;
}

/// Prints one kernel: the thread's position, the values that its loop leaves alone, the loop, the reductions' results.
/// Axis k's position is ik and instruction k's value rk.
class Printer {
 public:
  /// `partials` holds a buffer for each reduction, if the schedule calls for them.
  Printer(const Stage& stage, const Schedule& schedule, std::span<const Slot> partials)
      : stage_(stage), program_(stage.program), schedule_(schedule), builder_(counts_of(program_)) {
    // These cannot become literals, so they claim their parameters first.
    for (const Slot slot : partials) {
      partials_.push_back(builder_.pointer(slot, reduction(partials_.size()).dtype, true));
    }
    for (const Instruction& instruction : program_.code) declare_parameters(instruction);
  }

  KernelCall print() {
    before_ = fmt::format("  if (THREAD_ID >= {}) return;\n", builder_.index(schedule_.threads));
    print_digits(before_, "(index_t)THREAD_ID", "outer", schedule_.thread_axes);
    std::string loop = "  {\n";
    if (schedule_.looped != 0) {
      const std::string size = builder_.index(schedule_.loop_size);
      loop =
          fmt::format("  for (index_t step = lane; step < {}; step += {}) {{\n", size, builder_.index(schedule_.lanes));
      std::vector<int> axes;
      for (int axis = 0; axis < std::ssize(program_.extents); ++axis) {
        if (is_looped(axis)) axes.push_back(axis);
      }
      print_digits(inside_, "step", "inner", axes);
    }
    for (int i = 0; i < std::ssize(program_.code); ++i) print_instruction(i);
    return builder_.finish(
        fmt::format("KERNEL weft_kernel(PARAMETERS) {{\n{}{}{}  }}\n{}}}\n", before_, loop, inside_, after_),
        schedule_.threads);
  }

 private:
  static std::string name(int instruction) { return fmt::format("r{}", instruction); }
  bool is_looped(int axis) const { return (schedule_.looped >> axis & 1) != 0; }

  const Instruction& reduction(std::size_t ordinal) const {
    return *std::ranges::find_if(
        program_.code, [&](const Instruction& each) { return each.action == Action::reduce && ordinal-- == 0; });
  }

  const std::string& word(std::int64_t index, DType dtype) {
    std::string& name = words_[{index, dtype}];
    if (name.empty()) name = builder_.launch_word(static_cast<int>(index), dtype);
    return name;
  }

  const std::string& buffer(const Instruction& instruction) {
    const bool is_written = is_effect(instruction.action);
    std::string& name = buffers_[{is_written, instruction.buffer}];
    if (name.empty()) {
      const Slot slot = (is_written ? stage_.outputs : stage_.inputs)[instruction.buffer];
      name = builder_.pointer(slot, instruction.dtype, is_written);
    }
    return name;
  }

  void declare_parameters(const Instruction& instruction) {
    const Action action = instruction.action;
    if (action == Action::reduce && schedule_.has_partials) return;
    if (action == Action::load || is_effect(action)) buffer(instruction);
    if (action == Action::argument) word(instruction.immediate, instruction.dtype);
    if (action == Action::random) word(instruction.immediate, DType::i64);
    if (action == Action::check_index && report_.empty())
      report_ = builder_.pointer({Slot::bad_index}, DType::i64, true);
    for (const plan::Term& term : instruction.address.arguments) word(term.source, DType::i64);
  }

  /// Splits `number` into positions along `axes`.
  void print_digits(std::string& out, std::string_view number, std::string_view rest, const std::vector<int>& axes) {
    out += fmt::format("  index_t {} = {};\n", rest, number);
    for (std::size_t i = axes.size(); i-- > 0;) {
      const bool is_lane = axes[i] == Schedule::lane;
      const std::int64_t size = is_lane ? schedule_.lanes : program_.extents[axes[i]];
      out += fmt::format("  const index_t {} = {};\n", is_lane ? "lane" : fmt::format("i{}", axes[i]),
                         i == 0 ? std::string(rest) : fmt::format("take_digit(&{}, {})", rest, builder_.divisor(size)));
    }
  }

  /// A buffer's size bounds its addresses. Nothing bounds a position, so that `is_unbounded` and has 64 bits.
  std::string print_address(const Address& address, bool is_unbounded = false) {
    const auto number = [&](std::int64_t value) {
      return is_unbounded ? builder_.number(value, DType::i64) : builder_.index(value);
    };
    const auto term = [&](const std::string& value, std::int64_t scale) {
      return fmt::format("{}{}{}", is_unbounded ? " + (i64)" : " + (index_t)", value,
                         scale == 1 ? "" : " * " + number(scale));
    };
    // Buffers of one layout share this part, and its parameters.
    std::string& strided = strided_[{address.strides, is_unbounded}];
    if (strided.empty()) {
      strided = "0";
      for (const bool looped : {false, true}) {  // What the loop leaves alone comes first, to be summed once.
        for (int axis = 0; axis < std::ssize(address.strides); ++axis) {
          if (address.strides[axis] == 0 || is_looped(axis) != looped) continue;
          strided += term(fmt::format("i{}", axis), address.strides[axis]);
        }
      }
    }
    std::string text = strided;
    if (address.constant != 0) text += " + " + number(address.constant);
    for (const auto& [source, scale] : address.arguments) text += term(word(source, DType::i64), scale);
    for (const auto& [source, scale] : address.registers) text += term(name(source), scale);
    return text;
  }

  std::string print_value(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    switch (instruction.action) {
      case Action::constant: return builder_.number(instruction.immediate, dtype);
      case Action::argument: return word(instruction.immediate, dtype);
      case Action::position:
        return fmt::format("({}{}", print_address(instruction.address, true), dtype == DType::boolean ? ") != 0" : ")");
      case Action::random:
        return fmt::format(
            "({})(random_bits({}, {}{}", type_name(dtype), word(instruction.immediate, DType::i64),
            print_address(instruction.address, true),
            dtype == DType::f32 ? ") >> 40) * (1.0f / 16777216)" : ") >> 11) * (1.0 / 9007199254740992L)");
      case Action::load: return fmt::format("{}[{}]", buffer(instruction), print_address(instruction.address));
      case Action::check_index:
        return fmt::format("check_index({}, {}, {}, {})", name(instruction.operands[0]),
                           builder_.number(instruction.immediate, DType::i64),
                           builder_.number(reinterpret_cast<std::intptr_t>(instruction.check), DType::i64), report_);
      case Action::map:
      case Action::store:
      case Action::accumulate:
      case Action::reduce: break;
    }
    std::vector<std::string> operands(arity(instruction.opcode));
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = name(instruction.operands[i]);
    return expression(instruction.opcode, program_.code[instruction.operands[0]].dtype, dtype, operands);
  }

  /// Whether another thread may add to the same element.
  bool can_collide(const Instruction& instruction) const {
    const Address& address = instruction.address;
    for (std::size_t axis = 0; axis < program_.extents.size(); ++axis) {
      if (program_.extents[axis] > 1 && address.strides[axis] == 0) return true;
    }
    return !address.registers.empty() || std::ranges::count_if(program_.code, [&](const Instruction& other) {
                                           return is_effect(other.action) && other.buffer == instruction.buffer;
                                         }) > 1;
  }

  void print_write(const Instruction& instruction) {
    const DType dtype = instruction.dtype;
    const std::string place = fmt::format("{}[{}]", buffer(instruction), print_address(instruction.address));
    const std::string value = name(instruction.operands[0]);
    if (instruction.action == Action::store) {
      inside_ += fmt::format("  {} = {};\n", place, value);
    } else if (dtype == DType::boolean) {
      inside_ += fmt::format("  if ({}) {} = 1;\n", value, place);
    } else if (can_collide(instruction)) {
      inside_ += fmt::format("  ATOMIC_ADD({}, &{}, {});\n", type_name(dtype), place, value);
    } else {
      const std::string operands[] = {place, value};
      inside_ += fmt::format("  {} = {};\n", place, expression(detail::Opcode::add, dtype, dtype, operands));
    }
  }

  void print_reduce(const Instruction& instruction, const std::string& total) {
    const DType dtype = instruction.dtype;
    const std::string operands[] = {total, name(instruction.operands[0])};
    before_ += fmt::format("  {} {} = {};\n", type_name(dtype), total, identity_of(instruction.reduction, dtype));
    inside_ += fmt::format("  {} = {};\n", total,
                           expression(info_of(instruction.reduction).folds_with, dtype, dtype, operands));
    if (schedule_.has_partials) {
      after_ += fmt::format("  {}[THREAD_ID] = {};\n", partials_[reductions_++], total);
    } else {
      after_ += fmt::format("  {}[{}] = {};\n", buffer(instruction), print_address(instruction.address), total);
    }
  }

  void print_instruction(int i) {
    const Instruction& instruction = program_.code[i];
    if (instruction.action == Action::reduce) return print_reduce(instruction, name(i));
    if (is_effect(instruction.action)) return print_write(instruction);
    ((instruction.varies & schedule_.looped) != 0 ? inside_ : before_) +=
        fmt::format("  const {} {} = {};\n", type_name(instruction.dtype), name(i), print_value(instruction));
  }

  const Stage& stage_;
  const Program& program_;
  const Schedule& schedule_;
  KernelBuilder builder_;
  std::map<std::pair<std::int64_t, DType>, std::string> words_;
  std::map<std::pair<bool, int>, std::string> buffers_;
  std::map<std::pair<std::vector<std::int64_t>, bool>, std::string> strided_;
  std::vector<std::string> partials_;
  std::size_t reductions_ = 0;
  std::string report_, before_, inside_, after_;
};

/// Appends a reduction of all of `from`, which is dense over the stage's extents. `reduce` says where it goes.
void add_fold(Stage& stage, Slot from, Instruction reduce) {
  Program& program = stage.program;
  Instruction load{.action = Action::load, .dtype = reduce.dtype, .buffer = static_cast<int>(stage.inputs.size())};
  load.varies = (plan::AxisSet{1} << program.extents.size()) - 1;
  load.address.strides.resize(program.extents.size());
  std::int64_t size = 1;
  for (std::size_t axis = program.extents.size(); axis-- > 0;) {
    load.address.strides[axis] = std::exchange(size, size * program.extents[axis]);
  }
  stage.inputs.push_back(from);
  program.input_sizes.push_back(size);
  reduce.operands[0] = static_cast<int>(program.code.size());
  program.code.push_back(std::move(load));
  program.code.push_back(std::move(reduce));
}

/// The program that folds the partial results of `first`'s threads over their lanes.
Stage folding_stage(Recipe& recipe, const Stage& first, const Schedule& schedule) {
  Stage next{{}, {}, first.outputs};
  next.program.output_sizes = first.program.output_sizes;
  for (const int axis : schedule.thread_axes) {
    if (axis == Schedule::lane) next.program.reduced = plan::AxisSet{1} << next.program.extents.size();
    next.program.extents.push_back(axis == Schedule::lane ? schedule.lanes : first.program.extents[axis]);
  }
  for (const Instruction& instruction : first.program.code) {
    if (instruction.action != Action::reduce) continue;
    Instruction reduce = instruction;
    reduce.address.strides.clear();
    for (const int axis : schedule.thread_axes) {
      reduce.address.strides.push_back(axis == Schedule::lane ? 0 : instruction.address.strides[axis]);
    }
    add_fold(next, recipe.add_scratch(schedule.threads, reduce.dtype), reduce);
  }
  return next;
}

void add_stages(Recipe& recipe, Stage stage) {
  while (true) {
    const Schedule plan = schedule(stage.program);
    Stage next = plan.has_partials ? folding_stage(recipe, stage, plan) : Stage{};
    recipe.calls.push_back(Printer(stage, plan, next.inputs).print());
    if (!plan.has_partials) return;
    stage = std::move(next);
  }
}

}  // namespace

Recipe program_recipe(const Program& program) {
  Stage stage{program, {}, {}};
  for (int i = 0; i < std::ssize(program.input_sizes); ++i) stage.inputs.push_back({Slot::input, i});
  for (int i = 0; i < std::ssize(program.output_sizes); ++i) stage.outputs.push_back({Slot::output, i});
  Recipe recipe;
  add_stages(recipe, std::move(stage));
  return recipe;
}

void add_cast(Recipe& recipe, Slot from, DType from_dtype, Slot to, DType to_dtype, std::int64_t count) {
  const Address each = {.strides = {1}, .arguments = {}, .registers = {}};
  const std::vector<Instruction> code = {
      {.action = Action::load, .dtype = from_dtype, .buffer = 0, .address = each, .varies = 1},
      {.action = Action::map, .dtype = to_dtype, .operands = {0, -1, -1}, .varies = 1},
      {.action = Action::store, .dtype = to_dtype, .operands = {1, -1, -1}, .buffer = 0, .address = each, .varies = 1}};
  add_stages(recipe, {{{count}, 0, code, {count}, {count}}, {from}, {to}});
}

void add_sum(Recipe& recipe, Slot from, Slot to, DType dtype, std::int64_t outer, std::int64_t count,
             std::int64_t inner) {
  Stage stage{{}, {}, {to}};
  stage.program.extents = {outer, count, inner};
  stage.program.reduced = 0b010;
  stage.program.output_sizes = {outer * inner};
  Instruction sum{.action = Action::reduce, .dtype = dtype, .buffer = 0};
  sum.address.strides = {inner, 0, 1};
  add_fold(stage, from, sum);
  add_stages(recipe, std::move(stage));
}

}  // namespace weft::gpu
