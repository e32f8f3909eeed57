// Cutting samples into tasks, and the gradient of a grid, theta or flow.
#include <array>

#include "backends/cpu/native/sample/launch.hpp"

namespace weft::cpu::sample {
namespace {

using detail::divide_up;

/// About 20 microseconds of work.
constexpr std::int64_t task_cost = 1 << 16;
/// Bounds theta's partial sums.
constexpr std::int64_t max_pieces = 1024;
constexpr std::int64_t max_kept_base_points = 1 << 15;

const SourceLoops& source_loops(DType given, DType working) {
  const SourceTable& table = sample_sources();
  if (given == DType::f64) return table.f64;
  return working == DType::f32 ? table.f32 : table.f32_widened;
}

}  // namespace

Cut::Cut(std::int64_t items, std::int64_t samples, std::int64_t cost) : items_(items), samples_(samples) {
  const std::int64_t task_samples = std::max(divide_up(task_cost, cost), items * samples / max_pieces);
  piece_samples_ = divide_up(divide_up(samples, divide_up(samples, task_samples)), tile_samples) * tile_samples;
  pieces_per_item_ = divide_up(samples, piece_samples_);
  pieces_per_task_ = std::max<std::int64_t>(1, task_samples / samples);
}

Positions::Positions(const detail::SampleDefinition& definition, const detail::TensorType& type, int rank,
                     DType working)
    : loops(source_loops(type.dtype, working)),
      source{
          .kind = definition.source,
          .rank = rank,
          .size = {1, 1, 1},
          .samples = detail::numel(definition.size),
          .is_normalized = definition.options.coords == Coords::normalized,
          .align_corners = definition.options.align_corners,
          .is_homography = definition.source == PositionSource::affine && type.shape[1] > rank,
          .is_planar = definition.source == PositionSource::flow && definition.options.layout == Layout::channels_first,
          .base_points = nullptr},
      batch(type.shape[0]),
      dtype_(type.dtype),
      item_elements_(detail::numel(type.shape) / batch) {
  if (source.kind == PositionSource::grid) return;
  for (int a = 0; a < rank; ++a) source.size[a] = definition.size[-1 - a];
  if (source.size[0] > max_kept_base_points) return;
  base_points_.resize(source.size[0] + widest_vector);
  loops.base_points(source, 0, source.size[0], base_points_.data());
  source.base_points = base_points_.data();
}

void Positions::write_gradient(void* data, void* gradient, std::int64_t cost,
                               const std::function<void(std::int64_t, Tile&)>& set_tile_gradient) const {
  const Cut cut(batch, source.samples, cost);
  if (source.kind != PositionSource::affine) {
    return cut.for_each_piece([&](const Piece& piece, std::int64_t, Tile& tile) {
      for_each_tile(data, piece, tile, [&] {
        set_tile_gradient(piece.item, tile);
        loops.write_gradient(source, tile, item_of(gradient, piece.item));
      });
    });
  }

  using Sums = std::array<double, max_theta_entries>;
  const auto store = [&](std::int64_t item, const Sums& sums) {
    if (dtype_ == DType::f32) {
      std::copy_n(sums.begin(), item_elements_, static_cast<float*>(item_of(gradient, item)));
    } else {
      std::copy_n(sums.begin(), item_elements_, static_cast<double*>(item_of(gradient, item)));
    }
  };
  const std::int64_t pieces = cut.pieces_per_item();
  std::vector<Sums> partial(pieces == 1 ? 0 : batch * pieces);
  cut.for_each_piece([&](const Piece& piece, std::int64_t index, Tile& tile) {
    Sums sums = {};
    for_each_tile(data, piece, tile, [&] {
      set_tile_gradient(piece.item, tile);
      loops.add_theta_gradient(source, item_of(data, piece.item), tile, sums.data());
    });
    if (pieces == 1) return store(piece.item, sums);
    partial[index] = sums;
  });
  for (std::int64_t item = 0; pieces > 1 && item < batch; ++item) {
    Sums sums = {};
    for (std::int64_t i = item * pieces; i < (item + 1) * pieces; ++i) {
      std::transform(sums.begin(), sums.end(), partial[i].begin(), sums.begin(), std::plus());
    }
    store(item, sums);
  }
}

}  // namespace weft::cpu::sample
