// Trains a small U-Net that predicts the flow from one Fashion-MNIST picture to another of its class. No flow is given:
// the loss is how well the warped picture matches, and how smooth the flow is.
#include <iomanip>
#include <iostream>
#include <limits>
#include <string>

#include <weft/weft.hpp>

#include "fashion_mnist.hpp"
#include "support/flags.hpp"
#include "support/montage.hpp"
#include "support/progress.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;

constexpr int batch_size = 32;
constexpr double smoothness_weight = 0.02;

nn::Sequential block(std::int64_t in, std::int64_t out, int stride) {
  return nn::Sequential(nn::Conv(in, out, {3, 3}, {.stride = stride, .padding = 1}, {.bias = false}),
                        nn::BatchNorm(out), relu);
}

struct UNet : nn::Module {
  nn::Sequential down28 = add("down28", block(2, 16, 1));
  nn::Sequential down14 = add("down14", block(16, 32, 2));
  nn::Sequential down7 = add("down7", nn::Sequential(block(32, 32, 2), block(32, 32, 1)));
  nn::ConvTranspose grow14 = add("grow14", nn::ConvTranspose(32, 32, {2, 2}, {.stride = 2}));
  nn::Sequential up14 = add("up14", block(64, 32, 1));
  nn::ConvTranspose grow28 = add("grow28", nn::ConvTranspose(32, 16, {2, 2}, {.stride = 2}));
  nn::Sequential up28 = add("up28", block(32, 16, 1));
  nn::Conv head = add("head", nn::Conv(16, 2, {3, 3}, {.padding = 1}));

  // So that it starts from no warp.
  UNet() {
    nn::init::constant(head.weight, 0);
    nn::init::constant(head.bias, 0);
  }

  /// The flow [N, 2, 28, 28] with which `moving` looks like `fixed`.
  Tensor operator()(const Tensor& moving, const Tensor& fixed) const {
    const Tensor fine = down28(concat({moving, fixed}, 1)), middle = down14(fine);
    const Tensor risen = up14(concat({grow14(down7(middle)), middle}, 1));
    return head(up28(concat({grow28(risen), fine}, 1)));
  }
};

/// Each picture, and another of its class, drawn anew at every call.
Tensors pairs_of(const Tensors& data) {
  const Tensor shuffled = randperm(data[1].numel());
  // The sort is stable, so neighbours in it are of one class, and otherwise unrelated.
  const Tensor order = index_select(shuffled, 0, argsort(index_select(data[1], 0, shuffled)));
  Tensors pairs = {index_select(data[0], 0, order), index_select(data[0], 0, roll(order, 1))};
  eval(pairs);
  return pairs;
}

Tensor as_pictures(const Tensor& bytes) { return unsqueeze(bytes, 1) / 255; }

void train(const UNet& network, const Tensors& data, int epochs) {
  const std::int64_t steps = epochs * batches(data, batch_size, false).size();
  Adam adam(network.parameters(), {.learning_rate = 3e-3});
  adam.set_schedule(cosine_schedule(steps));
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const Batches all_batches = batches(pairs_of(data), batch_size);
    double total = 0;
    {
      example::Progress progress("epoch " + std::to_string(epoch), all_batches.size());
      for (const Tensors& batch : all_batches) {
        const Tensor moving = as_pictures(batch[0]), fixed = as_pictures(batch[1]), flow = network(moving, fixed);
        const Tensor loss = mse_loss(flow_sample(moving, flow), fixed) + smoothness_weight * smoothness(flow);
        adam.step(loss);
        total += loss.item();
        progress.advance("loss " + std::to_string(loss.item()));
      }
    }
    std::cout << "epoch " << epoch << ": loss " << total / static_cast<double>(all_batches.size()) << '\n'
              << std::flush;
  }
}

void test(const UNet& network, const Tensors& data, const std::string& picture) {
  double before = 0, after = 0;
  Tensors shown;
  for (const Tensors& batch : batches(pairs_of(data), 250)) {
    const Tensor moving = as_pictures(batch[0]), fixed = as_pictures(batch[1]);
    const Tensor warped = flow_sample(moving, network(moving, fixed));
    eval({warped});
    const double share = static_cast<double>(moving.size(0)) / static_cast<double>(data[0].size(0));
    before += share * mse_loss(moving, fixed).item();
    after += share * mse_loss(warped, fixed).item();
    if (shown.empty()) shown = {moving, warped, fixed};
  }
  std::cout << "mean squared error on the test pairs: " << before << " before warping, " << after << " after\n";
  for (Tensor& row : shown) row = resize(slice(row, 0, 0, 12), {84, 84}, {.mode = Mode::nearest});
  io::save_image(picture, example::montage(shown, shown[0].size(0)));
  std::cout << "wrote " << picture << ": pictures, their warps, and their targets\n";
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("train_unet", [&] {
    constexpr int most = std::numeric_limits<int>::max();
    std::string folder = example::fashion_mnist_folder, picture = "unet.png";
    int epochs = 1, images = 60000, seed = 0;
    CLI::App app("Trains a U-Net that warps one Fashion-MNIST picture onto another of its class.");
    app.add_option("--data", folder, "The folder with the data set's four .gz files")->capture_default_str();
    app.add_option("--picture", picture, "Where to draw some test pairs")->capture_default_str();
    example::add_number(app, "--epochs", epochs, 1, most, "Passes over the training set");
    example::add_number(app, "--images", images, 2, most, "Use at most this many of each set");
    example::add_number(app, "--seed", seed, 0, most, "Of the weights and the pairs");
    if (!example::parse(app, argc, argv)) return 0;

    const Tensors training = example::load_fashion_mnist(folder, "train", images);
    const Tensors testing = example::load_fashion_mnist(folder, "t10k", images);
    // A file that cannot be written should not cost the training.
    if (!std::filesystem::is_regular_file(picture)) io::save_image(picture, zeros({1, 1, 1, 1}));
    manual_seed(seed);
    UNet network;
    std::cout << std::fixed << std::setprecision(4);
    train(network, training, epochs);
    network.set_training(false);
    test(network, testing, picture);
    return 0;
  });
}
