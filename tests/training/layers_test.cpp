// Modules, and the edges of the losses that PyTorch's values do not reach.
#include <cmath>

#include "support/tensors.hpp"

using namespace weft;
using namespace weft::test;

namespace {

struct Block : nn::Module {
  nn::Linear linear = add("linear", nn::Linear(3, 2));
  nn::Dropout drop = add("drop", nn::Dropout(0.5));
};

struct Network : nn::Module {
  Parameter gain = add("gain", Parameter(ones({})));
  Block block = add("block", Block());
  Parameter tied = add("tied", block.linear.bias);
  using Module::add;
};

}  // namespace

TEST_CASE("a module names its parameters by their path, and its copies share them and the training flag") {
  const Network network;
  std::vector<std::string> names;
  for (const auto& [name, value] : network.state()) names.push_back(name);
  CHECK(names == std::vector<std::string>{"block.linear.bias", "block.linear.weight", "gain", "tied"});
  REQUIRE(network.parameters().size() == 3);
  CHECK(network.parameters()[1].shape() == Shape{2, 3});

  Network copy = network;
  copy.gain.assign(full({}, 7));
  CHECK(network.state().at("gain").item() == 7);
  CHECK(min(network.block.drop(ones(100))).item() == 0);
  copy.set_training(false);
  CHECK(!network.is_training());
  check_close(network.block.drop(ones(100)), ones(100));

  check_error([&] { copy.add("gain", Block()); }, {"add", "gain"});
  check_error([&] { copy.add("block.linear", Block()); }, {"add", "block.linear"});
  check_error([&] { copy.add("", Block()); }, {"add", "name"});
  check_error([&] { copy.add("self", network); }, {"add", "self"});
}

TEST_CASE("load_state converts dtypes, and loads all or nothing") {
  Block block;
  block.load_state({{"linear.weight", ones({2, 3}, DType::f64)}, {"linear.bias", zeros(2)}});
  check_close(block.linear(tensor({1, 2, 3}, 3)), tensor({6, 6}, 2));

  check_error([&] { block.load_state({{"linear.weight", zeros({3, 2})}, {"other", ones(1)}}); },
              {"load_state", "missing 'linear.bias'", "extra 'other'", "'linear.weight' of shape [3, 2]", "[2, 3]"});
  const Tensor fails_late = index_select(ones({2, 3}), 0, tensor({0, 9}, 2, DType::i64));
  check_error([&] { block.load_state({{"linear.weight", fails_late}, {"linear.bias", ones(2)}}); }, {"9"});
  check_values(block.linear(tensor({1, 2, 3}, 3)), {6, 6});
}

TEST_CASE("layers start from PyTorch's distributions") {
  manual_seed(1);
  const nn::Linear linear(100, 200);
  const nn::Conv grouped(8, 200, {5, 5}, {.groups = 2});
  CHECK(grouped.weight.shape() == Shape{200, 4, 5, 5});
  for (const Parameter& p : {linear.weight, linear.bias, grouped.weight, grouped.bias}) {
    CHECK(max(p).item() == Approx(0.1).epsilon(0.05));
    CHECK(min(p).item() == Approx(-0.1).epsilon(0.05));
    CHECK(mean(abs(p)).item() == Approx(0.05).epsilon(0.15));
  }
}

TEST_CASE("layers compute what their parts do, for any leading axes and dtype") {
  manual_seed(2);
  const Tensor x = randn({2, 4, 3}, DType::f64);
  const nn::Linear linear(3, 5);
  check_close(linear(x), matmul(x, transpose(linear.weight)) + linear.bias, 1e-12);
  check_close(linear(arange(3)), linear(arange(3, DType::f32)));
  CHECK(linear(zeros({0, 3})).shape() == Shape{0, 5});
  CHECK_THAT([&](const Tensors& in) { return tanh(linear(in[0])); }, passes_gradcheck({x}, {.order = 2}));

  const nn::Conv strided(4, 2, 2, {.stride = 2, .padding = 1});
  check_close(strided(x), conv(x, strided.weight, {.stride = 2, .padding = 1}) + unsqueeze(strided.bias, 1));

  nn::LayerNorm norm(3);
  check_close(norm(x), layer_norm(x));
  norm.load_state({{"weight", full(3, 2)}, {"bias", arange(3)}});
  check_close(norm(x), 2 * layer_norm(x) + arange(3));

  check_error([&] { linear(ones({2, 4})); }, {"Linear", "3", "[2, 4]"});
  check_error([&] { linear(Tensor()); }, {"Linear"});
  check_error([&] { norm(ones({2, 1})); }, {"LayerNorm", "[2, 1]"});
  check_error([] { nn::Linear(-1, 2); }, {"Linear", "-1"});
  check_error([] { nn::Conv(3, 4, {3, 3}, {.groups = 2}); }, {"Conv", "groups"});
  check_error([] { nn::Conv(3, 4, {3, 0}); }, {"Conv", "window"});
  check_error([] { nn::Dropout(1.5); }, {"Dropout", "1.5"});
}

TEST_CASE("dropout keeps the mean, and its gradient uses the same mask") {
  manual_seed(3);
  const Tensor x = track(ones(20000)), dropped = dropout(x, 0.75);
  CHECK(mean(equal(dropped, 0)).item() == Approx(0.75).margin(0.01));
  CHECK(max(dropped).item() == 4);
  check_close(grad(sum(dropped), {x})[0], dropped);
  check_values(dropout(tensor({1, INFINITY}, 2), 1), {0, 0});
  check_values(dropout(tensor({1, 2}, 2), 0), {1, 2});
  check_error([&] { dropout(x, NAN); }, {"dropout"});
}

