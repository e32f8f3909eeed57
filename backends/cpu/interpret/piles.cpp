#include "backends/cpu/interpret/piles.hpp"

#include <array>
#include <cstdlib>

namespace weft::cpu {

// Goes by the pairs that meet among a few lanes. Zeros, as from samples outside an image, do no harm.
bool pile_up(const float* updates, const Walk& walk) {
  constexpr int sampled = 12, fewest_pairs = 3;
  const auto [rows, columns, pitch] = walk.lanes;
  // Rows that have a stride never meet, so they are told apart by their columns alone.
  const int count = walk.row_stride == 0 ? rows * columns : columns;
  if (count < sampled) return false;
  std::array<std::int64_t, std::size_t{2} * sampled> twice;
  for (int i = 0, row = 0, column = 0; i < sampled; ++i, column += count / sampled) {
    if (column >= columns) row += column / columns, column %= columns;
    const int own = walk.row_stride == 0 ? row : i % rows;
    const std::int64_t at = own * walk.offsets_pitch + column;
    std::int64_t offset = column * walk.column_stride + (walk.row_offsets != nullptr ? walk.row_offsets[own] : 0);
    if (walk.offsets != nullptr) {
      offset += walk.is_wide ? static_cast<const std::int64_t*>(walk.offsets)[at]
                             : static_cast<const std::int32_t*>(walk.offsets)[at];
    }
    twice[i] = twice[sampled + i] = updates[own * pitch + column] != 0 ? offset : -1 - i;
  }
  int pairs = 0;
  for (int distance = 1; distance < sampled / 2; ++distance) {
    for (int i = 0; i < sampled; ++i) pairs += twice[i] == twice[i + distance] ? 1 : 0;
  }
  return pairs >= fewest_pairs;
}

bool are_crowded(const Taps& taps) {
  constexpr int apart = 8;
  const int columns = taps.walk.lanes.columns;
  const auto is_crowded_at = [&](int lane) {
    return std::abs(std::int64_t{taps.offsets[0][lane + apart]} - taps.offsets[0][lane]) < apart / 2;
  };
  return columns > 4 * apart && is_crowded_at(columns / 4) && is_crowded_at(columns / 2);
}

const float* sum_piles(float* out, const float* updates, const Walk& walk) {
  struct Pile {
    std::int64_t offset = -1, lane = -1;
    double sum = 0;
  };
  // A prime, so that the rows of a table do not all meet in one.
  std::array<Pile, 127> piles;
  const auto finish = [&](const Pile& pile) {
    if (pile.lane >= 0) out[pile.lane] = static_cast<float>(pile.sum);
  };
  for_each_lane(walk, [&](std::int64_t lane, std::int64_t offset) {
    Pile& pile = piles[static_cast<std::uint32_t>(offset) % piles.size()];
    if (pile.offset != offset) {
      finish(pile);
      pile = {offset, lane, 0};
    }
    pile.sum += updates[lane];
    out[lane] = 0;
  });
  for (const Pile& pile : piles) finish(pile);
  return out;
}

}  // namespace weft::cpu
