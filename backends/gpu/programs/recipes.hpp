// The launches that run kernel programs.
#pragma once

#include "backends/gpu/programs/stage.hpp"

namespace weft::gpu {

Recipe program_recipe(const plan::Program& program, bool is_repeatable);
Recipe pack_recipe(const plan::ProgramPack& pack);

/// Adds the calls that sum `from`, of shape [outer, count, inner], over its middle axis.
void add_sum(Recipe& recipe, Slot from, Slot to, DType dtype, std::int64_t outer, std::int64_t count,
             std::int64_t inner);

/// Appends a kernel that converts `count` elements.
void add_cast(Recipe& recipe, Slot from, DType from_dtype, Slot to, DType to_dtype, std::int64_t count);

/// A launch's inputs or outputs, from the `first` on.
std::vector<Slot> slots_from(Slot first, std::size_t count);

}  // namespace weft::gpu
