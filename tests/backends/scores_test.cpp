// Attention as chains of scores, however it is written.
#include <cmath>

#include "against_reference.hpp"

namespace weft::test {
namespace {

using Weigh = std::function<Tensor(const Tensor& scores)>;

Tensors drawn_heads(std::mt19937& random, const Shape& queries, const Shape& keys, DType dtype = DType::f32) {
  return {track(uniform(random, queries, dtype)), track(uniform(random, keys, dtype)),
          track(uniform(random, keys, dtype))};
}

Tensor attended(const Tensors& in, const Weigh& weigh) { return matmul(weigh(matmul(in[0], transpose(in[1]))), in[2]); }

/// How far each key lies after each query.
Tensor distances(const Tensor& scores) { return arange(scores.size(-1)) - unsqueeze(arange(scores.size(-2)), 1); }

int count_of(const std::string& text, const std::string& word) {
  int count = 0;
  for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST_CASE("attention by hand is two chains, which skip only what minus infinity hides") {
  std::mt19937 random(1);
  const Tensor lengths = tensor({130, 17}, {2, 1, 1, 1}), slopes = uniform(random, {3, 1, 1});
  const Tensor stored = evaluated(tril(ones({150, 150})));
  const auto hidden = [](const Tensor& s, const Tensor& mask) { return mask_fill(s, mask, -HUGE_VAL); };
  const auto own_softmax = [](const Tensor& s) {
    const Tensor weights = exp(s - max(s, -1, true));
    return weights / sum(weights, -1, true);
  };
  const std::vector<std::pair<bool, Weigh>> forms = {
      {false, [](const Tensor& s) { return softmax(s / 4); }},
      {false, [](const Tensor& s) { return softmax(mask_fill(s, distances(s) > 0, -2)); }},
      {false, [&](const Tensor& s) { return softmax(tanh(hidden(s, distances(s) > 0))); }},
      {false, [&](const Tensor& s) { return softmax(hidden(s, distances(s) > 0)) + 0.01; }},
      {true, [&](const Tensor& s) { return softmax(hidden(s / 4, distances(s) > 0)); }},
      {true, [&](const Tensor& s) { return softmax(hidden(s, distances(s) < 0) * 0.3); }},
      {true, [&](const Tensor& s) { return own_softmax(hidden(5 * tanh(s / 5), abs(distances(s)) > 20)); }},
      {true, [&](const Tensor& s) { return softmax(hidden(s + slopes * distances(s), equal(stored, 0))); }},
      {true, [&](const Tensor& s) { return softmax(s + log(stored)); }},
      {true, [&](const Tensor& s) { return softmax(hidden(hidden(s, distances(s) > 0), arange(150) >= lengths)); }},
      {true, [&](const Tensor& s) { return dropout(softmax(where(distances(s) <= 0, s, -HUGE_VAL)), 0.3); }}};
  for (const DType dtype : {DType::f32, DType::f64}) {
    const Tensors in = drawn_heads(random, {2, 3, 150, 20}, {2, 3, 150, 20}, dtype);
    for (std::size_t form = 0; form < forms.size(); ++form) {
      CAPTURE(dtype, form);
      const auto build = [&] {
        manual_seed(1);
        return with_gradients(attended(in, forms[form].second), in);
      };
      check_against_reference(build);
      const std::string plan = explain(build());
      CHECK(count_of(plan, "scores 900") == 2);
      CHECK(count_of(plan, "masked scores") == (forms[form].first ? 2 : 0));
    }
  }
}

TEST_CASE("attention is right at any lengths, with heads that are views, and with rows that see nothing") {
  std::mt19937 random(2);
  for (int turn = 0; turn < 40; ++turn) {
    const std::int64_t heads = between(random, 1, 3), queries = between(random, 16, 200),
                       keys = between(random, 16, 200);
    const std::int64_t features = between(random, 1, 70);
    CAPTURE(turn, heads, queries, keys, features);
    const Tensor q = track(uniform(random, {2, queries, heads, features}));
    const Tensor both = track(uniform(random, {2, keys, 2, heads, features}));
    const auto part = [&](int i) { return transpose(select(both, 2, i), 1, 2); };
    const Tensor mask = turn % 3 == 0 ? uniform(random, {2, 1, queries, keys}) > 0.95 : Tensor();
    const AttentionOptions options = {.causal = turn % 2 == 0 ? Causal::last_key : Causal::first_key, .mask = mask};
    check_against_reference(
        [&] { return with_gradients(attention(transpose(q, 1, 2), part(0), part(1), options), {q, both}); });
  }
}

TEST_CASE("scores that others read, and second derivatives, are right too") {
  std::mt19937 random(3);
  const Tensors in = drawn_heads(random, {2, 64, 8}, {2, 80, 8});
  const Tensor bias = track(uniform(random, {64, 80}));
  check_against_reference([&] {
    const Tensor weights = softmax(matmul(in[0], transpose(in[1])));
    return Tensors{weights, matmul(weights, in[2])};
  });
  check_against_reference(
      [&] { return with_gradients(attention(in[0], in[1], in[2], {.mask = bias}), {in[0], bias}); });
  check_against_reference([&] {
    const Tensors slopes = with_gradients(attention(in[0], in[1], in[2], {.causal = Causal::last_key}), in);
    return grad(sum(square(slopes[0])) + sum(square(slopes[1])), in);
  });
  check_against_reference([&] {
    const Tensor once = attention(in[0], in[1], in[2]);
    return with_gradients(attention(once, in[1], in[2]) + attention(once, in[0], once), in);
  });
}

TEST_CASE("attention's memory grows with the tokens, also if the loss is read first") {
  const auto peak_at = [](std::int64_t tokens, bool reads_loss) {
    std::mt19937 random(4);
    const Tensors in = drawn_heads(random, {tokens, 16}, {tokens, 16});
    const Tensor loss =
        sum(square(attended(in, [](const Tensor& s) { return softmax(mask_fill(s, distances(s) > 0, -HUGE_VAL)); })));
    if (reads_loss) eval({loss});
    return cost_on_one_thread(grad(loss, in)).peak_bytes;
  };
  // Both sizes are cut into the most parts, each of which has its own sums.
  for (const bool reads_loss : {false, true}) CHECK(2 * peak_at(16384, reads_loss) < 5 * peak_at(8192, reads_loss));
}

TEST_CASE("a product reads heads and windows where they lie") {
  std::mt19937 random(5);
  const Tensor all = uniform(random, {40, 3, 4, 8});
  for (const int first : {0, 1}) {
    const auto heads = [&](int i) { return transpose(select(all, 1, first + i), 0, 1); };
    const auto build = [&] {
      return Tensors{matmul(heads(0), transpose(slice(heads(1), 1, 5 + first, 35 + first, 2)))};
    };
    CHECK(cost_of(build()).kernels == 1);
    check_against_reference(build);
  }
}

}  // namespace
}  // namespace weft::test
