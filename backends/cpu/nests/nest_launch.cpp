// Running a nest's boxes, and folding their results into totals.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backends/cpu/jit/jit.hpp"
#include "backends/cpu/jit/maps.hpp"
#include "backends/cpu/made_once.hpp"
#include "backends/cpu/nests/nest.hpp"
#include "backends/cpu/tasks/partial_results.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "backends/cpu/tasks/task_memory.hpp"
#include "core/error.hpp"

namespace weft::cpu {
namespace {

using plan::Action;
using plan::Instruction;
using plan::Reduction;

struct CompiledNest {
  CompiledNest(plan::Program whole, Nest shape, Isa target)
      : program(std::move(whole)), nest(std::move(shape)), isa(target) {
    NestCode lowered = lower(program, nest, jit::vector_bytes_of(isa));
    code = jit::machine_code(program, {&lowered.loop, 1}, lowered.layout, isa);
    layout = std::move(lowered.layout);
    scratch_bytes = lowered.scratch_bytes;
    for (int i = 0; i < std::ssize(program.code); ++i) {
      const Action action = program.code[i].action;
      if (action == Action::load || action == Action::store) accesses.push_back(i);
      if (action == Action::argument) arguments.push_back(i);
      if (action == Action::reduce) reductions.push_back(i);
    }
  }

  const CompiledNest& second_try() const {
    return *careful_twin->get([&] {
      Nest careful = nest;
      careful.has_short_runs = false;
      careful.is_second_try = true;
      auto compiled = std::make_unique<const CompiledNest>(program, careful, isa);
      if (!compiled->code) detail::fail("sum", "expected executable memory to sum again after an overflow, got none");
      return compiled;
    });
  }

  plan::Program program;
  Nest nest;
  Isa isa;
  std::optional<jit::MachineCode> code;
  jit::Layout layout;
  int scratch_bytes;
  std::vector<int> accesses, arguments, reductions;  ///< Instructions.
  std::unique_ptr<MadeOnce<std::unique_ptr<const CompiledNest>>> careful_twin =
      std::make_unique<MadeOnce<std::unique_ptr<const CompiledNest>>>();
};

/// T is the type of the reals.
template <class T>
class NestTask {
 public:
  /// It runs the turns `reduced` of the reduced loops. `results` has the buffer of each reduction.
  NestTask(const CompiledNest& compiled, const plan::Bindings& bindings, Interval reduced, std::span<T* const> results)
      : compiled_(compiled),
        code_(compiled.program.code),
        nest_(compiled.nest),
        bindings_(bindings),
        reduced_(reduced),
        results_(results),
        room_(detail::divide_up(nest_.keeps_columns ? nest_.columns : nest_.rows, 16) * 16 + 16),
        before_table_(2 * std::ssize(results) * room_ * std::int64_t{sizeof(double)} + compiled.scratch_bytes),
        scratch_(before_table_ + 2 * std::ssize(code_) * std::int64_t{sizeof(void*)}),
        table_(reinterpret_cast<const void**>(scratch_.data() + before_table_)),
        starts_(table_ + code_.size()) {
    for (const int i : compiled.arguments) {
      const std::int64_t lane = jit::lane_of(bindings.arguments[code_[i].immediate], code_[i].dtype, sizeof(T));
      std::memcpy(scratch_.data() + before_table_ + compiled.layout[i].value_or(0), &lane, sizeof(T));
    }
    for (const int i : compiled.accesses)
      starts_[i] = (code_[i].action == Action::load ? bindings.inputs : bindings.outputs)[code_[i].buffer]->host();
  }

  /// One turn of the kept loops. Returns false if it needs a second try, which replaces the totals that are not finite.
  bool run(std::int64_t turn) {
    move_to(nest_.kept, turn);
    for (std::int64_t inner = reduced_.first; inner < reduced_.last; ++inner) {
      move_to(nest_.reduced, inner);
      for (const int i : compiled_.accesses)
        table_[i] = static_cast<const T*>(starts_[i]) + offset_of(code_[i].address);
      for (std::size_t k = 0; k < results_.size(); ++k) {
        table_[compiled_.reductions[k]] = of_box(k);
        if (nest_.keeps_columns) std::memset(of_box(k), 0, room_ * (nest_.has_short_runs ? sizeof(T) : sizeof(double)));
      }
      run_compiled(compiled_.code.value().loops[0], table_, columns(), rows());
      for (std::size_t k = 0; k < results_.size(); ++k) fold_box(k, inner == reduced_.first);
    }
    bool are_finite = true;
    for (std::size_t k = 0; k < results_.size(); ++k) are_finite = write_totals(k) && are_finite;
    return are_finite;
  }

