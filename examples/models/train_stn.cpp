// Trains a spatial transformer to classify Fashion-MNIST pictures that are turned and shifted at random.
// Under mpirun, each rank takes a share of every batch, and rank 0 alone prints, saves and resumes.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <limits>
#include <numbers>
#include <optional>
#include <stdexcept>
#include <string>

#include <CLI/CLI.hpp>
#include <weft/weft.hpp>

#include "fashion_mnist.hpp"
#include "ranks.hpp"
#include "stn.hpp"
#include "support/montage.hpp"
#include "support/progress.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
namespace fs = std::filesystem;
namespace ranks = example::ranks;

constexpr int side = 28;
constexpr double learning_rate = 1e-3;
constexpr double max_turn = std::numbers::pi / 4;
constexpr double max_shift_pixels = 3.5;

struct Settings {
  std::string data = example::fashion_mnist_folder;
  std::string checkpoint = "stn.safetensors";
  std::string picture = "stn.png";
  int epochs = 3;
  int images = 60000;
  int seed = 0;
  bool no_transformer = false;
};

/// Bytes [N, 28, 28] -> [N, 1, 28, 28] from 0 to 1, each picture turned and shifted by a draw of its own.
Tensor distort(const Tensor& bytes) {
  const std::int64_t count = bytes.size(0);
  const auto up_to = [&](double bound) { return (2 * rand(count) - 1) * bound; };
  const Tensor angle = up_to(max_turn);
  const Tensor x = up_to(2 * max_shift_pixels / side), y = up_to(2 * max_shift_pixels / side);
  const Tensor theta = reshape(stack({cos(angle), -sin(angle), x, sin(angle), cos(angle), y}, 1), {count, 2, 3});
  return affine_sample(unsqueeze(bytes, 1) / 255, theta, {side, side});
}

class Trainer {
 public:
  explicit Trainer(const Settings& settings) : settings_(settings) { network_.start_at_identity(); }

  int epochs_done() const { return epochs_done_; }

  /// Returns the mean loss.
  double train_epoch(const Tensors& data) {
    // Every draw follows from the seed and the epoch, so a checkpoint needs no generator state.
    manual_seed((static_cast<std::uint64_t>(epochs_done_ + 1) << 32) + settings_.seed, ranks::rank());
    const Batches epoch = ranks::batches(data, 64);
    std::optional<example::Progress> progress;
    if (ranks::rank() == 0) progress.emplace("epoch " + std::to_string(epochs_done_ + 1), epoch.size());
    double total = 0;
    std::int64_t left = epoch.size();
    for (const Tensors& batch : epoch) {
      // At the full rate, the last few batches move the accuracy by points; so it falls over the epoch's last tenth.
      adam_.set_learning_rate(learning_rate * std::min(1.0, 10.0 * left-- / epoch.size()));
      const double loss = step(cross_entropy(logits(distort(batch[0])), batch[1]), batch[1].size(0));
      total += loss;
      if (progress) progress->advance("loss " + std::to_string(loss));
    }
    ++epochs_done_;
    return total / static_cast<double>(epoch.size());
  }

  double accuracy(const Tensor& images, const Tensor& labels) const {
    double right = 0;
    for (const Tensors& batch : batches({images, labels}, 500, false)) {
      right += sum(equal(argmax(logits(batch[0]), 1), batch[1])).item();
    }
    return right / static_cast<double>(labels.numel());
  }

  /// Some pictures, above what the classifier gets to see of them.
  Tensor picture(const Tensor& images) const {
    const Tensor shown = slice(images, 0, 0, 12);
    const Tensor both = concat({shown, network_.straighten(shown)});
    return example::montage({resize(both, {3 * side, 3 * side}, {.mode = Mode::nearest})}, shown.size(0));
  }

  NamedTensors state() const {
    NamedTensors all = {{"epoch", full({}, epochs_done_, DType::i64)}, {"settings", fingerprint()}};
    for (const auto& [name, value] : network_.state()) all["model." + name] = value;
    for (const auto& [name, value] : adam_.state()) all["optimizer." + name] = value;
    return all;
  }

