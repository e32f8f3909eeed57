#include "backends/cpu/interpreter/task.hpp"

#include "backends/cpu/interpreter/piles.hpp"
#include "backends/cpu/tasks/task_memory.hpp"

namespace weft::cpu {

using detail::Buffer;
using detail::divide_up;
using Kind = LoopCall::Kind;

namespace {

class Task {
 public:
  Task(const Routine& routine, const plan::Bindings& bindings, const Share& share)
      : routine_(routine),
        tiling_(routine.tiling),
        bindings_(bindings),
        share_(share),
        scratch_(routine.scratch_bytes + routine.registers * static_cast<std::int64_t>(sizeof(void*))),
        values_(reinterpret_cast<const void**>(scratch_.data() + routine.scratch_bytes)) {
    const int lanes = lanes_of(tiling_.tile);
    widths_ = {block_lanes, lanes, lanes, routine.kept_lanes};
    overwrites_input_ = std::ranges::any_of(bindings.inputs, [&](Buffer* input) { return is_overwritten(input); });
  }

  void run() {
    const int depth = static_cast<int>(tiling_.loops.size());
    std::array<std::int64_t, plan::max_loop_axes> first = {};
    std::array<std::int64_t, plan::max_loop_axes> end = {};
    for (int loop = 0; loop < depth; ++loop) {
      const std::int64_t turns = tiling_.loops[loop].turns;
      Interval own =
          loop == tiling_.cut_loop ? piece_of(turns, tiling_.parts, share_.task % tiling_.parts) : Interval{0, turns};
      if (loop == tiling_.shared_loops && tiling_.slices > 0) {
        const Interval slice = piece_of(length(own), tiling_.slices, share_.slice);
        own = {own.first + slice.first, own.first + slice.last};
      }
      turn_[loop] = first[loop] = own.first;
      end[loop] = own.last;
    }
    const Interval shared_turns = piece_of(tiling_.shared_turns, tiling_.ranges, share_.task / tiling_.parts);
    std::int64_t shared = shared_turns.first, shared_left = length(shared_turns);
    for (int loop = tiling_.shared_loops - 1; loop >= 0; shared /= end[loop--]) turn_[loop] = shared % end[loop];

    for (int nesting = 0;;) {
      if (tiling_.partial_loop >= 0) measure_tile();
      writes_next_tile_ = shared_left > 1 && !overwrites_input_;
      run_calls(routine_.nesting_starts[nesting], routine_.nesting_starts.back());
      nesting = depth;
      while (nesting > 0 && turn_[nesting - 1] + 1 == end[nesting - 1]) --nesting;
      if (nesting <= tiling_.unreduced_loops)
        run_calls(routine_.nesting_starts.back(), static_cast<int>(routine_.calls.size()));
      if (nesting <= tiling_.shared_loops && --shared_left == 0) return;
      ++turn_[nesting - 1];
      std::copy(first.begin() + nesting, first.begin() + depth, turn_.begin() + nesting);
    }
  }

 private:
  int& lanes(Width width) { return widths_[static_cast<std::size_t>(width)]; }

  void measure_tile() {
    const int full = tiling_.tile[0].extent;
    const std::int64_t left = routine_.outer_extent - turn_[tiling_.partial_loop] * full;
    const auto shortened = [&](int count) { return left >= full ? count : static_cast<int>(count / full * left); };
    lanes(Width::current) = shortened(lanes(Width::whole));
    if (routine_.keeps_outer_axis) lanes(Width::kept) = shortened(routine_.kept_lanes);
  }

  template <class T>
  T lane_of(int value, int lane = 0) const {
    return static_cast<const T*>(values_[value])[lane];
  }

  std::int64_t offset_of(const TileOffset& tile_offset) const {
    std::int64_t offset = tile_offset.constant;
    for (const auto& [loop, scale] : tile_offset.loops) offset += turn_[loop] * scale;
    for (const auto& [argument, scale] : tile_offset.arguments) offset += bindings_.arguments[argument] * scale;
    for (const auto& [value, scale] : tile_offset.narrow_registers) offset += lane_of<std::int32_t>(value) * scale;
    for (const auto& [value, scale] : tile_offset.wide_registers) offset += lane_of<std::int64_t>(value) * scale;
    return offset;
  }

  void fill(void* out, DType dtype, plan::Word word) const {
    detail::visit_dtype(dtype, [&]<class T>(T) {
      using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
      const auto value = static_cast<T>(std::bit_cast<Wide>(word));
      if (routine_.has_byte_lanes) {
        std::fill_n(static_cast<T*>(out), block_lanes, value);
      } else {
        std::fill_n(static_cast<LaneOf<T>*>(out), block_lanes, value);
      }
    });
  }

  std::byte* destination_of(int buffer, const TileOffset& tile_offset, DType dtype) const {
    return share_.outputs.of(share_.task, buffer) + offset_of(tile_offset) * detail::size_of(dtype);
  }

  bool is_overwritten(Buffer* input) const { return std::ranges::count(bindings_.outputs, input) > 0; }

