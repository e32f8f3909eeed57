// No batch's statistic depends on the buffer's value, so threads lose no update and a bad batch spoils no other.
#include "autodiff/layers/buffer.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include <weft/creation.hpp>

#include "autodiff/layers/cloning.hpp"
#include "autodiff/layers/seats.hpp"
#include "core/graph/walk.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace detail {

/// Each statistic that waits holds on to a forward pass. A layer that is shared within one step makes a few.
constexpr std::size_t most_waiting_statistics = 32;

struct RunningValue {
  Tensor value;
  /// Moves that were too small for the value's last bits, by element. Empty until there is one.
  std::vector<double> remainders = {};

  template <class T>
  void move_towards(std::span<const T> fresh, double momentum, T* running) {
    // A move of this many last bits is rounded well enough, which lets a checkpoint do without the remainders.
    constexpr double coarse_move = 16 * std::numeric_limits<T>::epsilon();
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      if (!std::isfinite(fresh[i])) continue;
      const double before = running[i], remainder = remainders.empty() ? 0 : std::exchange(remainders[i], 0);
      const double move = (fresh[i] - before - remainder) * momentum + remainder;
      if (std::abs(move) < coarse_move * std::abs(before) && momentum < 1) {
        running[i] = static_cast<T>(before + move);
        remainders.resize(fresh.size());
        remainders[i] = move - (running[i] - before);
      } else {
        running[i] = static_cast<T>(momentum == 1 ? fresh[i] : std::lerp(before, fresh[i], momentum));
      }
    }
  }
};

struct Contribution {
  Tensor statistic;
  double momentum;

  bool is_known() const { return statistic.is_evaluated() || node_of(statistic).has_failed; }
  Standing standing() const {
    return statistic.is_evaluated() ? node_of(statistic).standing.load() : Standing::withdrawn;
  }

  /// On the host: a launch would take longer. One batch that overflows must not spoil the buffer for good.
  void add_to(RunningValue& running) const {
    if (standing() == Standing::withdrawn) return;
    auto next = copy_of(*node_of(running.value).result);
    if (is_floating(running.value.dtype())) {
      visit_floating(running.value.dtype(),
                     [&]<class T>(T) { running.move_towards(statistic.data<T>(), momentum, next->as<T>()); });
    } else {
      ++*next->as<std::int64_t>();
    }
    next->is_state = true;
    running.value = make_input(type_of(running.value), std::move(next));
  }
};

}  // namespace detail

namespace {

void evaluate_unless_bad(const Contribution& contribution) try {
  if (!contribution.is_known()) eval({contribution.statistic});
} catch (const Error&) {
  node_of(contribution.statistic).has_failed = true;
}

}  // namespace

struct nn::Buffer::Slot {
  explicit Slot(const Tensor& initial)
      : type(type_of("Buffer", initial)), settled{slot_leaf("Buffer", initial, false)} {}

  /// Adds the oldest contributions for good, as far as they are known and decided. Returns the value, and the rest.
  std::pair<RunningValue, std::vector<Contribution>> settle() {
    std::vector<Contribution> before;  // Destroyed after the lock is released, since that may run a user's deleter.
    std::unique_lock lock(mutex_of(Lock::parameters));
    while (!waiting.empty() && !settled.value.is_evaluated()) {
      const Tensor start = settled.value;
      lock.unlock();
      eval({start});
      lock.lock();
    }
    before.swap(waiting);
    auto next = before.begin();
    for (; next != before.end() && next->is_known() && next->standing() != Standing::undecided; ++next)
      next->add_to(settled);
    waiting.assign(next, before.end());
    return {settled, waiting};
  }

  const TensorType type;
  // Guarded by Lock::parameters.
  RunningValue settled;
  std::vector<Contribution> waiting;
};

nn::Buffer::Buffer(const Tensor& initial) : slot_(std::make_shared<Slot>(initial)) {}

nn::Buffer::Buffer(const Buffer& other)
    : slot_(original_or_twin(other.slot_, [&] { return std::make_shared<Slot>(other.value()); })), seat_(other.seat_) {}

nn::Buffer& nn::Buffer::operator=(Buffer other) {
  assign_seat(seat_, other.seat_, other);
  slot_ = other.slot_;
  return *this;
}

nn::Buffer::operator Tensor() const {
  auto [running, waiting] = slot_->settle();
  for (const Contribution& contribution : waiting) {
    evaluate_unless_bad(contribution);
    contribution.add_to(running);
  }
  return running.value;
}

Tensor nn::Buffer::value() const { return *this; }
Shape nn::Buffer::shape() const { return slot_->type.shape; }
DType nn::Buffer::dtype() const { return slot_->type.dtype; }

void nn::Buffer::assign(const Tensor& value) {
  const Shape& given = type_of("assign", value).shape;
  if (given != slot_->type.shape) fail("assign", "expected the buffer's shape {}, got {}", slot_->type.shape, given);
  if (parameter_stand_ins != nullptr) return;
  Tensor leaf = slot_leaf("assign", as_dtype(value, dtype()), false);
  // As a parameter's, a value stays lazy unless it would start a chain.
  if (!slot_->settle().first.value.is_evaluated()) eval({leaf});
  std::vector<Contribution> dropped;
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  std::swap(slot_->settled.value, leaf);
  slot_->settled.remainders.clear();
  dropped.swap(slot_->waiting);
}

void BufferAccess::follow(const nn::Buffer& buffer, const Tensor& statistic, double momentum) {
  if (parameter_stand_ins != nullptr) return;
  const std::vector<Contribution> waiting = buffer.slot_->settle().second;
  if (waiting.size() >= most_waiting_statistics)
    evaluate_unless_bad(waiting.end()[-std::ptrdiff_t{most_waiting_statistics}]);
  const std::scoped_lock lock(mutex_of(Lock::parameters));
  buffer.slot_->waiting.push_back({statistic, momentum});
}

Tensors detail::statistics_behind(const Tensors& results) {
  Tensors statistics;
  const std::lock_guard lock(graph_mutex());
  walk(
      results, [](const Node&) { return true; },
      [&](const Tensor& tensor) {
        if (is_kept_leaf(node_of(tensor)) && !tensor.is_tracked()) statistics.push_back(tensor);
      });
  return statistics;
}

Operand::Operand(const nn::Buffer& buffer) : tensor_(buffer) {}

}  // namespace weft
