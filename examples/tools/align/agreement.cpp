#include "align/agreement.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <weft/weft.hpp>

#include "align/transform.hpp"

namespace align {

using namespace weft;

namespace {

/// In pixels.
struct RegionTest {
  std::int64_t side, reach;  ///< Of a region, and of its shifts along each axis.
  double tolerance;          ///< A region stays if its best shift is no longer.
};

struct Resolution {
  double pixels;  ///< Across the part that the scans share.
  RegionTest test;
};
// At each, a region may move by about a tenth of the scan, and stays if it moves by a fortieth.
constexpr std::array<Resolution, 3> for_pictures = {{{64, {8, 6, 1.5}}, {128, {13, 12, 3}}, {192, {20, 18, 4.3}}}};
constexpr std::array<Resolution, 3> for_volumes = {{{28, {7, 4, 1}}, {40, {8, 4, 1.5}}, {56, {11, 5, 1.8}}}};
/// An edge counts half if its slope's square is this share of the mean slope's.
constexpr double faint_edge = 0.3;
/// A region has no say if staying and moving match within this share of each other, as along a straight edge.
constexpr double undecided = 0.01;

/// Channels whose dot product, between two clear edges, is the squared cosine of their angle minus its mean.
Tensor edge_directions(const Tensor& image, const Tensor& valid) {
  const int dims = image.rank() - 2;
  Tensors slopes;
  for (int axis = 2; axis < image.rank(); ++axis) {
    const Tensor place = arange(image.size(axis));
    slopes.push_back(index_select(image, axis, minimum(place + 1, image.size(axis) - 1)) -
                     index_select(image, axis, maximum(place - 1, 0)));
  }
  const Tensor squared = sum(square(concat(slopes, 1)), 1, true);
  const Tensor usual = sum(sqrt(squared) * valid) / maximum(sum(valid), 1);
  Tensors products;
  for (int a = 0; a < dims; ++a) {
    products.push_back(square(slopes[a]) - squared / dims);
    for (int b = 0; b < a; ++b) products.push_back(std::sqrt(2.0) * slopes[a] * slopes[b]);
  }
  return concat(products, 1) * (valid / (squared + faint_edge * square(usual) + 1e-12));
}

/// [regions, C, *side], each with a margin on every side.
Tensor regions_of(const Tensor& field, std::int64_t side, std::int64_t margin) {
  const int dims = field.rank() - 2;
  std::vector<std::int64_t> before(dims, margin), after, shape = {-1, field.size(1)};
  for (int axis = 2; axis < field.rank(); ++axis) {
    after.push_back(margin + (side - field.size(axis) % side) % side);
    shape.push_back(side + 2 * margin);
  }
  const Tensor patches = extract_patches(pad(field, before, after), side + 2 * margin, {.stride = side});
  return reshape(transpose(flatten(patches, 2)), shape);
}

/// The three are [1, 1, *size].
Agreement agreement_of(const Tensor& first, const Tensor& second, const Tensor& valid, const RegionTest& test) {
  const Tensor own = edge_directions(first, valid), other = edge_directions(second, valid);
  const Tensor regions = regions_of(own, test.side, 0), around = regions_of(other, test.side, test.reach);
  const auto edges_in = [](const Tensor& x) { return sum(flatten(square(x), 1), 1); };
  const Tensor edges = minimum(edges_in(regions), edges_in(regions_of(other, test.side, 0)));

  const Shape shape = around.shape();
  std::vector<std::int64_t> in_a_row(shape.begin(), shape.end());
  in_a_row[0] = 1, in_a_row[1] = -1;
  const Tensor matches = conv(reshape(around, in_a_row), regions, {.groups = regions.size(0)});
  const std::vector<std::int64_t> shifts(first.rank() - 2, 2 * test.reach + 1);
  const Tensor lengths = flatten(norm(positions({}, shifts) - test.reach, 1));
  // A place must not match better only because it has more edges than the region.
  const Tensor edges_there = flatten(avg_pool(sum(square(around), 1, true), test.side, {.stride = 1}), 1) *
                             std::pow(test.side, first.rank() - 2);
  const Tensor scores =
      reshape(matches, edges_there.shape()) * rsqrt(maximum(edges_there, unsqueeze(edges_in(regions), 1)) + 1e-12);
  const Tensor near = max(where(lengths <= test.tolerance, scores, 0), 1);
  const Tensor far = max(where(lengths > test.tolerance, scores, 0), 1);
  const Tensor stays = near > far, weights = where(abs(near - far) > undecided * far, edges, 0);
  const Tensor share = sum(weights * stays) / (sum(weights) + 1e-6);
  const Tensor count = square(sum(weights)) / (sum(square(weights)) + 1e-6);
  eval({share, count});
  return {share.item(), count.item()};
}

}  // namespace

Agreement agreement_under(const Matrix& pose, const Pyramid& fixed, const Pyramid& moving, Impl impl) {
  // On the grid of the scan that the other covers more of.
  const double forwards = share_inside(pose, fixed.grid(), moving.grid());
  const double backwards = share_inside(inverse(pose), moving.grid(), fixed.grid());
  const Pyramid &from = forwards >= backwards ? fixed : moving, &to = forwards >= backwards ? moving : fixed;
  const Matrix matrix = forwards >= backwards ? pose : inverse(pose);
  const int dims = from.grid().dims();
  const double shared_width = from.grid().width() * std::pow(std::max({forwards, backwards, 0.1}), 1.0 / dims);

  Agreement mean;
  for (const auto& [pixels, test] : dims == 2 ? for_pictures : for_volumes) {
    const auto [own, other] = levels_at(from, to, matrix, shared_width / pixels);
    const Tensor theta = to_tensor({in_pixels(matrix, own.grid, other.grid)}, dims);
    const auto moved = [&, size = own.grid.size](const Tensor& image, Padding padding) {
      return sample(image, theta, matrix.is_affine(), size, {.padding = padding, .impl = impl});
    };
    // A small scan has fewer pixels than that.
    const double share = std::min(shared_width / pixels / own.grid.finest(), 1.0);
    const auto scaled = [&](std::int64_t count, std::int64_t least) {
      return std::max<std::int64_t>(std::llround(static_cast<double>(count) * share), least);
    };
    const Agreement found = agreement_of(
        own.sharp, moved(other.sharp, Padding::border), own.valid * (moved(other.valid, Padding::zeros) > 0.5),
        {scaled(test.side, 5), scaled(test.reach, 4), std::max(test.tolerance * share, 1.0)});
    mean.share += found.share / std::size(for_pictures);
    mean.regions += found.regions / std::size(for_pictures);
  }
  return mean;
}

}  // namespace align
