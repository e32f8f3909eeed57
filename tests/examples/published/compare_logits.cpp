// Fails unless two .npy files agree to 1e-3.
#include <iostream>

#include <weft/weft.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const double difference = max(abs(weft::io::load_npy(argv[1]) - weft::io::load_npy(argv[2]))).item();
  std::cout << "largest difference: " << difference << '\n';
  return difference < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
