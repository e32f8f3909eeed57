// The turns of a scan. On the host, a turn reads and writes its rows of the stacks where they lie, and small buffers
// last from turn to turn. On a GPU, rows are copied.
#include <cstring>

#include "backends/plan/memory/costs.hpp"
#include "backends/plan/run.hpp"
#include "core/graph/evaluation.hpp"

namespace weft::plan {
namespace {

/// Copies one value from a row of one buffer to a row of another.
class RowCopy {
 public:
  RowCopy(const TensorType& type, std::int64_t rows, const Device& device) : bytes_(detail::bytes_of(type)) {
    if (bytes_ == 0 || !device.capabilities().is_remote) return;
    const std::int64_t count = detail::numel(type.shape);
    const auto access = [&](Action action, int argument) -> Instruction {
      return {.action = action,
              .dtype = type.dtype,
              .operands = {action == Action::store ? 0 : -1, -1, -1},
              .buffer = 0,
              .address = {0, {1}, {{argument, count}}, {}},
              .varies = 1};
    };
    launch_ = launch_of(
        Program{{count}, 0, {access(Action::load, 0), access(Action::store, 1)}, {rows * count}, {rows * count}},
        device);
  }

  std::int64_t bytes() const { return bytes_; }

  void operator()(Buffer* from, std::int64_t from_row, Buffer* to, std::int64_t to_row) const {
    if (launch_) return launch_->run({{&from, 1}, {&to, 1}, std::array{from_row, to_row}});
    if (bytes_ > 0)
      std::memcpy(to->as<std::byte>() + to_row * bytes_, from->as<std::byte>() + from_row * bytes_, bytes_);
  }

 private:
  std::int64_t bytes_;
  std::shared_ptr<const Launch> launch_;
};

bool has_users_kernel(const detail::Body& body) {
  return std::ranges::any_of(body.values, [](const detail::Body::Value& value) {
    if (const detail::Scan* inner = detail::scan_of(value.op)) return has_users_kernel(inner->body);
    const detail::CustomDefinition* op = detail::custom_of(value.op);
    return op != nullptr && op->has_kernel();
  });
}

class Scanner {
 public:
  Scanner(const detail::Scan& scan, const Snapshot& turn, const Plan& plan, const Device& device,
          const KernelNotes* notes)
      : scan_(scan),
        plan_(plan),
        device_(device),
        run_(plan, turn.supplies(), device, notes),
        first_computed_(scan.body.parameters + static_cast<int>(plan.tables.size())),
        // A user's kernel may hold on to what it reads, and a copy on the host would go stale.
        reuses_(!device.capabilities().is_remote && !has_users_kernel(scan.body)) {}

  void run(std::span<const int> results, std::span<const BufferPtr> inputs, std::span<const BufferPtr> outputs) {
    sort_dispatches();
    bind(results, inputs, outputs);
    for (const Dispatch* dispatch : once_) run_.launch(*dispatch);
    for (std::int64_t turn = 0; turn < scan_.turns.count; ++turn) {
      const std::int64_t row = scan_.turns.row_of(turn);
      start_turn(row);
      for (const Dispatch* dispatch : every_turn_) run_.launch(*dispatch);
      end_turn(row);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] < scan_.carries) carries_[results[i]].copy(run_.slots[results[i]].get(), 0, outputs[i].get(), 0);
    }
  }

 private:
  struct Stack {
    int slot;
    Buffer* whole;
    RowCopy copy;
  };
  struct Carry {
    int result;  ///< The slot of its next value. Its own is its number.
    RowCopy copy;
    bool is_updated_in_place;
    BufferPtr next = nullptr;
  };

  bool is_row(int slot) const { return slot >= scan_.carries && slot < scan_.carries + scan_.rows; }
  bool is_small(std::int64_t bytes) const { return reuses_ && static_cast<double>(bytes) < free_bytes; }
  RowCopy copy_for(int value) const { return {scan_.body.values[value].type, scan_.turns.count, device_}; }

  BufferPtr copied(const RowCopy& copy, Buffer* from, std::int64_t row) const {
    BufferPtr fresh = copy.bytes() > 0 ? device_.allocate(copy.bytes()) : detail::make_buffer(0);
    copy(from, row, fresh.get(), 0);
    return fresh;
  }

