// The public scan: its checks, the tracing of its body, and checkpointing.
#include <cmath>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>
#include <weft/transforms.hpp>

#include "autodiff/custom/launch.hpp"
#include "autodiff/transforms/scan/building.hpp"
#include "ops/primitives.hpp"

namespace weft {

using namespace detail;

namespace {

std::int64_t checked_turns(const Tensors& inputs, std::optional<std::int64_t> steps) {
  constexpr auto op = "scan";
  if (steps && (*steps < 0 || *steps > max_elements)) fail(op, "expected steps from 0 to 2^56, got {}", *steps);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = type_of(op, inputs[i]).shape;
    if (shape.empty()) fail(op, "expected input {} to have an axis to run along, got a scalar; capture it instead", i);
    if (shape[0] != steps.value_or(shape[0]))
      fail(op, "expected input {} to have {} positions on axis 0, got shape {}", i, *steps, shape);
    steps = shape[0];
  }
  if (!steps) fail(op, "expected inputs to run along, or a number of steps, got neither");
  return *steps;
}

void check_turn(const Scanned& turn, const Tensors& carry) {
  constexpr auto op = "scan";
  if (turn.carry.size() != carry.size())
    fail(op, "expected the body to give a carry of {} tensors, got {}", carry.size(), turn.carry.size());
  for (std::size_t i = 0; i < carry.size(); ++i) {
    if (const TensorType& next = type_of(op, turn.carry[i]); next != type_of(carry[i]))
      fail(op, "expected carry {} to keep its shape and dtype, {}, got {} from the body", i, type_of(carry[i]), next);
  }
  for (const Tensor& output : turn.outputs) check_room_for_axis(op, type_of(op, output).shape);
}

/// A gradient check calls its function on f64, and the function's author could not know that of a carry of zeros.
std::optional<Tensors> widened_for_checks(Tensors carry, const Scanned& turn) {
  if (Scrutiny::current == nullptr || turn.carry.size() != carry.size()) return {};
  bool has_widened = false;
  for (std::size_t i = 0; i < carry.size(); ++i) {
    if (carry[i].dtype() != DType::f32 || type_of("scan", turn.carry[i]).dtype != DType::f64) continue;
    carry[i] = as_dtype(carry[i], DType::f64);
    has_widened = true;
  }
  return has_widened ? std::optional(carry) : std::nullopt;
}

Scanned finished(ScanBuilder& builder, const Scanned& turn) {
  const ScanCall call = builder.finish(turn.carry, turn.outputs);
  Scanned whole;
  for (int i = 0; i < std::ssize(turn.carry); ++i) whole.carry.push_back(call.last_carry(i));
  for (int i = 0; i < std::ssize(turn.outputs); ++i) {
    const Tensor stack = call.output(i);
    whole.outputs.push_back(distinct_from(stack, stack));
  }
  return whole;
}

Scanned scan_closure(const Closure& body, const Tensors& carry, const Tensors& inputs, Turns turns) {
  ScanBuilder builder(turns);
  Tensors arguments;
  for (const Tensor& first : carry) arguments.push_back(builder.carry_from(first));
  for (const Tensor& stack : inputs) arguments.push_back(builder.row_of(stack));
  const Tensors results = body(std::move(arguments));
  builder.hoist(results);
  const auto first_output = results.begin() + std::ssize(carry);
  return finished(builder, {{results.begin(), first_output}, {first_output, results.end()}});
}

/// A scan of scans: the outer one's gradient keeps only its carry, and runs each inner one again.
Scanned scan_in_pieces(const Closure& body, const Tensors& carry, const Tensors& inputs, Turns turns) {
  const auto length = static_cast<std::int64_t>(std::sqrt(static_cast<double>(turns.count)));
  const std::int64_t pieces = turns.count / length, covered = pieces * length;
  const auto run_pieces = [&](const Tensors& first) {
    ScanBuilder builder({pieces, turns.is_reversed});
    Tensors carried, rows;
    for (const Tensor& each : first) carried.push_back(builder.carry_from(each));
    for (const Tensor& stack : inputs) {
      check_room_for_axis("scan", stack.shape());
      rows.push_back(
          builder.row_of(reshaped(slice(stack, 0, 0, covered), joined({pieces, length}, part(stack.shape(), 1)))));
    }
    Scanned whole = finished(builder, scan_closure(body, carried, rows, {length, turns.is_reversed}));
    for (Tensor& stack : whole.outputs) stack = reshaped(stack, joined(covered, part(stack.shape(), 2)));
    return whole;
  };
  const auto run_rest = [&](const Tensors& first) {
    Tensors rest = inputs;
    for (Tensor& stack : rest) stack = slice(stack, 0, covered);
    return scan_closure(body, first, rest, {turns.count - covered, turns.is_reversed});
  };
  if (covered == turns.count) return run_pieces(carry);
  const Scanned earlier = turns.is_reversed ? run_rest(carry) : run_pieces(carry);
  Scanned later = turns.is_reversed ? run_pieces(earlier.carry) : run_rest(earlier.carry);
  for (std::size_t i = 0; i < later.outputs.size(); ++i) {
    const Tensor &a = earlier.outputs[i], &b = later.outputs[i];
    later.outputs[i] = concat(turns.is_reversed ? Tensors{b, a} : Tensors{a, b});
  }
  return later;
}

}  // namespace

Scanned scan(const std::function<Scanned(const Tensors& carry, const Tensors& inputs)>& body, const Tensors& carry,
             const Tensors& inputs, const ScanOptions& options) {
  constexpr auto op = "scan";
  if (!body) fail(op, "expected a body, got an empty function");
  const Turns turns = {checked_turns(inputs, options.steps), options.reverse};
  ScanBuilder builder(turns);
  Tensors carried, rows, stacks = inputs;
  for (const Tensor& first : carry) {
    check_room_for_axis(op, type_of(op, first).shape);
    carried.push_back(builder.carry_from(first));
  }
  for (const Tensor& stack : inputs) rows.push_back(builder.row_of(stack));
  TurnSeed draws = {turn_stand_in({{}, DType::i64})};
  Scanned turn = [&] {
    const Scoped tracing(turn_seed, &draws);
    return body(carried, rows);
  }();
  if (const std::optional<Tensors> wider = widened_for_checks(carry, turn)) return scan(body, *wider, inputs, options);
  check_turn(turn, carry);

  const OpScope scope(op);
  if (turns.count == 0) {
    for (std::size_t i = 0; i < carry.size(); ++i) turn.carry[i] = distinct_from(carry[i], carry[i]);
    for (Tensor& output : turn.outputs) output = zeros(joined(0, output.shape()), output.dtype());
    return turn;
  }
  if (draws.is_used)
    builder.add_row(draws.seed, stacks.emplace_back(randint(0, std::int64_t{1} << 62, turns.count, DType::i64)));
  Tensors results = turn.carry;
  results.insert(results.end(), turn.outputs.begin(), turn.outputs.end());
  if (options.checkpoint) return scan_in_pieces(builder.closure_of(results), carry, stacks, turns);
  builder.hoist(results);
  return finished(builder, turn);
}

}  // namespace weft
