// Lesson 5. Draws a tiny picture, and what lies around it, under every mode and padding: draw_modes [OUTPUT.png]
#include <iostream>
#include <string>
#include <utility>

#include <weft/weft.hpp>

#include "support/montage.hpp"
#include "support/run_main.hpp"

using namespace weft;

namespace {

// An orange F on a slope of blue: it has no symmetry, so every reflection shows.
Tensor tiny_picture() {
  // clang-format off
  const Tensor letter = tensor({0, 0, 0, 0, 0, 0,
                                0, 1, 1, 1, 1, 1,
                                0, 1, 0, 0, 0, 0,
                                0, 1, 1, 1, 0, 0,
                                0, 1, 0, 0, 0, 0,
                                0, 1, 0, 0, 0, 0}, {1, 1, 6, 6});
  // clang-format on
  const auto colour = [](double red, double green, double blue) { return tensor({red, green, blue}, {1, 3, 1, 1}); };
  const Tensor slope = linspace(0, 1, 6) + unsqueeze(linspace(0, 1, 6), 1);
  return where(letter > 0, colour(0.95, 0.65, 0.15), colour(0.1, 0.2, 0.45) + slope * colour(0.05, 0.2, 0.2));
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("draw_modes", [&] {
    if (argc > 2) throw Error("usage: draw_modes [OUTPUT.png]");
    const Tensor zoom_out = tensor({3, 0, 0, 0, 3, 0}, {1, 2, 3});  // The picture fills the middle third.
    Tensors panels;
    for (const auto& [mode, mode_name] :
         {std::pair{Mode::nearest, "nearest"}, {Mode::linear, "linear"}, {Mode::cubic, "cubic"}}) {
      for (const auto& [padding, padding_name] : {std::pair{Padding::zeros, "zeros"},
                                                  {Padding::border, "border"},
                                                  {Padding::reflection, "reflection"},
                                                  {Padding::circular, "circular"}}) {
        const Tensor panel = affine_sample(tiny_picture(), zoom_out, {216, 216}, {.mode = mode, .padding = padding});
        panels.push_back(example::captioned(clamp(panel, 0, 1), std::string(mode_name) + " " + padding_name));
      }
    }
    const std::string path = argc == 2 ? argv[1] : "modes.png";
    io::save_image(path, example::montage(panels, 4, 10));
    std::cout << "wrote " << path << '\n';
    return 0;
  });
}
