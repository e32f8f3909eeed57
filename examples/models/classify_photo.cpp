// Names what a photograph shows, with a published ResNet-18.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "resnet.hpp"
#include "support/flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
namespace fs = std::filesystem;

constexpr int classes = 1000;

/// As the model's card has it: the middle 224 pixels of a picture whose shorter side is 235, in ImageNet's units.
Tensor prepared(const Tensor& picture) {
  constexpr std::int64_t side = 224, before_cropping = 235;
  const std::int64_t height = picture.size(2), width = picture.size(3), shorter = std::min(height, width);
  Tensor x = resize(slice(picture, 1, 0, picture.size(1) < 3 ? 1 : 3),
                    {height * before_cropping / shorter, width * before_cropping / shorter},
                    {.mode = Mode::cubic, .antialias = true});
  for (const int axis : {2, 3}) x = slice(x, axis, (x.size(axis) - side) / 2, (x.size(axis) + side) / 2);
  return (clamp(x, 0, 1) - tensor({0.485, 0.456, 0.406}, {3, 1, 1})) / tensor({0.229, 0.224, 0.225}, {3, 1, 1});
}

std::vector<std::string> read_names(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(path + ": cannot be read");
  std::vector<std::string> names;
  for (std::string line; std::getline(file >> std::ws, line);) {
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    names.push_back(CLI::detail::trim(line));
  }
  if (names.size() != classes || names[0].find('\0') != std::string::npos) {
    throw std::runtime_error(path + ": expected 1000 lines of UTF-8 with a name each, got " +
                             std::to_string(names.size()) + " lines");
  }
  return names;
}

example::ResNet18 load_network(const fs::path& given) {
  const fs::path file = fs::is_directory(given) ? given / "model.safetensors" : given;
  example::ResNet18 network;
  const nn::LoadReport skipped = network.load_state(io::load_safetensors(file), {.strict = false});
  for (const auto* names : {&skipped.missing, &skipped.misshapen, &skipped.unexpected}) {
    if (!names->empty())
      throw std::runtime_error(file.string() + ": expected a ResNet-18, got a model that differs at " + names->front());
  }
  network.set_training(false);
  return network;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("classify_photo", [&] {
    std::string model, photo, labels, logits_file;
    int top = 5;
    CLI::App app("Classifies a photograph with a ResNet-18 trained on ImageNet, such as timm/resnet18.a1_in1k.");
    app.add_option("model", model, "Its model.safetensors, or the folder with that")->required();
    app.add_option("photo", photo, "A PNG or JPEG file")->required();
    app.add_option("--labels", labels, "A text file with the 1,000 classes' names, one to a line");
    app.add_option("--logits", logits_file, "Also write all logits to this .npy file");
    example::add_number(app, "--top", top, 1, classes, "How many classes to print");
    if (!example::parse(app, argc, argv)) return 0;

    const std::vector<std::string> names = labels.empty() ? std::vector<std::string>() : read_names(labels);
    const Tensor logits = load_network(model)(prepared(io::load_image(photo)));
    const auto [shares, best] = topk(softmax(flatten(logits)), top);
    eval({logits, shares, best});
    if (!logits_file.empty()) io::save_npy(logits_file, logits);
    for (int i = 0; i < top; ++i) {
      const std::int64_t label = best.data<std::int64_t>()[i];
      std::cout << std::fixed << std::setprecision(1) << std::setw(5) << 100 * shares.data<float>()[i] << "%  class "
                << label << (names.empty() ? "" : "  " + names[label]) << '\n';
    }
    return 0;
  });
}
