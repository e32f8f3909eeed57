// Running a nest's boxes, and writing out their totals.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/jit/jit.hpp"
#include "backends/cpu/jit/maps.hpp"
#include "backends/cpu/nests/nest.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"

namespace weft::cpu {
namespace {

using plan::Action;
using plan::Instruction;
using plan::Reduction;

struct CompiledNest {
  plan::Program program;
  Nest nest;
  int vector_bytes;
  jit::Layout layout;
  int scratch_bytes;
  jit::MachineCode code;
  std::vector<int> accesses = {}, arguments = {}, reductions = {};  ///< Instructions.
};

/// T is the type of the reals.
template <class T>
class NestTask {
 public:
  NestTask(const CompiledNest& compiled, const plan::Bindings& bindings)
      : compiled_(compiled),
        code_(compiled.program.code),
        nest_(compiled.nest),
        bindings_(bindings),
        totals_bytes_(
            detail::divide_up(nest_.keeps_columns ? nest_.columns * 8 : nest_.rows * compiled.vector_bytes, 128) * 128),
        before_table_(std::ssize(compiled.reductions) * totals_bytes_ + compiled.scratch_bytes),
        scratch_(before_table_ + 2 * std::ssize(code_) * std::int64_t{sizeof(void*)}),
        table_(reinterpret_cast<const void**>(scratch_.as<std::byte>() + before_table_)),
        starts_(table_ + code_.size()) {
    for (const int i : compiled.arguments) {
      const std::int64_t lane = jit::lane_of(bindings.arguments[code_[i].immediate], code_[i].dtype, sizeof(T));
      std::memcpy(scratch_.as<std::byte>() + before_table_ + compiled.layout[i].value(), &lane, sizeof(T));
    }
    for (const int i : compiled.accesses)
      starts_[i] = (code_[i].action == Action::load ? bindings.inputs : bindings.outputs)[code_[i].buffer]->host();
  }

  /// `results` has the buffer of each reduction.
  void run(Interval kept, Interval reduced, const std::function<T*(std::size_t)>& results) {
    for (std::int64_t turn = kept.first; turn < kept.last; ++turn) {
      move_to(nest_.kept, turn);
      for (std::size_t k = 0; k < compiled_.reductions.size(); ++k) start_totals(k);
      for (std::int64_t inner = reduced.first; inner < reduced.last; ++inner) {
        move_to(nest_.reduced, inner);
        for (const int i : compiled_.accesses)
          table_[i] = static_cast<const T*>(starts_[i]) + offset_of(code_[i].address);
        for (std::size_t k = 0; k < compiled_.reductions.size(); ++k) table_[compiled_.reductions[k]] = totals<void>(k);
        run_compiled(compiled_.code.loops[0], table_, columns(), rows());
      }
      for (std::size_t k = 0; k < compiled_.reductions.size(); ++k) write_totals(k, results(k));
    }
  }

