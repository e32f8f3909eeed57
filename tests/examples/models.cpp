#include <fstream>

#include "fashion_mnist.hpp"
#include "resnet.hpp"
#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

TEST_CASE("classify_photo takes grey pictures and names from Windows, and refuses another model") {
  const Workspace folder;
  NamedTensors state = example::ResNet18().state();
  state["fc.weight"] = zeros({1000, 512});
  state["fc.bias"] = cast(equal(arange(1000), 0), DType::f32) * 20;
  io::save_safetensors(folder / "model.safetensors", state);
  io::save_image(folder / "grey.png", slice(photograph(), 1, 0, 1));
  {
    std::ofstream names(folder / "names.txt");
    names << "\xEF\xBB\xBF";
    for (int i = 0; i < 1000; ++i) names << "name " << i << "\r\n";
  }
  CHECK(folder.run("classify_photo . grey.png --top 1 --labels names.txt") == "100.0%  class 0  name 0\n");
  folder.check_refused("classify_photo . grey.png --labels absent.txt", "absent.txt");
  io::save_safetensors(folder / "other.safetensors", {{"fc.bias", zeros(10)}});
  folder.check_refused("classify_photo other.safetensors grey.png", "other.safetensors: expected a ResNet-18");
}

TEST_CASE("stabilise holds a shaken photograph still, and overwrites nothing") {
  const Workspace folder;
  std::string names;
  Tensors frames;
  for (int i = 0; i < 5; ++i) {
    const double turn = 0.02 * std::sin(2 * i), across = 0.05 * std::sin(i), down = 0.04 * std::sin(3 * i);
    frames.push_back(affine_sample(photograph(), tensor({0.8, -turn, across, turn, 0.8, down}, {1, 2, 3}), {180, 240}));
    io::save_image(folder / (std::to_string(i) + ".png"), frames.back());
    names += " " + std::to_string(i) + ".png";
  }
  CHECK(folder.run("stabilise --hold 1 --out steady" + names).find("frames a second") != std::string::npos);
  const auto error = [&](const Tensor& x) {
    return mean(slice(slice(abs(x - frames[0]), 2, 20, -20), 3, 20, -20)).item();
  };
  CHECK(error(io::load_image(folder / "steady/000004.png")) < error(frames[4]) / 5);
  folder.check_refused("stabilise --out steady" + names, "empty folder");
  io::save_image(folder / "black.png", zeros_like(frames[0]));
  CHECK(folder.execute("stabilise --out cut 0.png black.png 1.png").errors.starts_with("frame 1 does not match"));
  CHECK(max(abs(io::load_image(folder / "cut/000002.png") - frames[1])).item() < 0.01);
  io::save_image(folder / "small.png", zeros({1, 3, 4, 4}));
  folder.check_refused("stabilise --out other 0.png small.png", "small.png");
}

TEST_CASE("train_unet learns to warp") {
  const Workspace folder;
  folder.check_refused("train_unet --data nowhere", "nowhere");
  if (!std::filesystem::exists(example::fashion_mnist_folder)) return;
  const std::string output = folder.run("train_unet --images 1600");
  CHECK(number_after(output, "before warping,") < 0.7 * number_after(output, "test pairs:"));
  CHECK(io::load_image(folder / "unet.png").size(3) > 1000);
}

TEST_CASE("train_gpt learns a text as Windows saves it, and goes on with it") {
  const Workspace folder;
  {
    std::ofstream text(folder / "text.txt");
    text << "\xEF\xBB\xBF";
    for (int i = 0; i < 100; ++i) text << "the caf\xC3\xA9 is open\r\n";
  }
  const std::string output = folder.run("train_gpt text.txt --steps 60 --characters 40 --temperature 0");
  CHECK(output.starts_with("1700 characters, 14 different ones\n"));
  CHECK(number_after(output, "trained on,") < 0.2);
  CHECK(output.find("\nthe caf\xC3\xA9 is open\n") != std::string::npos);

  std::ofstream(folder / "short.txt") << "too short";
  folder.check_refused("train_gpt short.txt", "short.txt: expected at least 650 characters");
  folder.check_refused("train_gpt absent.txt", "absent.txt");
}