  /// What depends only on the shared inputs is computed once.
  void sort_dispatches() {
    std::vector<bool> varies(plan_.slot_bytes.size());
    std::fill_n(varies.begin(), scan_.carries + scan_.rows, true);
    for (const int slot : plan_.outputs) varies[slot] = varies[slot] || slot >= first_computed_;
    const auto does_vary = [&](const Dispatch& dispatch) {
      const auto is_varying = [&](int slot) { return slot >= 0 && varies[slot]; };
      return std::ranges::any_of(dispatch.slots.inputs, is_varying) ||
             std::ranges::any_of(dispatch.slots.outputs, is_varying);
    };
    // An update in place makes the kernels that wrote its base vary too.
    for (std::vector<bool> before; before != varies;) {
      before = varies;
      for (const Dispatch& dispatch : plan_.dispatches) {
        if (!does_vary(dispatch)) continue;
        for (const int slot : dispatch.slots.outputs) varies[slot] = true;
      }
    }
    for (const Dispatch& dispatch : plan_.dispatches) (does_vary(dispatch) ? every_turn_ : once_).push_back(&dispatch);
    for (std::size_t slot = 0; slot < varies.size(); ++slot)
      run_.is_lasting.push_back(!varies[slot] || is_small(plan_.slot_bytes[slot]));
  }

  void bind(std::span<const int> results, std::span<const BufferPtr> inputs, std::span<const BufferPtr> outputs) {
    std::ranges::copy(inputs, run_.slots.begin());
    const auto is_written = [&](int slot) {
      return std::ranges::any_of(
          plan_.dispatches, [&](const Dispatch& each) { return std::ranges::count(each.slots.outputs, slot) > 0; });
    };
    std::vector<bool> is_taken(plan_.slot_bytes.size());
    for (int i = 0; i < scan_.carries; ++i) {
      carries_.push_back({plan_.outputs[i], copy_for(i), is_written(i)});
      run_.is_lasting[i] = is_small(carries_.back().copy.bytes());
      is_taken[plan_.outputs[i]] = true;
    }
    for (int slot = scan_.carries; is_row(slot); ++slot)
      (reuses_ ? viewed_ : copied_in_).push_back({slot, inputs[slot].get(), copy_for(slot)});
    auto output = plan_.outputs.begin() + scan_.carries;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i] < scan_.carries) continue;
      const int slot = *output++;
      const bool is_direct = reuses_ && slot >= first_computed_ && !is_taken[slot];
      (is_direct ? viewed_ : copied_out_).push_back({slot, outputs[i].get(), copy_for(scan_.value_of(results[i]))});
      is_taken[slot] = true;
    }
    for (const auto& [slot, whole, copy] : viewed_) {
      run_.slots[slot] = detail::make_buffer(whole->host(), copy.bytes(), nullptr);
      run_.is_lasting[slot] = true;
    }
  }

  void start_turn(std::int64_t row) {
    for (const auto& [slot, whole, copy] : viewed_)
      run_.slots[slot]->point_at(whole->as<std::byte>() + row * copy.bytes());
    for (const auto& [slot, whole, copy] : copied_in_) run_.slots[slot] = copied(copy, whole, row);
    for (int i = 0; i < scan_.carries; ++i) {
      BufferPtr& carry = run_.slots[i];
      if (carries_[i].is_updated_in_place && !may_be_written(carry, backend_))
        carry = copied(carries_[i].copy, carry.get(), 0);
    }
  }

  void end_turn(std::int64_t row) {
    for (const auto& [slot, whole, copy] : copied_out_) copy(run_.buffer_in(slot).get(), 0, whole, row);
    for (Carry& carry : carries_) {
      const BufferPtr& result = run_.buffer_in(carry.result);
      carry.next = is_row(carry.result) && reuses_ ? copied(carry.copy, result.get(), 0) : result;
    }
    for (const Stack& stack : copied_out_) {
      if (!reuses_ && stack.slot >= first_computed_) run_.slots[stack.slot].reset();
    }
    for (int i = 0; i < scan_.carries; ++i) {
      BufferPtr spent = std::exchange(run_.slots[i], std::move(carries_[i].next));
      const bool is_spare = run_.is_lasting[i] && spent.use_count() == 1;
      if (carries_[i].result >= first_computed_) run_.slots[carries_[i].result] = is_spare ? std::move(spent) : nullptr;
    }
  }

  const detail::Scan& scan_;
  const Plan& plan_;
  const Device& device_;
  Run run_;
  const Backend backend_ = detail::current_backend();
  const int first_computed_;  // Of the slots. The parameters and the tables come before.
  const bool reuses_;
  List<const Dispatch*> once_, every_turn_;
  List<Carry> carries_;
  List<Stack> viewed_, copied_in_, copied_out_;
};

}  // namespace

void run_scan(const detail::Scan& scan, std::span<const int> results, std::span<const BufferPtr> inputs,
              std::span<const BufferPtr> outputs, const Device& device) {
  std::optional<detail::Timer> planning(detail::Phase::planning);
  const Snapshot turn(scan, results, device.number);
  const auto plan = find_plan(turn, device);
  const auto notes = detail::is_profiling() ? notes_for(*plan, turn, device) : nullptr;
  planning.reset();
  Scanner(scan, turn, *plan, device, notes.get()).run(results, inputs, outputs);
}

}  // namespace weft::plan
