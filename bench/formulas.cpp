// Formulas as a user would write them, from public ops. formulas.py has their twins, line for line.
#include <array>

#include "bench/passes.hpp"

namespace weft::bench {
namespace {

/// A table [C, H, W] read at points [2, P], in pixels, through the cubic B-spline.
Tensor bspline(const Tensors& in) {
  const Tensor &table = in[0], &points = in[1];
  const std::int64_t channels = table.size(0), height = table.size(1), width = table.size(2);
  const auto taps = [](const Tensor& p, std::int64_t size) {
    const Tensor cell = floor(p), t = p - cell, s = 1 - t;
    const Tensors weights = {s * s * s / 6, (3 * t * t * t - 6 * t * t + 4) / 6, (3 * s * s * s - 6 * s * s + 4) / 6,
                             t * t * t / 6};
    Tensors indices;
    for (int k = -1; k < 3; ++k) indices.push_back(clamp(cast(cell, DType::i64) + k, 0, size - 1));
    return std::pair(indices, weights);
  };
  const auto [columns, across] = taps(slice(points, 0, 0, 1), width);
  const auto [rows, down] = taps(slice(points, 0, 1, 2), height);
  Tensor total = zeros({});
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j)
      total += gather(flatten(table, 1), 1, expand(rows[i] * width + columns[j], {channels, -1})) * down[i] * across[j];
  }
  return total;
}

/// How far a field u [N, H, W] is from solving Poisson's equation for f, plus its total variation.
Tensor stencil(const Tensors& in) {
  const Tensor &u = in[0], &f = in[1];
  const auto shifted = [](const Tensor& x, int dy, int dx) {
    return slice(slice(x, 1, 1 + dy, x.size(1) - 1 + dy), 2, 1 + dx, x.size(2) - 1 + dx);
  };
  const Tensor centre = shifted(u, 0, 0), up = shifted(u, -1, 0), down = shifted(u, 1, 0);
  const Tensor left = shifted(u, 0, -1), right = shifted(u, 0, 1);
  const Tensor residual = up + down + left + right - 4 * centre - shifted(f, 0, 0);
  return mean(square(residual) + 0.1 * sqrt(square(right - centre) + square(down - centre) + 1e-3));
}

/// The correlation of features [N, C, H, W] with others, at each of 7 x 7 displacements.
Tensor cost_volume(const Tensors& in) {
  constexpr int radius = 3;
  const Tensor &first = in[0], second = pad(in[1], {0, 0, radius, radius}, {0, 0, radius, radius});
  Tensors costs;
  for (int dy = 0; dy <= 2 * radius; ++dy) {
    for (int dx = 0; dx <= 2 * radius; ++dx)
      costs.push_back(mean(first * slice(slice(second, 2, dy, dy + first.size(2)), 3, dx, dx + first.size(3)), {1}));
  }
  return stack(costs, 1);
}

/// Moves each pixel of an image [N, C, H, W] along a flow. Where several land, the more important weigh more.
Tensor splat(const Tensors& in) {
  const Tensor &image = in[0], &flow = in[1], importance = exp(in[2]);
  const std::int64_t channels = image.size(1), height = image.size(2), width = image.size(3);
  const Tensor x = flatten(slice(flow, 1, 0, 1) + arange(width, DType::f32), 2);
  const Tensor y = flatten(slice(flow, 1, 1, 2) + unsqueeze(arange(height, DType::f32), 1), 2);
  const Tensor values = flatten(concat({image * importance, importance}, 1), 2);
  Tensor sums = zeros(values.shape());
  for (const int dy : {0, 1}) {
    for (const int dx : {0, 1}) {
      const Tensor column = floor(x) + dx, row = floor(y) + dy;
      const Tensor is_inside = (column >= 0) & (column < width) & (row >= 0) & (row < height);
      const Tensor weight = where(is_inside, (1 - abs(x - column)) * (1 - abs(y - row)), 0);
      const Tensor index =
          cast(clamp(row, 0, height - 1), DType::i64) * width + cast(clamp(column, 0, width - 1), DType::i64);
      sums = scatter_add(sums, 2, expand(index, values.shape()), values * weight);
    }
  }
  return reshape(slice(sums, 1, 0, channels) / (slice(sums, 1, channels) + 1e-2), image.shape());
}

/// From each of the points [N, D] to each of the others [M, D].
Tensor distances(const Tensors& in) { return sqrt(sum(square(unsqueeze(in[0], 1) - in[1]), {2}) + 1e-6); }

}  // namespace

Function formula(const std::string& name) {
  const std::map<std::string, Function> formulas = {{"bspline", bspline},
                                                    {"stencil", stencil},
                                                    {"cost_volume", cost_volume},
                                                    {"splat", splat},
                                                    {"distances", distances}};
  return formulas.at(name);
}

}  // namespace weft::bench
