// A kernel program prepared for the cpu: a list of calls to loops, on registers that stay in the cache. The loops are
// precompiled, until jit::compile replaces runs of them by code of its own.
#pragma once

#include <memory>

#include "backends/cpu/compiled_loop.hpp"
#include "backends/cpu/interpreter/tiling.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// How many lanes a call works on.
enum class Width : std::uint8_t {
  block,    ///< A uniform value.
  whole,    ///< A full tile, for what is computed outside the loop that may cut one short.
  current,  ///< This tile.
  kept,     ///< This tile without its reduced axes.
};

/// The offset of a tile's first lane. Registers here are uniform.
struct TileOffset {
  std::int64_t constant = 0;
  std::vector<plan::Term> loops = {}, arguments = {}, narrow_registers = {}, wide_registers = {};
  auto operator<=>(const TileOffset&) const = default;
};

struct LoopCall {
  enum class Kind : std::uint8_t {
    table,
    constant,
    argument,
    map,
    load,
    store,
    queue,
    sum_piles,
    position,
    check,
    start,
    add,
    fold,
    fold_rows,
    compiled,
    // These do nothing but give a compiled loop a pointer.
    lanes,    ///< To storage that it fills.
    address,  ///< Into an input, for its gathers.
  };
  Kind kind;
  Width width = Width::current;
  DType dtype = DType::f32;
  int nesting = 0;  ///< How many of the loops over tiles it stands in.
  unsigned uniform_operands = 0;
  /// Registers are numbered by the calls that made them. Unused operands repeat the first, or are -1.
  int result = -1;
  std::array<int, 3> operands = {-1, -1, -1};
  int storage = 0;  ///< The result's offset in a task's scratch space.

  MapLoop map = nullptr;
  TransferLoop transfer = nullptr;
  PositionLoop position = nullptr;
  CheckLoop check = nullptr;
  ReduceLoops reduce = {};
  CompiledLoop compiled = nullptr;

  // What those loops do, for the compiler.
  plan::Opcode opcode = plan::Opcode::cast;
  Pattern pattern = Pattern::runs;
  bool is_sum = false, is_dense_store = false;
  /// Of a dense store: whether the next tile's lanes follow this one's, and are at least a block.
  bool is_sequential = false;
  std::int64_t buffer_size = 0;

  int buffer = -1;
  int run = 0;
  /// One of the routine's destinations, where it makes its lanes if its padding does no harm there. Or -1.
  int destination = -1;
  /// For a load that can point into its buffer instead of copying: the buffer's size. Else 0.
  std::int64_t in_place_size = 0;
  /// If so, it can point even into an input that an output has taken over.
  bool is_read_before_writes = false;
  plan::Word immediate = 0;
  const plan::IndexCheck* blame = detail::trusted;
  std::array<int, 3> fold_shape = {};
  TileOffset tile_offset = {};
  std::vector<int> places = {};  ///< The registers that a compiled loop reads or writes.
};

/// An output that several parts of the cut loop, or several slices, write to in the same places.
struct SharedOutput {
  int buffer;
  DType dtype;
  std::int64_t size;
  plan::Reduction reduction;
  int scatters;  ///< The instructions that add to it; 0 for a reduction.
};

/// Where a dense store puts a tile's lanes.
struct Destination {
  int buffer;
  TileOffset tile_offset;
  bool is_sequential;
};

struct Routine {
  Tiling tiling;
  std::int64_t outer_extent = 1;  ///< Of the axis that the tile's outermost axis is part of.
  int kept_lanes = 1;
  bool keeps_outer_axis = true, has_byte_lanes = false;
  /// By nesting, and last those that write out the reductions.
  std::vector<LoopCall> calls;
  std::vector<int> nesting_starts;                ///< For each nesting, then for the reductions' calls.
  std::vector<std::vector<std::int64_t>> tables;  ///< Of offsets; some hold i32 pairs.
  std::vector<Destination> destinations;
  int registers = 0, scratch_bytes = 0;
  std::shared_ptr<const std::uint8_t> code;  ///< Of the compiled loops.
  std::int64_t code_bytes = 0;
  std::vector<SharedOutput> private_outputs, queued_outputs;  ///< Shared by parts, and by slices.
};

/// Its calls are in the program's order, and their registers have no storage yet.
Routine translate(const plan::Program& program, Tiling tiling);
std::vector<int> registers_read(const LoopCall& call);
/// If `value` goes to a dense store, and nothing else writes to that buffer, adds its destination and returns that's
/// number. Else -1.
int add_destination(Routine& routine, const LoopCall& value);
/// The memory that it holds.
std::int64_t bytes_of(const Routine& routine);
/// Orders the calls by nesting and gives each register its storage.
void allocate_registers(Routine& routine);

}  // namespace weft::cpu
