#include "backends/cpu/interpret/program.hpp"

#include <algorithm>

#include "backends/cpu/loops/rewrites.hpp"

namespace weft::cpu {

PreparedProgram::PreparedProgram(const plan::Program& program, Extents cut)
    : target_(jit::target_for(program)),
      is_cut_(cut.has_value()),
      program_(target_ ? plan::narrow_indices(program) : program),
      tiling_(choose_tiling(program_, target_.has_value(), cut)) {
  if (target_) in_addresses_ = plan::arguments_in_addresses(program_);
  if (in_addresses_.empty()) variant_in(0, {});
}

const PreparedProgram::Variant& PreparedProgram::variant_in(
    std::size_t slot, const std::vector<std::optional<plan::Word>>& values) const {
  return variants_[slot].get([&] {
    if (values.empty()) return Variant{values, std::make_unique<const Runner>(program_, tiling_, target_, is_cut_)};
    const plan::Program special = plan::narrow_indices(plan::specialise(program_, in_addresses_, values));
    return Variant{values, std::make_unique<const Runner>(special, tiling_, target_, is_cut_)};
  });
}

const Runner& PreparedProgram::runner_for(std::span<const plan::Word> arguments) const {
  std::vector<std::optional<plan::Word>> values(in_addresses_.size());
  std::ranges::transform(in_addresses_, values.begin(), [&](int i) { return arguments[program_.code[i].immediate]; });
  for (std::size_t slot = 0; slot + 1 < variants_.size(); ++slot) {
    const Variant& variant = variant_in(slot, values);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] != variant.values[i]) values[i].reset();
    }
    if (values == variant.values) return *variant.runner;
  }
  return *variant_in(variants_.size() - 1, {}).runner;
}

std::int64_t PreparedProgram::held_bytes() const {
  const std::int64_t own = plan::bytes_held_by(program_.code);
  if (in_addresses_.empty()) return own + variant_in(0, {}).runner->held_bytes();
  // An estimate, since no variant is made yet: each has a few pages, and about three times the program's size.
  return own + std::ssize(variants_) * (3 * own + (16 << 10));
}

plan::Launch prepare_program(const plan::Program& program) {
  const auto prepared = std::make_shared<const PreparedProgram>(program);
  return {[prepared](const plan::Bindings& bindings) { prepared->runner_for(bindings.arguments).run(bindings); },
          prepared->held_bytes()};
}

}  // namespace weft::cpu
