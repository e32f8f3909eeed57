// A registration problem with a known answer.
//   known_warp make SCAN FIXED [SEED]        writes SCAN under a smooth synthetic warp, to align SCAN with
//   known_warp score SCAN TRANSFORM [SEED]   prints how far the transform that was found is from that warp
#include <cmath>
#include <cstdio>
#include <sstream>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "align/pyramid.hpp"
#include "align/transform.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
using namespace align;

constexpr double mean_shift = 3.4, knot_spacing = 28;  // In voxels.

Tensor lengths(const Tensor& flow) { return sqrt(sum(square(flow), 1, true)); }

Tensor foreground(const Tensor& image) { return max(image, 1, true) > 0; }

// Independent random vectors at the knots and cubic between, in voxels.
Tensor known_flow(const Scan& scan, std::uint64_t seed) {
  std::vector<std::int64_t> knots;
  for (const std::int64_t voxels : scan.grid.size) knots.push_back(std::llround(voxels / knot_spacing) + 1);
  manual_seed(seed);
  Tensor flow = resize(randn(with_channels(scan.grid.dims(), knots)), scan.grid.size,
                       {.mode = Mode::cubic, .align = Align::corners});
  // The mean is over the warped foreground, which itself moves with the flow's scale.
  for (int pass = 0; pass < 3; ++pass) {
    flow *= mean_shift / masked_mean(lengths(flow), foreground(flow_sample(scan.data, flow))).item();
  }
  return flow;
}

void score(const Scan& scan, const Tensor& truth, const Tensor& inside, const Transform& found) {
  const Shape& size = scan.grid.size;
  if (found.fixed.size != size) throw Error("expected a transform found on the grid of SCAN");
  Tensor flow = positions(in_pixels(found.matrix, found.fixed, scan.grid), size) - positions({}, size);
  if (found.displacement) flow += resize(map_vectors(inverse(scan.grid.to_world()), *found.displacement), size);
  const Tensor errors = lengths(flow - truth);
  std::printf("mean error before: %.3f voxels\n", masked_mean(lengths(truth), inside).item());
  std::printf("mean error after: %.3f voxels\n", masked_mean(errors, inside).item());
  std::printf("largest error after: %.3f voxels\n", max(where(inside, errors, 0)).item());
  std::printf("folded voxels: %.0f\n", sum(jacobian_determinant(flow) <= 0).item());
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("known_warp", [&] {
    const std::vector<std::string> words(argv + 1, argv + argc);
    std::uint64_t seed = 0;
    const bool is_complete = words.size() == 3 || (words.size() == 4 && std::istringstream(words[3]) >> seed);
    if (!is_complete || (words[0] != "make" && words[0] != "score")) {
      throw Error("usage: known_warp make SCAN FIXED [SEED], or known_warp score SCAN TRANSFORM [SEED]");
    }
    const Scan scan = load_scan(words[1]);
    const Tensor truth = known_flow(scan, seed);
    const Scan fixed{flow_sample(scan.data, truth), scan.grid, scan.has_alpha};
    if (words[0] == "make") {
      save_scan(words[2], fixed);
    } else {
      score(scan, truth, foreground(fixed.data), load_transform(words[2]));
    }
    return 0;
  });
}