 private:
  void move_to(const std::vector<Nest::Loop>& loops, std::int64_t turn) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); turn /= loop++->turns)
      position_[loop->axis] = turn % loop->turns * loop->step;
  }

  int extent_along(int axis, std::int64_t full) const {
    return static_cast<int>(axis < 0 ? 1 : std::min(full, compiled_.program.extents[axis] - position_[axis]));
  }
  int rows() const { return extent_along(nest_.row_axis, nest_.rows); }
  int columns() const { return extent_along(static_cast<int>(compiled_.program.extents.size()) - 1, nest_.columns); }

  std::int64_t offset_of(const plan::Address& address) const {
    std::int64_t offset = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis) offset += address.strides[axis] * position_[axis];
    for (const auto& [argument, scale] : address.arguments) offset += bindings_.arguments[argument] * scale;
    return offset;
  }

  template <class Total>
  Total* totals(std::size_t k) const {
    return static_cast<Total*>(
        static_cast<void*>(scratch_.as<std::byte>() + static_cast<std::int64_t>(k) * totals_bytes_));
  }

  void start_totals(std::size_t k) const {
    const Reduction reduction = code_[compiled_.reductions[k]].reduction;
    const T neutral = reduction == Reduction::min ? INFINITY : reduction == Reduction::max ? -INFINITY : 0;
    std::fill_n(totals<T>(k), totals_bytes_ / sizeof(T), neutral);
  }

  void write_totals(std::size_t k, T* buffer) const {
    const Instruction& reduce = code_[compiled_.reductions[k]];
    const int count = nest_.keeps_columns ? columns() : nest_.keeps_rows ? rows() : 1;
    const std::int64_t stride = count == 1            ? 0
                                : nest_.keeps_columns ? reduce.address.strides.back()
                                                      : reduce.address.strides[nest_.row_axis];
    T* const to = buffer + offset_of(reduce.address);
    const auto write = [&]<class Total>(const Total* from, const auto& fold, const auto& finish) {
      const int lanes = nest_.keeps_columns ? 1 : compiled_.vector_bytes / sizeof(Total);
      for (int i = 0; i < count; ++i, from += lanes)
        to[i * stride] = static_cast<T>(finish(std::accumulate(from + 1, from + lanes, *from, fold)));
    };
    if (reduce.reduction == Reduction::sum) return write(totals<double>(k), std::plus(), std::identity());
    if (reduce.reduction == Reduction::mean) {
      const auto terms = static_cast<double>(plan::positions_along(compiled_.program, compiled_.program.reduced));
      return write(totals<double>(k), std::plus(), [terms](double sum) { return sum / terms; });
    }
    const bool is_min = reduce.reduction == Reduction::min;
    write(
        totals<T>(k), [is_min](T a, T b) { return std::isnan(a) || (is_min ? a < b : a > b) ? a : b; },
        std::identity());
  }

  const CompiledNest& compiled_;
  const std::vector<Instruction>& code_;
  const Nest& nest_;
  const plan::Bindings& bindings_;
  std::int64_t totals_bytes_, before_table_;
  detail::Scratch scratch_;
  const void **table_, **starts_;
  std::array<std::int64_t, plan::max_loop_axes> position_ = {};
};

template <class T>
void run_nest(const CompiledNest& compiled, const plan::Bindings& bindings) {
  const Nest& nest = compiled.nest;
  const auto reduction = [&](std::size_t k) -> const Instruction& {
    return compiled.program.code[compiled.reductions[k]];
  };
  std::vector<PartialResults> copies;
  for (std::size_t k = 0; k < compiled.reductions.size() && nest.parts > 1; ++k) {
    const int buffer = reduction(k).buffer;
    copies.emplace_back(bindings.outputs[buffer]->host(), reduction(k).dtype, compiled.program.output_sizes[buffer],
                        nest.parts);
  }
  parallel_for(nest.ranges * nest.parts, [&](std::int64_t task) {
    const std::int64_t part = task % nest.parts;
    const auto results = [&](std::size_t k) {
      return copies.empty() ? bindings.outputs[reduction(k).buffer]->template as<T>() : copies[k].part<T>(part);
    };
    NestTask<T>(compiled, bindings)
        .run(piece_of(turns_of(nest.kept), nest.ranges, task / nest.parts),
             piece_of(turns_of(nest.reduced), nest.parts, part), std::cref(results));
  });
  for (std::size_t k = 0; k < copies.size(); ++k) copies[k].fold(reduction(k).reduction);
}

}  // namespace

std::optional<plan::Launch> prepare_nest(const plan::Program& program, const Nest& nest, Isa isa) {
  const int vector_bytes = jit::vector_bytes_of(isa);
  NestCode lowered = lower(program, nest, vector_bytes);
  std::optional<jit::MachineCode> code = jit::machine_code(program, {&lowered.loop, 1}, lowered.layout, isa);
  if (!code) return {};
  const auto compiled = std::make_shared<CompiledNest>(
      CompiledNest{program, nest, vector_bytes, std::move(lowered.layout), lowered.scratch_bytes, *std::move(code)});
  for (int i = 0; i < std::ssize(program.code); ++i) {
    const Action action = program.code[i].action;
    if (action == Action::load || action == Action::store) compiled->accesses.push_back(i);
    if (action == Action::argument) compiled->arguments.push_back(i);
    if (action == Action::reduce) compiled->reductions.push_back(i);
  }
  const auto run = nest.lane_bytes == 4 ? run_nest<float> : run_nest<double>;
  return plan::Launch{[compiled, run](const plan::Bindings& bindings) { run(*compiled, bindings); },
                      compiled->code.bytes + plan::bytes_held_by(program.code, compiled->layout)};
}

}  // namespace weft::cpu
