// Cutting samples into tasks, and the gradient of a grid, theta or flow.
#include <array>

#include "backends/cpu/native/sampling/launch.hpp"
#include "backends/cpu/tasks/partial_results.hpp"

namespace weft::cpu::sample {
namespace {

using detail::divide_up;

constexpr std::int64_t max_kept_base_points = 1 << 15;

const SourceLoops& source_loops(DType given, DType working) {
  const SourceTable& table = sample_sources();
  return *detail::visit_floating(given, [&]<class Given>(Given) {
    if constexpr (std::is_same_v<Given, double>) return &table.f64;
    return working == DType::f32 ? &table.f32 : &table.f32_widened;
  });
}

}  // namespace

Cut::Cut(std::int64_t items, std::int64_t samples, std::int64_t cost) : items_(items), samples_(samples) {
  const Cycles work = cycles_of(items * samples, cycles_of(cost, element_cycles));
  const std::int64_t task_samples = divide_up(items * samples, tasks_for(work));
  piece_samples_ = divide_up(divide_up(samples, divide_up(samples, task_samples)), tile_samples) * tile_samples;
  pieces_per_item_ = divide_up(samples, piece_samples_);
  piece_cycles_ = work / static_cast<double>(items * pieces_per_item_);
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

  std::vector<double> totals(batch * item_elements_);
  const PartialResults partial(totals.data(), DType::f64, std::ssize(totals), cut.pieces_per_item());
  cut.for_each_piece([&](const Piece& piece, std::int64_t number, Tile& tile) {
    std::array<double, max_theta_entries> sums = {};
    for_each_tile(data, piece, tile, [&] {
      set_tile_gradient(piece.item, tile);
      loops.add_theta_gradient(source, item_of(data, piece.item), tile, sums.data());
    });
    std::copy_n(sums.begin(), item_elements_, partial.part<double>(number) + piece.item * item_elements_);
  });
  partial.fold();
  detail::visit_floating(dtype_, [&]<class T>(T) { std::ranges::copy(totals, static_cast<T*>(gradient)); });
}

}  // namespace weft::cpu::sample
