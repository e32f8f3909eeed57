#include "oracle/runner/model_ops.hpp"

#include <algorithm>

namespace weft::cases {
namespace {

using In = const Tensors&;
using Row = const Case&;
using Calls = std::map<std::string, std::function<Tensor(In, Row)>>;

int axis_of(Row row) { return static_cast<int>(row.number("axis")); }
std::int64_t count_of(Row row, const std::string& key) { return row.list(key)[0]; }

Tensor joined_backwards(Tensors pieces, int axis) {
  std::ranges::reverse(pieces);
  return concat(pieces, axis);
}

Tensor end_to_end(Tensors parts) {
  for (Tensor& part : parts) part = flatten(part);
  return concat(parts);
}

Tensor weight_at(In x, std::size_t i) { return i < x.size() ? detach(x[i]) : Tensor(); }

Tensor toy_layer(In x) { return tanh(matmul(x[0], x[1])) * sum(x[1]); }
Tensor toy_loss(In x) { return sum(square(toy_layer(x))); }

Calls elementwise_calls() {
  Calls calls = {
      {"elu", [](In x, Row row) { return elu(x[0], row.number("alpha")); }},
      {"atan2", [](In x, Row) { return atan2(x[0], x[1]); }},
      {"number_pow", [](In x, Row) { return pow(2.5, x[0]); }},
  };
  const std::map<std::string, Tensor (*)(const Tensor&)> unary = {
      {"erf", erf},     {"expm1", expm1},    {"tan", tan},     {"atan", atan},
      {"sinh", sinh},   {"cosh", cosh},      {"asinh", asinh}, {"sign", sign},
      {"log1p", log1p}, {"asin", asin},      {"acos", acos},   {"atanh", atanh},
      {"rsqrt", rsqrt}, {"acosh", acosh},    {"silu", silu},   {"gelu_tanh", gelu_tanh},
      {"det", det},     {"inverse", inverse}};
  for (const auto& entry : unary) calls[entry.first] = [function = entry.second](In x, Row) { return function(x[0]); };
  return calls;
}

Calls axis_calls() {
  return {
      {"logsumexp", [](In x, Row row) { return logsumexp(x[0], row.list("axes"), row.flag("keep_axes")); }},
      {"var",
       [](In x, Row row) { return var(x[0], row.list("axes"), row.flag("keep_axes"), row.number("correction", 1)); }},
      {"norm", [](In x, Row row) { return norm(x[0], row.list("axes"), row.flag("keep_axes")); }},
      {"any", [](In x, Row row) { return any(x[0] > 1.5, row.list("axes"), row.flag("keep_axes")); }},
      {"all", [](In x, Row row) { return all(x[0] < 1.5, row.list("axes"), row.flag("keep_axes")); }},
      {"prod", [](In x, Row row) { return prod(x[0], row.list("axes"), row.flag("keep_axes")); }},
      {"argmin", [](In x, Row row) { return argmin(x[0], axis_of(row)); }},
      {"cumsum", [](In x, Row row) { return cumsum(x[0], axis_of(row)); }},
      {"cumprod", [](In x, Row row) { return cumprod(x[0], axis_of(row)); }},
      {"sort", [](In x, Row row) { return sort(x[0], axis_of(row), row.flag("descending")); }},
      {"argsort", [](In x, Row row) { return argsort(x[0], axis_of(row), row.flag("descending")); }},
      {"topk",
       [](In x, Row row) {
         const auto [values, indices] = topk(x[0], count_of(row, "k"), axis_of(row), row.flag("largest"));
         return stack({values, indices});
       }},
      {"split",
       [](In x, Row row) {
         const Shape sizes = row.list("sizes");
         return joined_backwards(sizes.empty() ? split(x[0], count_of(row, "size"), axis_of(row))
                                               : split(x[0], std::vector(sizes.begin(), sizes.end()), axis_of(row)),
                                 axis_of(row));
       }},
      {"chunk",
       [](In x, Row row) { return joined_backwards(chunk(x[0], count_of(row, "count"), axis_of(row)), axis_of(row)); }},
      {"roll", [](In x, Row row) { return roll(x[0], row.list("shifts"), row.list("axes")); }},
      {"repeat", [](In x, Row row) { return repeat(x[0], row.list("counts")); }},
      {"tril", [](In x, Row row) { return tril(x[0], count_of(row, "diagonal")); }},
      {"triu", [](In x, Row row) { return triu(x[0], count_of(row, "diagonal")); }},
      {"one_hot", [](In x, Row row) { return one_hot(cast(x[0], DType::u8), count_of(row, "classes")); }},
      {"meshgrid", [](In x, Row) { return stack(meshgrid(x)); }},
  };
}

Calls network_calls() {
  return {
      {"einsum", [](In x, Row row) { return einsum(row.options.at("equation"), x); }},
      {"solve", [](In x, Row) { return solve(x[0], x[1]); }},
      {"adaptive_avg_pool", [](In x, Row row) { return adaptive_avg_pool(x[0], row.list("size")); }},
      {"attention",
       [](In x, Row row) {
         AttentionOptions options = {.causal = row.flag("causal") ? Causal::first_key : Causal::none};
         if (x.size() > 3) options.mask = row.flag("boolean") ? x[3] > 0 : x[3];
         if (row.flag("scale")) options.scale = row.number("scale");
         return attention(x[0], x[1], x[2], options);
       }},
      {"huber_loss", [](In x, Row row) { return huber_loss(x[0], x[1], row.number("delta")); }},
      {"binary_cross_entropy",
       [](In x, Row) {
         return binary_cross_entropy_with_logits(x[0], x[1],
                                                 {.weight = weight_at(x, 2), .pos_weight = weight_at(x, 3)});
       }},
      {"cross_entropy",
       [](In x, Row row) {
         return cross_entropy(x[0], x[1].rank() == x[0].rank() ? x[1] : cast(x[1], DType::i32),
                              {.weight = weight_at(x, 2), .label_smoothing = row.number("label_smoothing")});
       }},
      {"vmap", [](In x, Row) { return vmap(toy_layer)(x); }},
      {"vmap_gradient",
       [](In x, Row) { return vmap([](In one) { return grad(toy_loss(one), {one[0]})[0]; }, {std::nullopt, 1})(x); }},
      {"jacobian", [](In x, Row) { return end_to_end(jacobian(toy_layer, x)); }},
      {"jacobian_tall",
       [](In x, Row) {
         const Tensor ramp = reshape(arange(40, x[0].dtype()), {10, 4}) / 9;
         return jacobian([&](In p) { return sin(ramp * select(p[0], 0, 0)) * select(p[0], 0, 1); }, x)[0];
       }},
      {"hessian",
       [](In x, Row) {
         const std::vector<Tensors> blocks = hessian(toy_loss, x);
         return concat({end_to_end(blocks[0]), end_to_end(blocks[1])});
       }},
  };
}

Calls science_calls() {
  return {
      {"cholesky", [](In x, Row) { return cholesky(x[0] + transpose(x[0])); }},
      {"slogdet", [](In x, Row) { return end_to_end({slogdet(x[0]).sign, slogdet(x[0]).logabsdet}); }},
      {"solve_triangular",
       [](In x, Row row) {
         return solve_triangular(x[0], x[1], row.flag("upper"), row.flag("left"), row.flag("unitriangular"));
       }},
      {"qr", [](In x, Row) { return end_to_end({qr(x[0]).q, qr(x[0]).r}); }},
      {"lstsq", [](In x, Row) { return lstsq(x[0], x[1]); }},
      {"eigh",
       [](In x, Row) {
         const auto [values, vectors] = eigh(x[0] + transpose(x[0]));
         return end_to_end({values, vectors * slice(vectors, -2, 0, 1)});
       }},
      {"svd",
       [](In x, Row) {
         const auto [u, s, vh] = svd(x[0]);
         return end_to_end({s, u * transpose(slice(vh, -1, 0, 1)), vh * transpose(slice(u, -2, 0, 1))});
       }},
      {"fft", [](In x, Row row) { return fft(x[0], row.list("axes")); }},
      {"ifft", [](In x, Row row) { return ifft(x[0], row.list("axes")); }},
      {"rfft", [](In x, Row row) { return rfft(x[0], row.list("axes")); }},
      {"irfft", [](In x, Row row) { return irfft(x[0], count_of(row, "n"), row.list("axes")); }},
  };
}

const Calls& all_calls() {
  static const Calls calls = [] {
    Calls joined = elementwise_calls();
    joined.merge(axis_calls());
    joined.merge(network_calls());
    joined.merge(science_calls());
    return joined;
  }();
  return calls;
}

}  // namespace

bool is_model_op(const std::string& op) { return op == "conv_transpose" || all_calls().contains(op); }

Function model_op(const Case& row, Impl impl) {
  if (row.op != "conv_transpose") return [row](In x) { return cast(all_calls().at(row.op)(x, row), x[0].dtype()); };
  const ConvTransposeOptions options = {.stride = row.list("stride", 1),
                                        .dilation = row.list("dilation", 1),
                                        .padding = row.list("padding", 0),
                                        .output_padding = row.list("output_padding", 0),
                                        .groups = row.list("groups", 1)[0],
                                        .impl = impl};
  return [options](In x) { return conv_transpose(x[0], x[1], options); };
}

}  // namespace weft::cases
