#include "backends/cpu/interpreter/piles.hpp"

#include <array>

namespace weft::cpu {
namespace {

// Goes by the pairs that meet among a few lanes. Zeros, as from samples outside an image, do no harm.
bool pile_up(const float* updates, const std::int32_t* offsets, int count) {
  constexpr int sampled = 12, fewest_pairs = 3;
  if (count < sampled) return false;
  std::array<std::int32_t, std::size_t{2} * sampled> twice;
  for (int i = 0, lane = 0; i < sampled; ++i, lane += count / sampled)
    twice[i] = twice[sampled + i] = updates[lane] != 0 ? offsets[lane] : -1 - i;
  int pairs = 0;
  for (int distance = 1; distance < sampled / 2; ++distance) {
    for (int i = 0; i < sampled; ++i) pairs += twice[i] == twice[i + distance] ? 1 : 0;
  }
  return pairs >= fewest_pairs;
}

}  // namespace

const float* sum_piles(float* out, const float* updates, const std::int32_t* offsets, int count) {
  if (!pile_up(updates, offsets, count)) return updates;
  struct Pile {
    std::int32_t offset = -1;
    int lane = -1;
    double sum = 0;
  };
  // A prime, so that the rows of a table do not all meet in one.
  std::array<Pile, 127> piles;
  const auto finish = [&](const Pile& pile) {
    if (pile.lane >= 0) out[pile.lane] = static_cast<float>(pile.sum);
  };
  for (int lane = 0; lane < count; ++lane) {
    Pile& pile = piles[static_cast<std::uint32_t>(offsets[lane]) % piles.size()];
    if (pile.offset != offsets[lane]) {
      finish(pile);
      pile = {offsets[lane], lane, 0};
    }
    pile.sum += updates[lane];
    out[lane] = 0;
  }
  for (const Pile& pile : piles) finish(pile);
  return out;
}

}  // namespace weft::cpu
