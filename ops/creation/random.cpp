#include "core/graph/random.hpp"

#include <numbers>
#include <optional>

#include <weft/creation.hpp>
#include <weft/reduction.hpp>

#include "ops/arithmetic/operand.hpp"

namespace weft {

using namespace detail;

namespace {

struct Generator {
  std::uint64_t seed, draws;
};
constinit thread_local std::optional<Generator> own_generator;

/// What the threads that do not seed themselves draw from. Guarded by Lock::names.
struct Inheritance {
  std::uint64_t seed = 0x77656674;
  std::uint64_t heirs = 0;
  const void* owner = nullptr;  ///< The generator of the thread that left it.
};
constinit Inheritance inheritance;

Generator& generator() {
  if (own_generator) return *own_generator;
  const std::lock_guard lock(mutex_of(Lock::names));
  return own_generator.emplace(Generator{random_bits(inheritance.seed, inheritance.heirs++), 0});
}

/// A worker that takes a stream of its own leaves the others' seed alone.
void set_generator(const Generator& state, bool is_for_all) {
  own_generator = state;
  const std::lock_guard lock(mutex_of(Lock::names));
  if (is_for_all || inheritance.owner == nullptr || inheritance.owner == &own_generator)
    inheritance = {random_bits(~state.seed, state.draws), 0, &own_generator};
}

std::uint64_t next_key() {
  Generator& own = generator();
  return random_bits(own.seed, own.draws++);
}

Tensor uniform(std::string_view op, const Shape& shape, DType dtype) {
  const TensorType type = checked_type(op, shape, dtype);
  if (!is_floating(dtype)) fail(op, "expected f32 or f64, got {}", dtype);
  if (turn_seed == nullptr) return make_node(prim::Random{next_key(), next_sequence()}, type);
  turn_seed->is_used = true;
  const Tensor positions = turn_seed->seed + reshaped(arange(numel(shape)), shape);
  return make_node(prim::Random{next_key(), next_sequence()}, type, {positions});
}

// Box and Muller's transform; 1 - u is never 0.
Tensor normal(std::string_view op, const Shape& shape, DType dtype) {
  const Tensor radius = sqrt(-2 * log(1 - uniform(op, shape, dtype)));
  return radius * cos(2 * std::numbers::pi * uniform(op, shape, dtype));
}

}  // namespace

void manual_seed(std::uint64_t seed) { set_generator({random_bits(seed, 0), 0}, true); }
void manual_seed(std::uint64_t seed, std::uint64_t stream) { set_generator({random_bits(seed, stream), 0}, false); }

Tensor random_state() {
  return from_data(
      std::vector{static_cast<std::int64_t>(generator().seed), static_cast<std::int64_t>(generator().draws)}, 2);
}

void set_random_state(const Tensor& state) {
  constexpr auto op = "set_random_state";
  const TensorType& type = type_of(op, state);
  if (type != TensorType{2, DType::i64}) fail(op, "expected the i64[2] of random_state, got {}", type);
  const std::span words = state.data<std::int64_t>();
  set_generator({static_cast<std::uint64_t>(words[0]), static_cast<std::uint64_t>(words[1])}, false);
}

Tensor rand(const Shape& shape, DType dtype) {
  const OpScope scope("rand");
  return uniform("rand", shape, dtype);
}

Tensor randn(const Shape& shape, DType dtype) {
  const OpScope scope("randn");
  return normal("randn", shape, dtype);
}

Tensor rand_like(const Tensor& x) {
  const OpScope scope("rand_like");
  const auto& [shape, dtype] = type_of("rand_like", x);
  return uniform("rand_like", shape, dtype);
}

Tensor randn_like(const Tensor& x) {
  const OpScope scope("randn_like");
  const auto& [shape, dtype] = type_of("randn_like", x);
  return normal("randn_like", shape, dtype);
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype) {
  constexpr auto op = "randint";
  const OpScope scope(op);
  checked_type(op, shape, dtype);
  std::int64_t count = 0;
  if (low >= high || __builtin_sub_overflow(high, low, &count)) {
    fail(op, "expected low below high, and less than 2^63 apart, got {} and {}", low, high);
  }
  if (!fits(low, dtype) || !fits(high - 1, dtype))
    fail(op, "expected a range that fits {}, got {} to {}", dtype, low, high - 1);
  // From f32 draws, which every GPU has. The remainder of 63 bits favours no number by more than 2^-21, up to a count
  // of two digits. A larger count takes its last digit from a draw of its own.
  constexpr std::int64_t digit = 1 << 21;
  const auto draw = [&] { return as_dtype(uniform(op, shape, DType::f32) * digit, DType::i64); };
  Tensor bits = draw();
  for (int i = 1; i < 3; ++i) bits = bits * digit + draw();
  if (count > digit * digit) bits = remainder(bits, (count - 1) / digit + 1) * digit + draw();
  return as_dtype(remainder(bits, count) + low, dtype);
}

Tensor randperm(std::int64_t count) {
  const OpScope scope("randperm");
  check_shape("randperm", count);
  if (traces_an_example || turn_seed != nullptr) return argsort(uniform("randperm", count, DType::f64));
  const TensorType type = {count, DType::i64};
  auto buffer = std::make_shared<Buffer>(bytes_of(type));
  auto* order = buffer->as<std::int64_t>();
  const std::uint64_t key = next_key();
  for (std::uint64_t i = 0; i < static_cast<std::uint64_t>(count); ++i) {
    order[i] = static_cast<std::int64_t>(i);
    std::swap(order[i], order[random_bits(key, i) % (i + 1)]);
  }
  return make_input(type, std::move(buffer));
}

}  // namespace weft
