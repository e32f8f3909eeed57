// A convolution's error is small beside the inputs in each result's own window, whatever lies next to it.
#include <cmath>

#include "checks.hpp"

namespace weft::test {
namespace {

/// Each of the result and both gradients, against f64, as a share of the sum of its terms' sizes. A pixel's size is its
/// mean magnitude over the channels.
void check_within_windows(const Function& layer, const Tensor& image, const Tensor& weight, const Tensor& cotangent) {
  const auto run = [&](const auto& changed) {
    return result_and_gradients(layer, {changed(image), changed(weight)}, changed(cotangent));
  };
  const Tensors found = run([](const Tensor& x) { return x; });
  const Tensors exact = run([](const Tensor& x) { return cast(x, DType::f64); });
  const Tensors sizes = run([](const Tensor& x) { return expand(mean(abs(cast(x, DType::f64)), 1, true), x.shape()); });
  for (std::size_t i = 0; i < found.size(); ++i) {
    CAPTURE(i);
    CHECK(sum(!(abs(found[i] - exact[i]) <= 1e-4 * sizes[i])).item() == 0);
  }
}

Tensor column_is(const Tensor& x, std::int64_t first, std::int64_t last) {
  return (arange(x.size(-1)) >= first) & (arange(x.size(-1)) < last);
}

TEST_CASE("huge values and zeros stay within their windows, in conv and conv_transpose") {
  std::mt19937 random(1);
  struct Layer {
    Shape image, weight, padding;
  };
  for (const Layer& layer : {Layer{{2, 16, 16, 16}, {16, 16, 3, 3}, 1},
                             {{2, 64, 21, 75}, {64, 64, 3, 3}, 1},
                             {{1, 130, 14, 38}, {130, 130, 3, 3}, 0},
                             {{1, 48, 12, 62}, {48, 48, 3, 3}, 2},
                             {{1, 40, 3, 12, 64}, {40, 40, 3, 3, 3}, 1}}) {
    const bool is_transposed = GENERATE(false, true);
    CAPTURE(layer.image, is_transposed);
    const Function f = [&](const Tensors& x) {
      return is_transposed ? conv_transpose(x[0], x[1], {.padding = layer.padding})
                           : conv(x[0], x[1], {.padding = layer.padding});
    };
    const Tensor image = uniform(random, layer.image), weight = uniform(random, layer.weight);
    const Tensor slopes = uniform(random, f({image, weight}).shape());
    const Tensor no_data = where(column_is(image, 0, 10), image, -1e9);
    for (const std::int64_t used : {7, 9, 10})
      check_within_windows(f, no_data, weight, where(column_is(slopes, 0, used), slopes, 0));
    check_within_windows(f, where(column_is(image, 5, 11), 0, abs(image)), abs(weight), slopes);
    check_within_windows(f, image * 1e-25, weight, where(column_is(slopes, 6, 7), 1e8, 1) * slopes);
    const Tensor is_rare = uniform(random, image_of(1, 1, {layer.image[-2], layer.image[-1]})) > 0.99;
    check_within_windows(f, where(reshape(is_rare, {layer.image[-2], -1}), 1e6, 1) * image, weight, slopes);
  }
}

TEST_CASE("one result of conv depends on nine pixels, and on four taps in a corner") {
  std::mt19937 random(2);
  const Tensor image = track(uniform(random, {1, 64, 24, 24})), weight = track(uniform(random, {64, 64, 3, 3}));
  const auto touched = [&](std::int64_t at, const Tensor& input) {
    const Tensor result = select(select(conv(image, weight, {.padding = 1}), 3, at), 2, at);
    return sum(max(abs(grad(sum(result), {input})[0]), {0, 1}) > 0).item();
  };
  CHECK(touched(6, image) == 9);
  CHECK(touched(6, weight) == 9);
  CHECK(touched(0, image) == 4);
  CHECK(touched(0, weight) == 4);
  const Tensor pixel = select(select(conv(relu(image), weight, {.padding = 1}), 3, 9), 2, 9);
  CHECK(min(grad(sum(pixel), {weight})[0]).item() == 0);
}

TEST_CASE("a tap that is 0 in every filter reads nothing") {
  std::mt19937 random(4);
  const Tensor image = track(uniform(random, {1, 64, 24, 24}));
  const Tensor causal = uniform(random, {64, 64, 3, 3}) * (reshape(arange(9), {3, 3}) < 4);
  const Tensor pixel = select(select(conv(image, causal, {.padding = 1}), 3, 6), 2, 6);
  CHECK(sum(max(abs(grad(sum(pixel), {image})[0]), {0, 1}) > 0).item() == 4);
}

TEST_CASE("windows that are summed on their own get the epilogue, and the others keep Winograd's method") {
  std::mt19937 random(3);
  const Tensor whole = round(2 * uniform(random, {2, 64, 24, 80}));
  const Tensor image = evaluated(where(column_is(whole, 0, 5), 0, whole));
  const Tensor weight = evaluated(round(2 * uniform(random, {64, 64, 3, 3}))), bias = uniform(random, {64, 1, 1});
  const Tensor plain = evaluated(conv(image, weight, {.padding = 1}));
  CHECK(max(abs(slice(plain, 3, 0, 4))).item() == 0);
  CHECK(relative_error(plain, round(plain)) > 0);
  check_close(relu(conv(image, weight, {.padding = 1}) + bias), relu(plain + bias));
}

}  // namespace
}  // namespace weft::test
