#include "core/graph/random.hpp"

#include <numbers>

#include <weft/creation.hpp>

#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

constinit std::atomic<std::uint64_t> threads_seen = 0;

struct Generator {
  // Unseeded threads differ from each other, and the first to draw is the same in every run.
  std::uint64_t seed = random_bits(0x77656674, threads_seen++);
  std::uint64_t draws = 0;
};
thread_local Generator generator;

std::uint64_t next_key() { return random_bits(generator.seed, generator.draws++); }

Tensor uniform(std::string_view op, const Shape& shape, DType dtype) {
  const TensorType type = checked_type(op, shape, dtype);
  if (!is_floating(dtype)) fail(op, "expected f32 or f64, got {}", dtype);
  return make_node(prim::Random{next_key()}, type);
}

}  // namespace

void manual_seed(std::uint64_t seed) { generator = {random_bits(seed, 0), 0}; }

Tensor rand(const Shape& shape, DType dtype) { return uniform("rand", shape, dtype); }

// Box and Muller's transform; 1 - u is never 0.
Tensor randn(const Shape& shape, DType dtype) {
  const Tensor radius = sqrt(-2 * log(1 - uniform("randn", shape, dtype)));
  return radius * cos(2 * std::numbers::pi * uniform("randn", shape, dtype));
}

Tensor randperm(std::int64_t count) {
  check_shape("randperm", count);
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