  const void* load(const LoopCall& call, void* out, int count) const {
    const std::int64_t offset = offset_of(call.tile_offset);
    Buffer* input = bindings_.inputs[call.buffer];
    const std::byte* from = input->as<std::byte>() + offset * detail::size_of(call.dtype);
    const bool is_in_bounds = offset + divide_up(count, block_lanes) * block_lanes <= call.in_place_size;
    if (is_in_bounds && (!overwrites_input_ || call.is_read_before_writes || !is_overwritten(input))) return from;
    call.transfer(out, from, values_[call.operands[1]], call.run, count);
    return out;
  }

  void check(const LoopCall& call, void* out, int count) const {
    const int indices = call.operands[0];
    const int lane = call.check(out, values_[indices], call.immediate, count);
    if (lane < 0) return;
    const std::int64_t index =
        call.dtype == DType::i64 ? lane_of<std::int64_t>(indices, lane) : lane_of<std::int32_t>(indices, lane);
    detail::throw_bad_index(*call.blame, index, call.immediate);
  }

  void run_calls(int first, int end) {
    for (const LoopCall& call : std::span(routine_.calls).subspan(first, end - first)) {
      const int count = lanes(call.width);
      void* out = scratch_.data() + call.storage;
      if (call.destination >= 0) {
        const auto& [buffer, tile_offset, is_sequential] = routine_.destinations[call.destination];
        if (count % block_lanes == 0 || (is_sequential && writes_next_tile_))
          out = destination_of(buffer, tile_offset, call.dtype);
      }
      const auto operand = [&](int i) { return values_[call.operands[i]]; };
      const auto totals = [&] { return const_cast<void*>(operand(0)); };
      values_[call.result] = out;
      switch (call.kind) {
        case Kind::map: call.map(out, operand(0), operand(1), operand(2), count, call.uniform_operands); break;
        case Kind::load: values_[call.result] = load(call, out, count); break;
        case Kind::store:
          if (std::byte* to = destination_of(call.buffer, call.tile_offset, call.dtype);
              !call.is_dense_store || to != operand(0))
            call.transfer(to, operand(0), operand(1), call.run, count);
          break;
        case Kind::compiled: run_compiled(call.compiled, values_, count, 1); break;
        case Kind::lanes: break;
        case Kind::address:
          values_[call.result] = bindings_.inputs[call.buffer]->as<std::byte>() +
                                 offset_of(call.tile_offset) * detail::size_of(call.dtype);
          break;
        case Kind::queue:
          share_.queues[call.buffer]->push(offset_of(call.tile_offset), static_cast<const std::int32_t*>(operand(1)),
                                           operand(0), count);
          break;
        case Kind::sum_piles:
          values_[call.result] = sum_piles(static_cast<float*>(out), static_cast<const float*>(operand(0)),
                                           static_cast<const std::int32_t*>(operand(1)), count);
          break;
        case Kind::table: values_[call.result] = routine_.tables[call.immediate].data(); break;
        case Kind::constant: fill(out, call.dtype, call.immediate); break;
        case Kind::argument: fill(out, call.dtype, bindings_.arguments[call.immediate]); break;
        case Kind::position:
          call.position(out, operand(1), offset_of(call.tile_offset),
                        call.immediate >= 0 ? bindings_.arguments[call.immediate] : 0, count);
          break;
        case Kind::check: check(call, out, count); break;
        case Kind::start: call.reduce.start(out, static_cast<int>(divide_up(count, block_lanes)) * block_lanes); break;
        case Kind::add: call.reduce.add(totals(), operand(1), count); break;
        case Kind::fold_rows: call.reduce.fold_rows(out, operand(0), call.run, count); break;
        case Kind::fold: call.reduce.fold(totals(), call.fold_shape[0], call.fold_shape[1], call.fold_shape[2]); break;
      }
    }
  }

  const Routine& routine_;
  const Tiling& tiling_;
  const plan::Bindings& bindings_;
  const Share& share_;
  TaskMemory scratch_;
  const void** values_;
  bool overwrites_input_ = false;
  /// If so, padding that spills past this tile's results does no harm.
  bool writes_next_tile_ = false;
  std::array<int, 4> widths_ = {};
  std::array<std::int64_t, plan::max_loop_axes> turn_ = {};
};

}  // namespace

Outputs::Outputs(const Routine& routine, std::span<Buffer* const> buffers)
    : routine_(routine), buffers_(buffers), copies_(routine.private_outputs.empty() ? 0 : buffers.size()) {
  for (const SharedOutput& output : routine.private_outputs) {
    copies_[output.buffer].emplace(buffers[output.buffer]->host(), output.dtype, output.size, routine.tiling.parts);
    if (output.scatters > 0) copies_[output.buffer]->clear_copies();
  }
}

void Outputs::fold_copies() const {
  for (const SharedOutput& output : routine_.private_outputs) copies_[output.buffer]->fold(output.reduction);
}

void run_task(const Routine& routine, const plan::Bindings& bindings, const Share& share) {
  Task(routine, bindings, share).run();
}

}  // namespace weft::cpu
