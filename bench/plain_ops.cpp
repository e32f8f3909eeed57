// The ops of the sweep, one call each. plain_ops.py has their twins, and sweep.py their dtypes and shapes.
#include <cmath>
#include <sstream>

#include "bench/passes.hpp"

namespace weft::bench {
namespace {

using Op = Tensor (*)(const Tensor& x, const Tensor& y);

Tensor gradient_of(const Tensor& x, Tensor (*op)(const Tensor&), const Tensor& cotangent) {
  const Tensor tracked = track(x);
  return vjp(op(tracked), {tracked}, cotangent)[0];
}

Tensor halved(const Tensor& x) { return max_pool(x, 2); }
Tensor halved_with_overlap(const Tensor& x) { return max_pool(x, 3, {.stride = 2, .padding = 1}); }

Tensor normalised(const Tensor& x) { return layer_norm(x); }
Tensor normalised_by_hand(const Tensor& x) {
  const Tensor centred = x - mean(x, -1, true);
  return centred / sqrt(mean(centred * centred, -1, true) + 1e-5);
}
Tensor shares(const Tensor& x) { return softmax(x); }
Tensor shares_by_hand(const Tensor& x) {
  const Tensor weights = exp(x - max(x, -1, true));
  return weights / sum(weights, -1, true);
}
Tensor gelu_by_hand(const Tensor& x) { return 0.5 * x * (1 + erf(x * std::sqrt(0.5))); }
Tensor entropy_gradient(const Tensor& x, const Tensor& labels) {
  const Tensor tracked = track(x);
  return grad(cross_entropy(tracked, labels), {tracked})[0];
}

Tensor power_gradient(const Tensor& x, const std::function<Tensor(const Tensor&)>& op) {
  const Tensor tracked = track(x);
  return grad(sum(square(op(tracked))), tracked);
}
/// At a matrix that is far from singular.
Tensor matrix_gradient(const Tensor& x, const std::function<Tensor(const Tensor&)>& op) {
  return power_gradient(x + 2 * x.size(-1) * eye(x.size(-1), x.size(-1), x.dtype()), op);
}

Tensor convolved(const Tensor& x, const Tensor& weight, int stride) {
  return conv(x, weight, {.stride = stride, .padding = weight.size(-1) / 2, .groups = x.size(1) / weight.size(1)});
}

// A table reads best a line to an op.
#define WEFT_OP(name, result) {#name, [](const Tensor& x, [[maybe_unused]] const Tensor& y) { return result; }}

const std::map<std::string, Op>& ops() {
  static const std::map<std::string, Op> all = {
      WEFT_OP(neg, -x),
      WEFT_OP(abs, abs(x)),
      WEFT_OP(floor, floor(x)),
      WEFT_OP(round, round(x)),
      WEFT_OP(square, square(x)),
      WEFT_OP(sqrt, sqrt(x)),
      WEFT_OP(exp, exp(x)),
      WEFT_OP(log, log(x)),
      WEFT_OP(sin, sin(x)),
      WEFT_OP(cos, cos(x)),
      WEFT_OP(tanh, tanh(x)),
      WEFT_OP(sinh, sinh(x)),
      WEFT_OP(asinh, asinh(x)),
      WEFT_OP(erf, erf(x)),
      WEFT_OP(sigmoid, sigmoid(x)),
      WEFT_OP(relu, relu(x)),
      WEFT_OP(gelu, gelu(x)),
      WEFT_OP(softplus, softplus(x)),
      WEFT_OP(leaky_relu, leaky_relu(x)),
      WEFT_OP(is_nan, is_nan(x)),
      WEFT_OP(clamp, clamp(x, 1, 2)),
      WEFT_OP(to_f32, cast(x, DType::f32)),
      WEFT_OP(to_f64, cast(x, DType::f64)),
      WEFT_OP(to_i64, cast(x, DType::i64)),
      WEFT_OP(to_u8, cast(x, DType::u8)),
      WEFT_OP(cube, pow(x, 3)),
      WEFT_OP(reciprocal, pow(x, -1)),
      WEFT_OP(root, pow(x, 0.5)),
      WEFT_OP(gamma, pow(x, 2.2)),
      WEFT_OP(pow, pow(x, y)),
      WEFT_OP(remainder, remainder(x, y)),
      WEFT_OP(add, x + y),
      WEFT_OP(multiply, x * y),
      WEFT_OP(divide, x / y),
      WEFT_OP(maximum, maximum(x, y)),
      WEFT_OP(less, x < y),
      WEFT_OP(equal, equal(x, y)),
      WEFT_OP(both, x & y),
      WEFT_OP(either, x | y),
      WEFT_OP(invert, !x),
      WEFT_OP(mask_fill, mask_fill(x, y, 0)),
      WEFT_OP(sum, sum(x)),
      WEFT_OP(mean, mean(x)),
      WEFT_OP(max, max(x)),
      WEFT_OP(sum_rows, sum(x, {-1})),
      WEFT_OP(max_rows, max(x, {-1})),
      WEFT_OP(prod_rows, prod(x, -1)),
      WEFT_OP(norm_rows, norm(x, -1)),
      WEFT_OP(var_rows, var(x, -1)),
      WEFT_OP(logsumexp_rows, logsumexp(x, -1)),
      WEFT_OP(argmax_rows, argmax(x, -1)),
      WEFT_OP(sum_columns, sum(x, {0})),
      WEFT_OP(max_columns, max(x, {0})),
      WEFT_OP(channel_mean, mean(x, {0, 2, 3})),
      WEFT_OP(global_mean, mean(x, {2, 3})),
      WEFT_OP(global_max, max(x, {2, 3})),
      WEFT_OP(global_avg_pool, avg_pool(x, {x.size(2), x.size(3)})),
      WEFT_OP(global_max_pool, max_pool(x, {x.size(2), x.size(3)})),
      WEFT_OP(softmax, softmax(x)),
      WEFT_OP(softmax_channels, softmax(x, 1)),
      WEFT_OP(log_softmax, log_softmax(x)),
      WEFT_OP(layer_norm, layer_norm(x)),
      WEFT_OP(cross_entropy, cross_entropy(x, y)),
      WEFT_OP(mse_loss, mse_loss(x, y)),
      WEFT_OP(layer_norm_gradient, gradient_of(x, normalised, y)),
      WEFT_OP(layer_norm_by_hand_gradient, gradient_of(x, normalised_by_hand, y)),
      WEFT_OP(softmax_gradient, gradient_of(x, shares, y)),
      WEFT_OP(softmax_by_hand_gradient, gradient_of(x, shares_by_hand, y)),
      WEFT_OP(gelu_gradient, gradient_of(x, gelu, y)),
      WEFT_OP(gelu_by_hand_gradient, gradient_of(x, gelu_by_hand, y)),
      WEFT_OP(cross_entropy_gradient, entropy_gradient(x, y)),
      WEFT_OP(transpose, transpose(x)),
      WEFT_OP(channels_last, permute(x, {0, 2, 3, 1})),
      WEFT_OP(flip, flip(x, {-1})),
      WEFT_OP(roll, roll(x, 3, -1)),
      WEFT_OP(every_other, slice(x, -1, 0, to_end, 2)),
      WEFT_OP(concat_rows, concat({x, y}, 0)),
      WEFT_OP(concat_columns, concat({x, y}, -1)),
      WEFT_OP(pad, pad(x, {2, 2}, {2, 2})),
      WEFT_OP(reflect, pad(x, {2, 2}, {2, 2}, Padding::reflection)),
      WEFT_OP(select_rows, index_select(x, 0, y)),
      WEFT_OP(select_columns, index_select(x, -1, y)),
      WEFT_OP(gather, gather(x, -1, y)),
      WEFT_OP(scatter_add, scatter_add(x, -1, y, x)),
      WEFT_OP(matmul, matmul(x, y)),
      WEFT_OP(matmul_transposed, matmul(x, transpose(y))),
      WEFT_OP(transposed_matmul, matmul(transpose(x), y)),
      WEFT_OP(solve, matrix_gradient(x, [&](const Tensor& a) { return solve(a, y); })),
      WEFT_OP(inverse, matrix_gradient(x, [](const Tensor& a) { return inverse(a); })),
      WEFT_OP(cholesky, matrix_gradient(x, [](const Tensor& a) { return cholesky(a + transpose(a)); })),
      WEFT_OP(slogdet, matrix_gradient(x, [](const Tensor& a) { return slogdet(a).logabsdet; })),
      WEFT_OP(qr, matrix_gradient(x, [](const Tensor& a) { return qr(a).r; })),
      WEFT_OP(eigh, matrix_gradient(x, [](const Tensor& a) { return eigh(a + transpose(a)).values; })),
      WEFT_OP(svd, matrix_gradient(x, [](const Tensor& a) { return svd(a).s; })),
      WEFT_OP(fft, power_gradient(x, [](const Tensor& z) { return fft(z); })),
      WEFT_OP(rfft, power_gradient(x, [](const Tensor& signal) { return rfft(signal); })),
      WEFT_OP(conv, convolved(x, y, 1)),
      WEFT_OP(strided_conv, convolved(x, y, 2)),
      WEFT_OP(avg_pool, avg_pool(x, 2)),
      WEFT_OP(max_pool, halved(x)),
      WEFT_OP(overlapping_max_pool, halved_with_overlap(x)),
      WEFT_OP(max_pool_gradient, gradient_of(x, halved, y)),
      WEFT_OP(overlapping_max_pool_gradient, gradient_of(x, halved_with_overlap, y)),
  };
  return all;
}

#undef WEFT_OP

/// Noise from a formula that plain_ops.py shares. An index stays below `limit`.
Tensor noise(const Shape& shape, const std::string& kind, std::uint32_t seed, std::int64_t limit) {
  std::vector<double> values(zeros(shape).numel());
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    const std::uint32_t mixed = (i + seed) * 2654435761U;
    values[i] = ((mixed ^ mixed >> 15) * 2246822519U >> 8) * 0x1p-24;
  }
  const Tensor unit = from_data(values, shape);
  if (kind == "bool") return unit < 0.5;
  if (kind == "index") return cast(unit * limit, DType::i64);
  if (kind[0] == 'f') return cast(unit * 3 + 0.25, kind == "f32" ? DType::f32 : DType::f64);
  return cast(unit * 100 + 1, kind == "u8" ? DType::u8 : kind == "i32" ? DType::i32 : DType::i64);
}

}  // namespace

Pass plain_pass(const cases::Case& workload) {
  Tensors in;
  std::istringstream kinds(workload.options.at("kinds"));
  for (const Tensor& sizes : workload.numbered("in")) {
    const auto values = sizes.data<std::int64_t>();
    std::string kind;
    std::getline(kinds, kind, ',');
    in.push_back(noise(std::vector(values.begin(), values.end()), kind, in.size() * 12345, workload.list("limit")[0]));
  }
  eval(in);
  const auto run = [in, op = ops().at(workload.options.at("function"))] { return Tensors{op(in.front(), in.back())}; };
  return {"forward", [in] { return in; }, run, [run] { return Tensors{cast(run()[0], DType::f32)}; }};
}

}  // namespace weft::bench
