// What attention or a loss masks out reaches no result and no gradient.
#include <cmath>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

Tensors with_gradients(const Tensor& result, const Tensors& inputs) {
  Tensors all = grad(sum(square(result)), inputs);
  all.push_back(result);
  return all;
}

void check_all_close(const Tensors& found, const Tensors& expected) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK(all(is_finite(found[i])).item() == 1);
    check_close(found[i], expected[i], 1e-6);
  }
}

TEST_CASE("attention hides keys that no query sees, and queries that see no key") {
  std::mt19937 random(1);
  const double junk = GENERATE(NAN, INFINITY);
  const Tensor q = uniform(random, {2, 3, 4}), k = uniform(random, {2, 5, 4}), v = uniform(random, {2, 5, 2});
  const auto check = [&](const AttentionOptions& options, const Tensor& is_query, const Tensor& is_key) {
    const auto run = [&](double filler) {
      const auto filled = [&](const Tensor& x, const Tensor& is_kept) {
        return track(where(unsqueeze(is_kept, -1), x, filler));
      };
      const Tensors in = {filled(q, is_query), filled(k, is_key), filled(v, is_key)};
      return with_gradients(attention(in[0], in[1], in[2], options), in);
    };
    check_all_close(run(junk), run(1));
    const Tensor keys = where(unsqueeze(is_key, -1), k, junk), values = where(unsqueeze(is_key, -1), v, junk);
    check_close(attention(q, keys, values, options), run(1).back(), 1e-6);
  };
  const Tensor every = arange(3) < 3, is_key = arange(5) < tensor({2, 4}, {2, 1}), later = arange(5) > 0;
  check({.mask = unsqueeze(is_key, 1)}, every, is_key);
  check({.mask = where(unsqueeze(is_key, 1), 0.5, -INFINITY)}, every, is_key);
  check({.causal = Causal::first_key}, every, arange(5) < 3);
  check({.causal = Causal::first_key, .mask = later}, arange(3) > 0, later & (arange(5) < 3));
}

TEST_CASE("MultiheadAttention hides NaN in padding from real tokens and from its weights") {
  std::mt19937 random(2);
  const bool is_batch_first = GENERATE(false, true), is_crossed = GENERATE(false, true);
  const nn::MultiheadAttention attend(4, 2, {.batch_first = is_batch_first});
  const Tensor tokens = uniform(random, {2, 3, 4}), queries = uniform(random, {2, 3, 4});
  const Tensor is_padding = arange(3) >= tensor({2, 1}, {2, 1});
  const auto laid_out = [&](const Tensor& x) { return is_batch_first ? x : transpose(x, 0, 1); };
  const auto run = [&](double filler) {
    const Tensor x = track(laid_out(mask_fill(tokens, unsqueeze(is_padding, 2), filler)));
    const Tensor y = attend(is_crossed ? laid_out(queries) : x, x, x, {.key_padding_mask = is_padding});
    return with_gradients(mask_fill(laid_out(y), unsqueeze(is_padding, 2), 0),
                          {x, attend.in_proj_weight, attend.in_proj_bias, attend.out_proj.weight});
  };
  check_all_close(run(NAN), run(0.5));
}

TEST_CASE("label smoothing leaves out a masked class") {
  const Tensor logits = track(tensor({1, -2, 0.5, 3}, {2, 2})), labels = tensor({0, 1}, {2}, DType::i64);
  const Tensor masked = pad(logits, 0, 1, Padding::zeros, -INFINITY), weight = tensor({2, 1, 5}, {3});
  const auto loss = [&](const Tensor& scores, bool are_probabilities) {
    const Tensor targets = are_probabilities ? cast(one_hot(labels, scores.size(1)), DType::f32) : labels;
    const CrossEntropyOptions options = {.weight = slice(weight, 0, 0, scores.size(1)), .label_smoothing = 0.1};
    return with_gradients(cross_entropy(scores, targets, options), {logits});
  };
  for (const bool are_probabilities : {false, true})
    check_all_close(loss(masked, are_probabilities), loss(logits, are_probabilities));
}

}  // namespace
}  // namespace weft::test
