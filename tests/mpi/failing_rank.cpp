// Usage: failing_rank caught|uncaught|returns|reads. Rank 0 saves at every step, and rank 1 fails at its fifth.
#include <iostream>
#include <string>

#include <weft/mpi.hpp>
#include <weft/weft.hpp>

namespace {

using namespace weft;

void train(bool returns) {
  for (int step = 1; step <= 100; ++step) {
    const bool fails = mpi::rank() == 1 && step == 5;
    if (fails && returns) return;
    const Tensor picked = gather(full(3, step), 0, full(1, fails ? 77 : 0, DType::i64));
    const Tensor mean = mpi::all_reduce_mean({picked})[0];
    if (mpi::rank() == 0) io::save_safetensors("steps.safetensors", {{"step", expand(mean, 4'000'000)}});
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): that is one of the ways to fail.
int main(int argc, char** argv) {
  const std::string way = argc > 1 ? argv[1] : "";
  if (way == "reads") {
    const Tensor steps = io::load_safetensors("steps.safetensors").at("step");
    std::cout << min(steps).item() << ' ' << max(steps).item() << '\n';
  } else if (way == "uncaught") {
    train(false);
  } else {
    try {
      train(way == "returns");
    } catch (const Error& error) {
      std::cerr << std::string(error.what()).append("\n");
      return 1;
    }
  }
  return 0;
}
