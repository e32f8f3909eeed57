#include <map>

#include "backends/cpu/interpreter/routine.hpp"

namespace weft::cpu {
namespace {

int storage_bytes(const LoopCall& call, const Routine& routine) {
  constexpr std::int64_t line_bytes = 64;
  using enum LoopCall::Kind;
  for (const LoopCall::Kind kind : {table, store, queue, add, fold, compiled, address}) {
    if (call.kind == kind) return 0;
  }
  const std::int64_t count = call.width == Width::block ? block_lanes : lanes_of(routine.tiling.tile);
  const std::int64_t least_bytes = routine.has_byte_lanes && call.width != Width::kept ? 1 : 4;
  const std::int64_t lane_bytes = std::max<std::int64_t>(detail::size_of(call.dtype), least_bytes);
  const std::int64_t block_bytes = std::max(block_lanes * lane_bytes, line_bytes);
  // An odd number, so that the same lanes of many registers do not all fall in one set of the cache.
  return static_cast<int>((detail::divide_up(count * lane_bytes, block_bytes) | 1) * block_bytes);
}

void mark_loads_read_before_writes(std::vector<LoopCall>& calls, const std::vector<const LoopCall*>& maker,
                                   const std::vector<const LoopCall*>& last_reader) {
  using Kind = LoopCall::Kind;
  const auto has_destination = [&](int value) { return maker[value]->destination >= 0; };
  const auto first_write = std::ranges::find_if(calls, [&](const LoopCall& call) {
    return call.kind == Kind::store || call.kind == Kind::sum_piles ||
           (call.kind != Kind::lanes && call.destination >= 0) || std::ranges::any_of(call.places, has_destination);
  });
  // A compiled loop with a single result has read a vector's operands by the time that it writes that vector.
  const bool reads_first = calls.end() - first_write == 2 && first_write->kind == Kind::compiled;
  const LoopCall* const end = std::to_address(first_write) + (reads_first ? 1 : 0);
  for (LoopCall& call : calls) {
    const LoopCall* const reader = last_reader[call.result];
    call.is_read_before_writes = reader != nullptr && reader < end && reader->nesting == call.nesting;
  }
}

}  // namespace

std::vector<int> registers_read(const LoopCall& call) {
  std::vector<int> read(call.operands.begin(), call.operands.end());
  std::erase(read, -1);
  read.insert(read.end(), call.places.begin(), call.places.end());
  for (const plan::Term& term : call.tile_offset.narrow_registers) read.push_back(term.source);
  for (const plan::Term& term : call.tile_offset.wide_registers) read.push_back(term.source);
  return read;
}

int add_destination(Routine& routine, const LoopCall& value) {
  const std::vector<LoopCall>& calls = routine.calls;
  using Kind = LoopCall::Kind;
  const auto store = std::ranges::find_if(calls, [&](const LoopCall& call) {
    return call.is_dense_store && call.operands[0] == value.result && call.nesting == value.nesting;
  });
  if (store == calls.end() || registers_read(*store).size() > 2) return -1;
  const auto writes_there = [&](const LoopCall& call) {
    return (call.kind == Kind::store || call.kind == Kind::queue) && call.buffer == store->buffer;
  };
  if (std::ranges::count_if(calls, writes_there) > 1) return -1;
  routine.destinations.push_back({store->buffer, store->tile_offset, store->is_sequential});
  return static_cast<int>(routine.destinations.size()) - 1;
}

void allocate_registers(Routine& routine) {
  std::vector<LoopCall>& calls = routine.calls;
  std::ranges::stable_sort(calls, {}, &LoopCall::nesting);
  for (int nesting = 0; nesting <= static_cast<int>(routine.tiling.loops.size()) + 1; ++nesting) {
    routine.nesting_starts.push_back(
        static_cast<int>(std::ranges::lower_bound(calls, nesting, {}, &LoopCall::nesting) - calls.begin()));
  }

  std::vector<const LoopCall*> maker(routine.registers);
  std::vector<const LoopCall*> last_reader(routine.registers);
  for (const LoopCall& call : calls) {
    maker[call.result] = &call;
    for (const int value : registers_read(call)) last_reader[value] = &call;
  }
  mark_loads_read_before_writes(calls, maker, last_reader);
  std::map<int, std::vector<int>> free_storage;
  for (LoopCall& call : calls) {
    const int bytes = storage_bytes(call, routine);
    if (std::vector<int>& spare = free_storage[bytes]; spare.empty()) {
      call.storage = routine.scratch_bytes;
      routine.scratch_bytes += bytes;
    } else {
      call.storage = spare.back();
      spare.pop_back();
    }
    for (const int value : registers_read(call)) {
      // What an inner loop reads has to outlast all its turns.
      if (last_reader[value] != &call || maker[value]->nesting != call.nesting) continue;
      last_reader[value] = nullptr;
      free_storage[storage_bytes(*maker[value], routine)].push_back(maker[value]->storage);
    }
  }
}

}  // namespace weft::cpu
