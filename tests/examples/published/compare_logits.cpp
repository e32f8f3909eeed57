// Fails unless two .npy files agree to 1e-3, in the columns that the second has.
#include <iostream>

#include <weft/weft.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const weft::Tensor expected = weft::io::load_npy(argv[2]);
  const double difference = max(abs(slice(weft::io::load_npy(argv[1]), 1, 0, expected.size(1)) - expected)).item();
  std::cout << "largest difference: " << difference << '\n';
  return difference < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
