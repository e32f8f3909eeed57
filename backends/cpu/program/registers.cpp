#include <map>

#include "backends/cpu/program/routine.hpp"

namespace weft::cpu {
namespace {

int storage_bytes(const Step& step, int tile_lanes) {
  using enum Step::Kind;
  if (step.kind == table || step.kind == store || step.kind == add || step.kind == fold) return 0;
  const std::int64_t blocks = step.width == Width::block ? 1 : detail::divide_up(tile_lanes, block_lanes);
  return static_cast<int>(blocks * block_lanes * std::max<std::int64_t>(detail::size_of(step.dtype), 4));
}

std::vector<int> registers_read(const Step& step) {
  std::vector<int> read(step.operands.begin(), step.operands.end());
  std::erase(read, -1);
  for (const plan::Term& term : step.origin.narrow_registers) read.push_back(term.source);
  for (const plan::Term& term : step.origin.wide_registers) read.push_back(term.source);
  return read;
}

}  // namespace

void allocate_registers(Routine& routine) {
  std::vector<Step>& steps = routine.steps;
  std::ranges::stable_sort(steps, {}, &Step::level);
  for (int level = 0; level <= static_cast<int>(routine.tiling.loops.size()) + 1; ++level) {
    routine.level_starts.push_back(
        static_cast<int>(std::ranges::lower_bound(steps, level, {}, &Step::level) - steps.begin()));
  }

  std::vector<const Step*> maker(steps.size());
  std::vector<const Step*> last_reader(steps.size());
  for (const Step& step : steps) {
    maker[step.result] = &step;
    for (const int value : registers_read(step)) last_reader[value] = &step;
  }
  const int lanes = lanes_of(routine.tiling.tile);
  std::map<int, std::vector<int>> free_storage;
  for (Step& step : steps) {
    const int bytes = storage_bytes(step, lanes);
    if (std::vector<int>& spare = free_storage[bytes]; spare.empty()) {
      step.storage = routine.scratch_bytes;
      routine.scratch_bytes += bytes;
    } else {
      step.storage = spare.back();
      spare.pop_back();
    }
    for (const int value : registers_read(step)) {
      // What an inner loop reads has to outlast all its turns.
      if (last_reader[value] != &step || maker[value]->level != step.level) continue;
      last_reader[value] = nullptr;
      free_storage[storage_bytes(*maker[value], lanes)].push_back(maker[value]->storage);
    }
  }
}

}  // namespace weft::cpu