 private:
  void move_to(const std::vector<Nest::Loop>& loops, std::int64_t turn) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); turn /= loop++->turns)
      position_[loop->axis] = turn % loop->turns * loop->step;
  }

  int extent_along(int axis, std::int64_t full) const {
    return static_cast<int>(axis < 0 ? 1 : std::min(full, compiled_.program.extents[axis] - position_[axis]));
  }
  int last_axis() const { return static_cast<int>(compiled_.program.extents.size()) - 1; }
  int rows() const { return extent_along(nest_.row_axis, nest_.rows); }
  int columns() const { return extent_along(last_axis(), nest_.columns); }
  int total_count() const { return nest_.keeps_columns ? columns() : nest_.keeps_rows ? rows() : 1; }

  std::int64_t offset_of(const plan::Address& address) const {
    std::int64_t offset = address.constant;
    for (std::size_t axis = 0; axis < address.strides.size(); ++axis) offset += address.strides[axis] * position_[axis];
    for (const auto& [argument, scale] : address.arguments) offset += bindings_.arguments[argument] * scale;
    return offset;
  }

  double* totals(std::size_t k) const { return reinterpret_cast<double*>(scratch_.data()) + 2 * k * room_; }
  void* of_box(std::size_t k) const { return totals(k) + room_; }

  void fold_box(std::size_t k, bool is_first) const {
    const Instruction& reduce = code_[compiled_.reductions[k]];
    const auto fold_with = [&, count = total_count(), to = totals(k)](const auto* from, const auto& fold) {
      if (is_first) std::copy_n(from, count, to);
      if (!is_first) std::transform(to, to + count, from, to, fold);
      if (!nest_.keeps_columns && !nest_.keeps_rows) *to = std::accumulate(from + 1, from + rows(), *to, fold);
    };
    if (is_sum(reduce) && !nest_.has_short_runs)
      return fold_with(static_cast<const double*>(of_box(k)), std::plus<double>());
    if (is_sum(reduce)) return fold_with(static_cast<const T*>(of_box(k)), std::plus<double>());
    fold_with(static_cast<const T*>(of_box(k)), [is_min = reduce.reduction == Reduction::min](double a, double b) {
      return std::isnan(a) || (is_min ? a < b : a > b) ? a : b;
    });
  }

  bool write_totals(std::size_t k) const {
    const Instruction& reduce = code_[compiled_.reductions[k]];
    const int count = total_count();
    const std::int64_t stride =
        count == 1 ? 0 : reduce.address.strides[nest_.keeps_columns ? last_axis() : nest_.row_axis];
    double* const from = totals(k);
    if (is_mean(reduce)) {
      const double scale = nest_.is_second_try && sizeof(T) == 8 ? plan::scale_of_mean(compiled_.program) : 1;
      const auto terms = static_cast<double>(plan::positions_along(compiled_.program, compiled_.program.reduced));
      for (int i = 0; i < count; ++i) from[i] /= terms * scale;
    }
    T* const to = results_[k] + offset_of(reduce.address);
    int not_finite = 0;
    for (int i = 0; i < count; ++i) {
      if (nest_.is_second_try && std::isfinite(to[i * stride])) continue;
      to[i * stride] = static_cast<T>(from[i]);
      not_finite += std::isfinite(to[i * stride]) ? 0 : 1;
    }
    return not_finite == 0 || !(sizeof(T) == 8 ? is_mean(reduce) : nest_.has_short_runs && is_sum(reduce));
  }

  const CompiledNest& compiled_;
  const std::vector<Instruction>& code_;
  const Nest& nest_;
  const plan::Bindings& bindings_;
  Interval reduced_;
  std::span<T* const> results_;
  std::int64_t room_;  // In f64, for one reduction's totals. Code writes whole vectors.
  std::int64_t before_table_;
  TaskMemory scratch_;
  const void **table_, **starts_;
  std::array<std::int64_t, plan::max_loop_axes> position_ = {};
};

template <class T>
void run_nest(const CompiledNest& compiled, const plan::Bindings& bindings) {
  const Nest& nest = compiled.nest;
  const std::size_t reductions = compiled.reductions.size();
  const auto reduction = [&](std::size_t k) -> const Instruction& {
    return compiled.program.code[compiled.reductions[k]];
  };
  std::vector<PartialResults> copies;
  for (std::size_t k = 0; k < reductions && nest.parts > 1; ++k) {
    const int buffer = reduction(k).buffer;
    copies.emplace_back(bindings.outputs[buffer]->host(), reduction(k).dtype, compiled.program.output_sizes[buffer],
                        nest.parts);
  }
  parallel_for(nest.ranges * nest.parts, [&](std::int64_t index) {
    const std::int64_t part = index % nest.parts;
    std::array<T*, most_nest_reductions> results = {};
    for (std::size_t k = 0; k < reductions; ++k)
      results[k] = copies.empty() ? bindings.outputs[reduction(k).buffer]->template as<T>() : copies[k].part<T>(part);
    const Interval kept = piece_of(turns_of(nest.kept), nest.ranges, index / nest.parts);
    const Interval reduced = piece_of(turns_of(nest.reduced), nest.parts, part);
    NestTask<T> task(compiled, bindings, reduced, {results.data(), reductions});
    for (std::int64_t turn = kept.first; turn < kept.last; ++turn) {
      if (!task.run(turn))
        NestTask<T>(compiled.second_try(), bindings, reduced, {results.data(), reductions}).run(turn);
    }
  });
  for (std::size_t k = 0; k < copies.size(); ++k) copies[k].fold(reduction(k).reduction);
}

}  // namespace

std::optional<plan::Launch> prepare_nest(const plan::Program& program, const Nest& nest, Isa isa) {
  const auto compiled = std::make_shared<const CompiledNest>(program, nest, isa);
  if (!compiled->code) return {};
  const auto run = nest.lane_bytes == 4 ? run_nest<float> : run_nest<double>;
  return plan::Launch{[compiled, run](const plan::Bindings& bindings) { run(*compiled, bindings); },
                      compiled->code->bytes + plan::bytes_held_by(program.code, compiled->layout)};
}

}  // namespace weft::cpu
