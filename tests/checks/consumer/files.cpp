#include <weft/weft.hpp>

int main() {
  using namespace weft;
  io::save_image("ramp.png", resize(tensor({0, 1}, {1, 1, 1, 2}), {8, 8}));
  return io::load_image("ramp.png").shape() == Shape{1, 1, 8, 8} ? 0 : 1;
}
