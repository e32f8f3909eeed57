#include "backends/gpu/products/layout.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/gpu/builder.hpp"

namespace weft::gpu {
namespace {

using detail::divide_up;

// A thread that keeps r x c sums loads r + c values for r c products, so 8 x 8 is best where the product fills it.
constexpr Tile tiles[] = {{16, 8, 8}, {8, 8, 8},  {32, 8, 8}, {4, 8, 4}, {64, 4, 8}, {16, 4, 4},
                          {4, 4, 4},  {64, 4, 4}, {2, 4, 2},  {8, 2, 2}, {16, 2, 2}};
constexpr std::int64_t most_sum_bytes = 256;   // Of a thread's registers.
constexpr std::int64_t longest_run = 1 << 14;  // Of steps that one thread adds: more would lose accuracy.
constexpr std::int64_t shortest_part = 128;

// A large GPU, in its cycles. These are estimates from data sheets.
constexpr double multiprocessors = 128, cycles_per_instruction = 2;  // For all the threads of a group.
constexpr double load_cycles = 400, launch_cycles = 8000, bytes_per_cycle = 1024;
constexpr double loads_in_flight = 4;  // From one thread's loop.

struct Estimate {
  ProductLayout layout;
  double instructions, loads_in_a_row;  ///< Of one thread.
};

class Estimator {
 public:
  explicit Estimator(const Product& product) : product_(product) {}

  Estimate tiled(const Tile& tile, std::int64_t wanted_parts) const {
    const std::int64_t depth = divide_up(divide_up(steps_, wanted_parts), tile.steps()) * tile.steps();
    const std::int64_t parts = divide_up(steps_, depth), stages = depth / tile.steps();
    const std::int64_t groups = parts * matrices_ * divide_up(rows_, tile.rows()) * divide_up(columns_, tile.columns());
    const std::int64_t sums = tile.work_rows * tile.work_columns;
    const std::int64_t fetches = divide_up(tile.steps() * (tile.rows() + tile.columns()), group_size);
    const std::int64_t stage = tile.steps() * (sums + tile.work_rows + tile.work_columns) + (fetches + 2) * addressing_;
    return {{tile, 1, parts, depth, groups},
            static_cast<double>(stages * stage + (sums + fetches) * addressing_),
            static_cast<double>(stages)};
  }

  Estimate direct(std::int64_t lanes, std::int64_t wanted_parts) const {
    const std::int64_t depth = divide_up(steps_, wanted_parts), parts = divide_up(steps_, depth);
    const std::int64_t groups = parts * divide_up(matrices_ * rows_ * columns_, group_size / lanes);
    const std::int64_t run = divide_up(depth, lanes), folding = lanes > 1 ? 2 * addressing_ + 40 : 0;
    return {{{}, lanes, parts, depth, groups},
            static_cast<double>((2 * run + 4) * addressing_ + folding),
            std::ceil(static_cast<double>(run) / loads_in_flight)};
  }

  double cycles(const Estimate& estimate) const {
    const auto& [tile, lanes, parts, depth, groups] = estimate.layout;
    const double waves = std::ceil(static_cast<double>(groups) / multiprocessors);
    const auto partial_bytes = static_cast<double>(product_.result.count * detail::size_of(product_.dtype));
    const double adding = launch_cycles + 2 * static_cast<double>(parts) * partial_bytes / bytes_per_cycle;
    return std::max(waves * estimate.instructions * cycles_per_instruction, estimate.loads_in_a_row * load_cycles) +
           (parts > 1 ? adding : 0);
  }

 private:
  const Product& product_;
  std::int64_t matrices_ = count_of(product_.matrices), rows_ = count_of(product_.rows);
  std::int64_t columns_ = count_of(product_.columns), steps_ = count_of(product_.steps);
  /// The instructions that find and move one element.
  std::int64_t addressing_ = 6 + 3 * std::ssize(product_.right_axes);
};

}  // namespace

bool has_neighbouring_steps(const Product& product) {
  return (count_of(product.columns) == 1 ? product.left : product.right).lies_along_steps;
}

ProductLayout lay_out(const Product& product) {
  const Estimator estimator(product);
  const std::int64_t steps = count_of(product.steps);
  ProductLayout best = {};
  double least = std::numeric_limits<double>::infinity();
  const auto consider = [&](const Estimate& estimate) {
    if (const double cycles = estimator.cycles(estimate); cycles < least) {
      least = cycles;
      best = estimate.layout;
    }
  };
  // Partial sums are added over the whole result, so they have to cover it.
  const auto for_each_cut = [&](std::int64_t lanes, const auto& visit) {
    if (!product.covers_result()) return visit(1);
    const std::int64_t fewest = divide_up(steps, lanes * longest_run);
    for (std::int64_t parts = fewest; parts == fewest || parts * shortest_part <= steps; parts *= 2) visit(parts);
  };

  // A warp must take neighbouring steps or neighbouring elements, whichever are close in memory.
  const bool takes_steps = has_neighbouring_steps(product);
  const auto merging = static_cast<std::uint64_t>(std::clamp<std::int64_t>(steps / 4, 1, warp));
  const std::int64_t most_lanes = std::min<std::int64_t>(takes_steps ? group_size : group_size / warp, steps);
  for (auto lanes = static_cast<std::int64_t>(takes_steps ? std::bit_floor(merging) : 1); lanes <= most_lanes;
       lanes *= 2) {
    for_each_cut(lanes, [&](std::int64_t parts) { consider(estimator.direct(lanes, parts)); });
  }
  for (const Tile& tile : tiles) {
    if (tile.work_rows * tile.work_columns * detail::size_of(product.dtype) > most_sum_bytes) continue;
    for_each_cut(1, [&](std::int64_t parts) { consider(estimator.tiled(tile, parts)); });
  }
  return best;
}

}  // namespace weft::gpu