  void load_state(const NamedTensors& all) {
    if (!all.contains("epoch") || !all.contains("settings") ||
        all.at("settings").to_vector<int>() != fingerprint().to_vector<int>()) {
      throw std::runtime_error(settings_.checkpoint +
                               " is not from a run with these settings; give another --checkpoint");
    }
    const auto under = [&](const std::string& prefix) {
      NamedTensors part;
      for (const auto& [name, value] : all) {
        if (name.starts_with(prefix)) part[name.substr(prefix.size())] = value;
      }
      return part;
    };
    network_.load_state(under("model."));
    adam_.load_state(under("optimizer."));
    ranks::broadcast(network_);  // From now on, a step averages the ranks' gradients.
    epochs_done_ = static_cast<int>(cast(all.at("epoch"), DType::i32).item());
  }

 private:
  /// Takes the mean loss of this rank's `rows`, and returns that of the whole batch.
  double step(const Tensor& loss, std::int64_t rows) {
    adam_.step(loss);
    return (ranks::size() == 1 ? loss : ranks::all_reduce_mean({loss}, static_cast<double>(rows))[0]).item();
  }
  Tensor logits(const Tensor& images) const {
    return settings_.no_transformer ? network_.classify(images) : network_(images);
  }
  Tensor fingerprint() const {
    return from_data(std::vector{settings_.seed, settings_.images, settings_.no_transformer ? 0 : 1}, 3);
  }

  Settings settings_;
  example::SpatialTransformer network_;
  Adam adam_{network_.parameters(), {.learning_rate = learning_rate}};
  int epochs_done_ = 0;
};

/// Rank 0's checkpoint, or else its fresh weights.
NamedTensors starting_state(const Trainer& trainer, const std::string& checkpoint, bool resumes) {
  if (resumes) return io::load_safetensors(checkpoint);
  NamedTensors fresh = trainer.state();
  io::save_safetensors(checkpoint, fresh);  // A folder that cannot be written should not cost an epoch.
  return fresh;
}

int run(const Settings& settings) {
  const bool is_first = ranks::rank() == 0;
  const Tensors train = example::load_fashion_mnist(settings.data, "train", settings.images);
  const Tensors test = example::load_fashion_mnist(settings.data, "t10k", settings.images);
  manual_seed(settings.seed);
  const Tensor test_images = distort(test[0]);
  eval({test_images});

  Trainer trainer(settings);
  const bool resumes = is_first && fs::exists(settings.checkpoint);
  trainer.load_state(
      ranks::broadcast(is_first ? starting_state(trainer, settings.checkpoint, resumes) : NamedTensors()));
  if (resumes) std::cout << "resuming " << settings.checkpoint << " after epoch " << trainer.epochs_done() << '\n';
  std::cout << std::fixed;
  while (trainer.epochs_done() < settings.epochs) {
    const auto start = std::chrono::steady_clock::now();
    const double loss = trainer.train_epoch(train);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (!is_first) continue;
    io::save_safetensors(settings.checkpoint, trainer.state());
    std::cout << "epoch " << trainer.epochs_done() << ": loss " << std::setprecision(3) << loss << ", "
              << std::setprecision(1) << elapsed.count() << " s\n"
              << std::flush;
  }
  if (!is_first) return 0;
  std::cout << "accuracy on the distorted test set: " << std::setprecision(1)
            << 100 * trainer.accuracy(test_images, test[1]) << "%\n";
  io::save_image(settings.picture, trainer.picture(test_images));
  std::cout << "wrote " << settings.picture << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("train_stn", [&] {
    constexpr int most = std::numeric_limits<int>::max();
    Settings settings;
    CLI::App app("Trains a spatial transformer on Fashion-MNIST, each picture turned and shifted at random.");
    app.option_defaults()->always_capture_default();
    app.add_option("--data", settings.data, "The folder with the data set's four .gz files");
    app.add_option("--epochs", settings.epochs, "Passes over the training set")->check(CLI::Range(0, most));
    app.add_option("--images", settings.images, "Use at most this many of each set")->check(CLI::Range(1, most));
    app.add_option("--seed", settings.seed, "Of the weights, order and distortions")->check(CLI::Range(0, most));
    app.add_option("--checkpoint", settings.checkpoint, "Written after each epoch, and resumed if it exists");
    app.add_option("--picture", settings.picture, "Test pictures before and after the transformer");
    app.add_flag("--no-transformer", settings.no_transformer, "Train the classifier alone, for comparison");
    CLI11_PARSE(app, argc, argv);
    return run(settings);
  });
}
