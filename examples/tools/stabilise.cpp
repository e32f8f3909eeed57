// Takes the shake out of a sequence of frames. They are bytes with their channels last, as a camera gives them.
#include <chrono>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "support/flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
namespace fs = std::filesystem;

Tensor load_frame(const fs::path& path) {
  Tensor frame = cast(round(permute(io::load_image(path), {0, 2, 3, 1}) * 255), DType::u8);
  eval({frame});
  return frame;
}

std::string size_of(const Tensor& frame) {
  return std::to_string(frame.size(2)) + " x " + std::to_string(frame.size(1)) + " x " + std::to_string(frame.size(3));
}

/// Small grey copies [1, 1, side, side], the coarsest first.
Tensors thumbnails(const Tensor& frame) {
  const Tensor small = resize(frame, {128, 128}, {.mode = Mode::area, .layout = Layout::channels_last});
  const Tensor grey = reshape(mean(small, 3), {1, 1, 128, 128}) / 255;
  Tensors copies = {gaussian_blur(avg_pool(grey, 4), 1), gaussian_blur(avg_pool(grey, 2), 1), gaussian_blur(grey, 1)};
  eval(copies);
  return copies;
}

Tensor as_theta(const Tensor& matrix) { return unsqueeze(slice(matrix, 0, 0, 2), 0); }

/// The 3 x 3 matrix from a place in one frame to the same thing in the next, by Gauss-Newton steps.
Tensor motion_between(const Tensors& before, const Tensors& after) {
  const Tensor identity = eye(3, 3);
  Tensor motion = identity;
  for (std::size_t level = 0; level < before.size(); ++level) {
    const Shape size = {before[level].size(2), before[level].size(3)};
    const auto moved = [&](const Tensor& image, const Tensor& matrix) {
      return flatten(affine_sample(image, as_theta(matrix), size, {.padding = Padding::border}));
    };
    // How each pixel changes with each of theta's six entries.
    const double pixel = 2.0 / static_cast<double>(size[0]);
    const Tensor grid = reshape(affine_grid(as_theta(identity), size), {-1, 2}),
                 places = concat({grid, ones({grid.size(0), 1})}, 1);
    Tensors columns;
    for (const Tensor& shift :
         {tensor({0, 0, pixel, 0, 0, 0, 0, 0, 0}, {3, 3}), tensor({0, 0, 0, 0, 0, pixel, 0, 0, 0}, {3, 3})}) {
      const Tensor slope =
          (moved(before[level], identity + shift) - moved(before[level], identity - shift)) / (2 * pixel);
      columns.push_back(unsqueeze(slope, 1) * places);
    }
    const Tensor changes = concat(columns, 1);
    for (int step = 0; step < 4; ++step) {
      const Tensor seen = transpose(changes) * flatten(affine_inside_mask(as_theta(motion), size, size));
      const Tensor error = unsqueeze(moved(after[level], motion) - flatten(before[level]), 1);
      // The damping holds a blank frame still.
      const Tensor update = solve(matmul(seen, changes) + eye(6, 6), matmul(seen, error));
      motion = matmul(motion, identity - concat({reshape(update, {2, 3}), zeros({1, 3})}, 0));
      eval({motion});
    }
  }
  return motion;
}

/// False after a cut, a blank frame or too large a jump.
bool explains(const Tensor& motion, const Tensor& before, const Tensor& after) {
  const Tensor moved =
      affine_sample(after, as_theta(motion), {after.size(2), after.size(3)}, {.padding = Padding::border});
  return ((max(abs(motion - eye(3, 3))) < 0.5) & (var(moved - before) < 0.5 * var(before))).item<bool>();
}

Tensors stabilised(const Tensors& frames, double hold) {
  Tensors steady, before;
  const Tensor identity = eye(3, 3);
  Tensor correction = identity;
  for (const Tensor& frame : frames) {
    const Tensors after = thumbnails(frame);
    if (!before.empty()) {
      const Tensor motion = motion_between(before, after);
      const bool is_followed = explains(motion, before.back(), after.back());
      if (!is_followed) std::cerr << "frame " << steady.size() << " does not match the one before; starting afresh\n";
      // The correction fades, so the picture follows a slow pan.
      correction = is_followed ? identity + hold * (matmul(motion, correction) - identity) : identity;
    }
    const Tensor warped = affine_sample(frame, as_theta(correction), {frame.size(1), frame.size(2)},
                                        {.padding = Padding::border, .layout = Layout::channels_last});
    eval({correction, steady.emplace_back(cast(round(warped), DType::u8))});
    before = after;
  }
  return steady;
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("stabilise", [&] {
    std::vector<fs::path> files;
    fs::path folder;
    double hold = 0.95;
    CLI::App app("Stabilises a short sequence of frames.");
    app.add_option("frames", files, "PNG or JPEG files of one size, in order")->required();
    app.add_option("--out", folder, "A new or empty folder, for 8-bit frames named 000000.png and so on")->required();
    example::add_number(app, "--hold", hold, 0, 1,
                        "From 0 to 1. With 1, the first frame's view is kept; less follows the camera");
    if (!example::parse(app, argc, argv)) return 0;
    if (folder.empty() || (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))))
      throw std::runtime_error("--out: expected a new or empty folder, got '" + folder.string() + "'");

    Tensors frames;
    for (const fs::path& file : files) {
      frames.push_back(load_frame(file));
      if (frames.back().shape() != frames[0].shape())
        throw std::runtime_error(file.string() + ": expected " + size_of(frames[0]) + " like the first frame, got " +
                                 size_of(frames.back()));
    }
    const auto start = std::chrono::steady_clock::now();
    const Tensors steady = stabilised(frames, hold);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

    fs::create_directories(folder);
    for (std::size_t i = 0; i < steady.size(); ++i) {
      const std::string number = std::to_string(1'000'000 + i).substr(1);
      io::save_image(folder / (number + ".png"), permute(steady[i], {0, 3, 1, 2}));
    }
    std::cout << std::lround(static_cast<double>(frames.size()) / taken.count())
              << " frames a second, not counting reading and writing\n";
    return 0;
  });
}
