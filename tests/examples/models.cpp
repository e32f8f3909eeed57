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
