#include "backends/cpu/program.hpp"

#include <algorithm>

#include "backends/cpu/interpreter/interpreter.hpp"
#include "backends/cpu/jit/jit.hpp"
#include "backends/cpu/made_once.hpp"
#include "backends/cpu/nests/nest.hpp"
#include "backends/plan/rewrites/rewrites.hpp"

namespace weft::cpu {
namespace {

// A user's numbers are arguments, so that a new learning rate needs no new plan. But the numbers on the way to an
// address are mostly sizes, which never change, and the compiler needs them to prove and fold. So the first launch
// makes a variant of the program in which they are constants. If some do change, the next variant keeps the rest.
// All have one tiling, and so the same bits.
class Variants {
 public:
  static constexpr int most = 3;

  Variants(plan::Program program, std::vector<int> instructions, Tiling tiling, Isa target)
      : program_(std::move(program)),
        instructions_(std::move(instructions)),
        tiling_(std::move(tiling)),
        target_(target) {}

  const plan::Launch& launch_for(std::span<const plan::Word> arguments) {
    std::vector<std::optional<plan::Word>> values(instructions_.size());
    std::ranges::transform(instructions_, values.begin(), [&](int i) { return arguments[program_.code[i].immediate]; });
    for (MadeOnce<Variant>& slot : slots_) {
      const Variant& variant = slot.get([&] {
        const plan::Program special = plan::narrow_indices(plan::specialise(program_, instructions_, values));
        return Variant{values, prepare_routine(special, tiling_, target_)};
      });
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i] != variant.values[i]) values[i].reset();
      }
      if (values == variant.values) return variant.launch;
    }
    return generic_.get([&] { return prepare_routine(program_, tiling_, target_); });
  }

 private:
  struct Variant {
    std::vector<std::optional<plan::Word>> values;
    plan::Launch launch;
  };

  const plan::Program program_;
  const std::vector<int> instructions_;
  const Tiling tiling_;
  const Isa target_;
  std::array<MadeOnce<Variant>, most> slots_;
  MadeOnce<plan::Launch> generic_;
};

plan::Launch prepare_compiled(plan::Program narrow, Tiling tiling, Isa target) {
  std::vector<int> instructions = plan::arguments_in_addresses(narrow);
  if (instructions.empty()) return prepare_routine(narrow, tiling, target);
  // An estimate, since none is made yet. Code takes about as much room as the calls that it replaces.
  const std::int64_t bytes =
      (Variants::most + 1) * bytes_of(translate(narrow, tiling)) + plan::bytes_held_by(narrow.code);
  const auto variants =
      std::make_shared<Variants>(std::move(narrow), std::move(instructions), std::move(tiling), target);
  return {[variants](const plan::Bindings& bindings) { variants->launch_for(bindings.arguments).run(bindings); },
          bytes};
}

}  // namespace

plan::Launch prepare_program(const plan::Program& program) {
  const std::optional<Isa> target = jit::target_for(program);
  if (!target) return prepare_routine(program, choose_tiling(program, false), {});
  plan::Program narrow = plan::narrow_indices(program);
  if (const std::optional<Nest> nest = nest_of(narrow, Role::kernel)) {
    if (std::optional<plan::Launch> launch = prepare_nest(narrow, *nest, *target)) return *std::move(launch);
  }
  Tiling tiling = choose_tiling(narrow, true);
  return prepare_compiled(std::move(narrow), std::move(tiling), *target);
}

plan::Launch prepare_one_task(const plan::Program& program, std::optional<Isa> target) {
  if (const std::optional<Nest> nest = target ? nest_of(program, Role::stage) : std::nullopt) {
    if (std::optional<plan::Launch> launch = prepare_nest(program, *nest, *target)) return *std::move(launch);
  }
  Tiling tiling = choose_tiling(program, target.has_value());
  tiling.ranges = tiling.parts = 1;
  tiling.cut_loop = -1;
  return target ? prepare_compiled(program, std::move(tiling), *target) : prepare_routine(program, tiling, {});
}

}  // namespace weft::cpu
