#include "support/loops.hpp"

namespace weft::test {
namespace {

/// Two tensors of [rows, width] and the shared weights make another.
Tensor random_op(std::int64_t kind, const Tensor& a, const Tensor& b, const Tensors& shared) {
  const Tensor &matrix = shared[0], &bias = shared[1], &table = shared[2];
  const std::int64_t width = a.size(1);
  switch (kind) {
    case 0: return tanh(matmul(a, matrix) + bias);
    case 1: return sin(matmul(a, transpose(matrix))) * b;
    case 2: return a + 0.5 * b;
    case 3: return softmax(a, 1) * exp(bias);
    case 4: return a - mean(b, 0, true);
    case 5: return index_select(table, 0, argmax(b, 1)) * cos(a);
    case 6: return slice_update(a, 1, width - 1, slice(b, 1, 0, 1));
    case 7:
      return checkpoint([&](const Tensors& in) { return tanh(matmul(in[0], transpose(matrix)) * in[1]); })({a, b});
    case 8: return detach(a) * sigmoid(b);
    case 9: return transpose(tanh(matmul(matrix, transpose(a))));
    case 10: return expand(bias, a.shape());
    case 11: return vmap([&](const Tensors& in) { return tanh(in[0] * bias); })({a});
    case 12: return slice(table, 0, 0, a.size(0)) * a;
    case 13: return sin(cumsum(a, 1));
    default: break;
  }
  const Turn inner = [&](const Tensors& carry, const Tensors& in) -> Scanned {
    const Tensor next = tanh(matmul(carry[0], matrix) + in[0]);
    return {{next}, {next * bias}};
  };
  return scan(inner, {select(b, 0, 0)}, {a}).outputs[0];
}

Turn random_body(std::mt19937& random, const Tensors& shared, int carries, int inputs) {
  std::vector<std::array<std::int64_t, 3>> ops;
  std::int64_t values = carries + inputs;
  for (std::int64_t left = between(random, 1, 6); left > 0; --left, ++values)
    ops.push_back({between(random, 0, 14), between(random, 0, values - 1), between(random, 0, values - 1)});
  std::vector<std::int64_t> picks(carries + between(random, 1, 3));
  for (std::int64_t& pick : picks) pick = std::max(between(random, 0, values - 1), between(random, 0, values - 1));
  return [=](const Tensors& carry, const Tensors& in) {
    Tensors made = carry;
    made.insert(made.end(), in.begin(), in.end());
    for (const auto& [kind, a, b] : ops) made.push_back(random_op(kind, made[a], made[b], shared));
    Scanned turn;
    for (const std::int64_t pick : picks)
      (std::ssize(turn.carry) < carries ? turn.carry : turn.outputs).push_back(made[pick]);
    return turn;
  };
}

Tensors with_derivatives(const Scanned& whole, const Tensors& variables, int order) {
  Tensors all = whole.carry;
  all.insert(all.end(), whole.outputs.begin(), whole.outputs.end());
  for (Tensors last = all; order > 0; --order) {
    Tensor loss = zeros({}, DType::f64);
    for (std::size_t i = 0; i < last.size(); ++i) loss += sum(sin(last[i] + 0.1 * static_cast<double>(i)));
    last = grad(loss, variables);
    all.insert(all.end(), last.begin(), last.end());
  }
  return all;
}

}  // namespace

Scanned by_hand(const Turn& body, Tensors carry, const Tensors& inputs, const ScanOptions& options) {
  const std::int64_t steps = options.steps ? *options.steps : inputs[0].size(0);
  std::vector<Tensors> rows;
  for (std::int64_t turn = 0; turn < steps; ++turn) {
    const std::int64_t row = options.reverse ? steps - 1 - turn : turn;
    Tensors in = inputs;
    for (Tensor& input : in) input = select(input, 0, row);
    const Scanned next = body(carry, in);
    carry = next.carry;
    rows.resize(next.outputs.size(), Tensors(steps));
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i][row] = next.outputs[i];
  }
  Scanned whole = {carry};
  for (const Tensors& each : rows) whole.outputs.push_back(stack(each));
  return whole;
}

void check_random_scan(unsigned seed, int order) {
  std::mt19937 random(seed);
  const std::int64_t rows = between(random, 1, 5), width = between(random, 2, 9), steps = between(random, 1, 7);
  const auto carries = static_cast<int>(between(random, 0, 3));
  const auto inputs = static_cast<int>(between(random, carries == 0 ? 1 : 0, 2));
  Tensors variables;
  const auto variable = [&](const Shape& shape) {
    const Tensor data = uniform(random, shape, DType::f64, -0.6, 0.6);
    return variables.empty() || between(random, 0, 3) > 0 ? variables.emplace_back(track(data)) : data;
  };
  const Tensors shared = {variable({width, width}), variable(width), variable({9, width})};
  Tensors carry(carries), stacks(inputs);
  for (Tensor& first : carry) first = variable({rows, width});
  for (Tensor& stack : stacks) stack = variable({steps, rows, width});
  const Turn body = random_body(random, shared, carries, inputs);
  const ScanOptions options = {steps, between(random, 0, 1) == 1, between(random, 0, 2) == 0};

  const Tensors actual = with_derivatives(scan(body, carry, stacks, options), variables, order);
  const Tensors expected = with_derivatives(by_hand(body, carry, stacks, options), variables, order);
  eval(actual);
  const BackendScope use(Backend::cpu);
  eval(expected);
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(seed, i);
    check_close(actual[i], expected[i], 1e-9, 1);
  }
}

}  // namespace weft::test
