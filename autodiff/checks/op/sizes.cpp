#include "autodiff/checks/op/sizes.hpp"

#include <cmath>
#include <map>

#include <weft/arrange.hpp>
#include <weft/creation.hpp>

#include "core/graph/random.hpp"
#include "ops/primitives.hpp"

namespace weft::detail {
namespace {

Tensor drawn_from(const Tensor& x, const Shape& shape, std::uint64_t key) {
  const std::vector<double> pool = x.to_vector<double>();
  const bool blends =
      std::ranges::any_of(pool, [](double value) { return std::isfinite(value) && value != std::floor(value); });
  double middle = 0;
  for (const double value : pool) middle += std::isfinite(value) ? value / static_cast<double>(pool.size()) : 0;
  std::int64_t draws = 0;
  const auto draw = [&] { return random_uniform<double>(key, draws++); };
  const auto pick = [&] { return pool[static_cast<std::size_t>(draw() * static_cast<double>(pool.size()))]; };
  std::vector<double> values(pool.empty() ? 0 : numel(shape));
  for (double& value : values) {
    value = pick();
    if (!blends || !std::isfinite(value)) continue;
    // Never the value itself: ties are kinks, at which two right forms may differ.
    const double other = pick(),
                 towards = std::isfinite(other) && other != value ? other : value + 0.1 * (middle - value);
    value += (0.01 + 0.5 * draw()) * (towards - value);
  }
  return as_dtype(from_data(values, shape), x.dtype());
}

}  // namespace

bool Dimension::is_even_in(const Tensors& inputs) const {
  return std::ranges::all_of(
      places, [&](const Place& place) { return inputs[place.input].size(place.axis) == size_in(inputs); });
}

std::vector<Dimension> dimensions_of(const Tensors& example, const std::vector<std::int64_t>& fixed) {
  std::map<std::int64_t, std::vector<Dimension::Place>> by_size;
  for (std::size_t input = 0; input < example.size(); ++input) {
    for (int axis = 0; axis < example[input].rank(); ++axis) {
      const std::int64_t size = example[input].size(axis);
      if (size > 1 && std::ranges::count(fixed, size) == 0) by_size[size].push_back({input, axis});
    }
  }
  std::vector<Dimension> dimensions;
  for (const auto& entry : by_size) {
    const std::vector<Dimension::Place>& places = entry.second;
    dimensions.push_back({places, false});
    const auto count_in = [&](const Dimension::Place& place) {
      return std::ranges::count(places, place.input, &Dimension::Place::input);
    };
    const std::int64_t each = count_in(places[0]);
    if (each == 1 || std::ranges::count(places, each, count_in) != std::ssize(places)) continue;
    for (std::int64_t first = 0; first < each; ++first) {
      Dimension& part = dimensions.emplace_back(Dimension{{}, true});
      for (std::int64_t i = first; i < std::ssize(places); i += each) part.places.push_back(places[i]);
    }
  }
  return dimensions;
}

Tensors resized(const Tensors& inputs, const Dimension& dimension, std::int64_t size, std::uint64_t key) {
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  for (const auto& [input, axis] : dimension.places) shapes[input] = with_size(shapes[input], axis, size);
  Tensors results = inputs;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (shapes[i] != inputs[i].shape()) results[i] = drawn_from(inputs[i], shapes[i], key * inputs.size() + i);
  }
  return results;
}

Tensors cut(Tensors inputs, const Dimension& dimension, std::int64_t start, std::int64_t stop) {
  for (const auto& [input, axis] : dimension.places) inputs[input] = slice(inputs[input], axis, start, stop);
  return inputs;
}

}  // namespace weft::detail