TEST_CASE("losses at their edges") {
  const Tensor x = track(tensor({1, NAN, 3}, 3)), loss = masked_mean(x, is_finite(x));
  CHECK(loss.item() == 2);
  check_values(grad(loss, {x})[0], {0.5, 0, 0.5});
  check_values(grad(masked_mean(x, x > 5), {x})[0], {0, 0, 0});

  CHECK(mse_loss(tensor({0, 255}, 2, DType::u8), tensor({255}, {}, DType::u8)).item() == 255 * 255 / 2.0);
  const Tensor logits = track(tensor({0, -INFINITY, 0}, {1, 3})), entropy = cross_entropy(logits, zeros(1, DType::u8));
  CHECK(entropy.item() == Approx(std::log(2)));
  check_values(grad(entropy, {logits})[0], {-0.5, 0, 0.5}, 1e-6);

  CHECK(smoothness(tensor({0, 2, 2}, {1, 1, 1, 3})).item() == 2);
  check_values(jacobian_determinant(tensor({0, -2, -4, 0, 0, 0}, {1, 2, 1, 3})), {-1, -1, -1});
  check_values(integrate_velocity(full({1, 1, 3}, 1.5)), {1.5, 1.5, 1.5});
  const Tensor bytes = tensor({0, 200, 90, 255}, {1, 1, 4}, DType::u8);
  check_values(local_ncc(bytes, bytes, 3), {1, 1, 1, 1}, 1e-5);
}

TEST_CASE("losses refuse bad input, under their own name") {
  const Tensor image = ones({1, 2, 4, 4}), logits = rand({2, 3});
  check_error([] { mse_loss(ones({4, 1}), ones(4)); }, {"mse_loss", "[4, 1]", "[4]"});
  check_error([] { l1_loss(ones(2), Tensor()); }, {"l1_loss"});
  check_error([&] { cross_entropy(logits, ones(2)); }, {"cross_entropy", "integer labels [2]"});
  check_error([&] { cross_entropy(ones({2, 0}), arange(2)); }, {"cross_entropy", "class"});
  check_error([&] { cross_entropy(logits, arange(2) + 2).item(); }, {"cross_entropy", "got 3"});
  check_error([&] { cross_entropy(logits, arange(2) - 1).item(); }, {"cross_entropy", "got -1"});
  check_error([&] { masked_mean(logits, logits); }, {"masked_mean", "boolean"});
  check_error([&] { masked_mean(ones(3), logits > 0); }, {"masked_mean", "[2, 3]"});
  check_error([&] { local_ncc(image, image, 0); }, {"local_ncc: expected", "window"});
  check_error([&] { ssim(image, ones({1, 2, 4, 1})); }, {"ssim", "[1, 2, 4, 1]"});
  check_error([&] { smoothness(logits); }, {"smoothness", "[2, 3]"});
  check_error([&] { integrate_velocity(image, -1); }, {"integrate_velocity", "-1"});
  check_error([&] { jacobian_determinant(ones({1, 3, 4, 4})); }, {"jacobian_determinant", "[1, 3, 4, 4]"});
  check_error([&] { layer_norm(logits, -1); }, {"layer_norm", "epsilon"});
  check_error([&] { layer_norm(ones({2, 8}), 8); }, {"layer_norm", "last axis"});
}

TEST_CASE("local_ncc stays within 0 to 1, and finds a shift, on an image from 0 to 255") {
  manual_seed(3);
  // Saturated over wide areas, where f32 cannot tell the variance from 0.
  const Tensor image = clamp(200 + 2000 * gaussian_blur(randn({1, 1, 96, 96}), 5), 0, 253.7);
  const auto shifted = [&](const Tensor& shift) {
    return flow_sample(image, expand(shift, {1, 2, 96, 96}), {.padding = Padding::border});
  };
  const Tensor target = shifted(tensor({1.5, -1.25}, {1, 2, 1, 1}));
  for (const Tensor& other : {image, target}) {
    CHECK(min(local_ncc(image, other)).item() >= 0);
    CHECK(max(local_ncc(image, other)).item() <= 1);
  }
  const Parameter shift(zeros({1, 2, 1, 1}));
  Adam adam({shift}, {.learning_rate = 0.05});
  for (int step = 0; step < 200; ++step) adam.step(-mean(local_ncc(shifted(shift), target)));
  check_values(shift, {1.5, -1.25}, 0.1);
}

TEST_CASE("tied parameters load from any one of their names, and must agree") {
  struct Tied : nn::Module {
    Parameter embedding = add("embedding", Parameter(zeros(2)));
    Parameter head = add("head", embedding);
  } net;
  net.load_state({{"embedding", ones(2)}});
  check_values(net.head.value(), {1, 1});
  net.load_state({{"head", full(2, 2)}});
  check_values(net.embedding.value(), {2, 2});
  check_error([&] { net.load_state({{"embedding", ones(2)}, {"head", full(2, 5)}}); }, {"tied", "embedding", "head"});
  check_error([&] { net.load_state({}); }, {"embedding"});
  check_values(net.head.value(), {2, 2});
}
