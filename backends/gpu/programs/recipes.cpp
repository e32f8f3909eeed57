#include "backends/gpu/programs/recipes.hpp"

#include <algorithm>
#include <utility>

#include "backends/gpu/programs/printer.hpp"
#include "backends/gpu/programs/sections.hpp"

namespace weft::gpu {
namespace {

using plan::Action;
using plan::Instruction;
using plan::Program;

/// Appends a reduction of the elements of input `buffer` from `first` on, which are dense over the program's extents.
/// `reduce` says where it goes.
void add_fold(Program& program, int buffer, std::int64_t first, Instruction reduce) {
  Instruction load{.action = Action::load, .dtype = reduce.dtype, .buffer = buffer};
  load.varies = (plan::AxisSet{1} << program.extents.size()) - 1;
  load.address.constant = first;
  load.address.strides.resize(program.extents.size());
  std::int64_t size = 1;
  for (std::size_t axis = program.extents.size(); axis-- > 0;) {
    load.address.strides[axis] = std::exchange(size, size * program.extents[axis]);
  }
  reduce.operands[0] = static_cast<int>(program.code.size());
  program.code.push_back(std::move(load));
  program.code.push_back(std::move(reduce));
}

/// Gives `first` its partials, and returns the section that folds them over the parts.
Section folding_section(Recipe& recipe, Section& first) {
  const Distribution& shared = first.distribution;
  const auto with_parts = [&]<class ByAxis>(const ByAxis& by_axis, std::int64_t of_parts) {
    ByAxis kept;
    for (std::size_t axis = 0; axis < by_axis.size(); ++axis) {
      if ((shared.looped >> axis & 1) == 0) kept.push_back(by_axis[axis]);
    }
    kept.insert(shared.is_innermost ? kept.end() : kept.begin(), of_parts);
    return kept;
  };
  Stage next{{}, {}, first.stage.outputs, first.stage.arguments};
  Program& program = next.program;
  program.output_sizes = first.stage.program.output_sizes;
  program.extents = with_parts(first.stage.program.extents, shared.parts);
  program.reduced = plan::AxisSet{1} << (shared.is_innermost ? program.extents.size() - 1 : 0);

  // A buffer for each reduction would double the parameters.
  std::map<DType, std::vector<Instruction>> by_dtype;
  for (const Instruction& instruction : first.stage.program.code) {
    if (instruction.action == Action::reduce) by_dtype[instruction.dtype].push_back(instruction);
  }
  for (auto& [dtype, reductions] : by_dtype) {
    std::int64_t size = 0;
    for (Instruction& reduce : reductions) {
      reduce.address.strides = with_parts(reduce.address.strides, 0);
      add_fold(program, static_cast<int>(next.inputs.size()), size, reduce);
      size += shared.loops * shared.parts;
    }
    next.inputs.push_back(first.partials[dtype] = recipe.add_scratch(size, dtype));
    program.input_sizes.push_back(size);
  }
  const Distribution whole = distribute(program, false);
  return {std::move(next), whole};
}

/// One launch for all of them, and one more if some have parts.
void add_stages(Recipe& recipe, const std::vector<Stage>& stages) {
  std::vector<Section> first, second;
  for (const Stage& stage : stages) {
    Section& section = first.emplace_back(Section{stage, distribute(stage.program, true)});
    if (section.distribution.parts > 1) second.push_back(folding_section(recipe, section));
  }
  if (Stage& stage = first[0].stage; !stage.tallies.empty()) {
    stage.is_adding = false;
    recipe.calls.push_back(print_kernel(first));
    stage.is_adding = true;
  }
  recipe.calls.push_back(print_kernel(first));
  if (!second.empty()) recipe.calls.push_back(print_kernel(second));
}

/// How many terms may be added to an output in an order that varies. Where it is stored to as well, each element
/// belongs to one thread.
std::int64_t racing_terms(const Program& program, int output) {
  std::int64_t terms = 0;
  for (const Instruction& instruction : program.code) {
    if (!is_effect(instruction.action) || instruction.buffer != output) continue;
    if (instruction.action != Action::accumulate || !detail::is_floating(instruction.dtype)) return 0;
    if (can_collide(program, instruction)) terms += positions_of(program);
  }
  return terms;
}

}  // namespace

std::vector<Slot> slots_from(Slot first, std::size_t count) {
  std::vector<Slot> slots(count);
  for (Slot& slot : slots) slot = {first.kind, first.index++};
  return slots;
}

Recipe program_recipe(const Program& program, bool is_repeatable) {
  Stage stage{program, slots_from({Slot::input}, program.input_sizes.size()),
              slots_from({Slot::output}, program.output_sizes.size())};
  Recipe recipe;
  for (const Instruction& instruction : program.code) {
    const int output = instruction.buffer;
    if (!is_repeatable || instruction.action != Action::accumulate || stage.tallies.contains(output)) continue;
    if (const std::int64_t terms = racing_terms(program, output); terms > 0) {
      stage.tallies[output] =
          add_tallies(recipe, stage.outputs[output], instruction.dtype, program.output_sizes[output], terms);
    }
  }
  add_stages(recipe, {stage});
  for (const auto& entry : stage.tallies) add_settling(recipe, entry.second);
  return recipe;
}

Recipe pack_recipe(const plan::ProgramPack& pack) {
  std::vector<Stage> stages;
  for (const auto& [program, inputs, outputs, arguments] : pack.members) {
    Stage& stage = stages.emplace_back(Stage{.program = program, .arguments = arguments});
    for (const int input : inputs) stage.inputs.push_back({Slot::input, input});
    for (const int output : outputs) stage.outputs.push_back({Slot::output, output});
  }
  Recipe recipe;
  add_stages(recipe, stages);
  return recipe;
}

void add_cast(Recipe& recipe, Slot from, DType from_dtype, Slot to, DType to_dtype, std::int64_t count) {
  const plan::Address each = {.strides = {1}, .arguments = {}, .registers = {}};
  const plan::List<Instruction> code = {
      {.action = Action::load, .dtype = from_dtype, .buffer = 0, .address = each, .varies = 1},
      {.action = Action::map, .dtype = to_dtype, .operands = {0, -1, -1}, .varies = 1},
      {.action = Action::store, .dtype = to_dtype, .operands = {1, -1, -1}, .buffer = 0, .address = each, .varies = 1}};
  add_stages(recipe, {{{{count}, 0, code, {count}, {count}}, {from}, {to}}});
}

void add_sum(Recipe& recipe, Slot from, Slot to, DType dtype, std::int64_t outer, std::int64_t count,
             std::int64_t inner) {
  Program program = {{outer, count, inner}, 0b010, {}, {outer * count * inner}, {outer * inner}};
  Instruction sum{.action = Action::reduce, .dtype = dtype, .buffer = 0};
  sum.address.strides = {inner, 0, 1};
  add_fold(program, 0, 0, sum);
  add_stages(recipe, {{program, {from}, {to}}});
}

}  // namespace weft::gpu
