#include <cmath>
#include <numbers>

#include "align/search.hpp"

namespace align {

std::vector<Matrix> likely_turns(int dims, Model model) {
  constexpr double degrees_step = 25, degrees_step_in_pictures = 15;
  std::vector<Matrix> turns = {Matrix()};
  if (model == Model::translation) return turns;
  for (int i = 1; dims == 2 && i * degrees_step_in_pictures < 360; ++i)
    turns.push_back(rotation(i * degrees_step_in_pictures));
  for (int i = 0; dims == 3 && i < 125; ++i) {
    const int x = i % 5 - 2, y = i / 5 % 5 - 2, z = i / 25 - 2, squared = x * x + y * y + z * z;
    if (squared > 0 && squared <= 4)
      turns.push_back(rotation(x * degrees_step, 0) * rotation(y * degrees_step, 1) * rotation(z * degrees_step, 2));
  }
  return turns;
}

// By Euler's angles, with fewer headings near the poles.
std::vector<Matrix> every_turn() {
  constexpr int step = 30;
  std::vector<Matrix> turns;
  for (int tilt = 0; tilt <= 180; tilt += step) {
    const int headings =
        std::max(static_cast<int>(std::lround(360.0 / step * std::sin(tilt * std::numbers::pi / 180))), 1);
    for (int heading = 0; heading < headings; ++heading) {
      for (int spin = 0; spin < 360; spin += step)
        turns.push_back(rotation(360.0 * heading / headings) * rotation(tilt, 1) * rotation(spin));
    }
  }
  return turns;
}

}  // namespace align
