// Comparing tensors in tests.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include <weft/catch2.hpp>
#include <weft/weft.hpp>

#include "support/catch.hpp"

namespace weft::test {

using namespace matchers;

/// The largest difference, as a share of the largest finite magnitude expected. Where that is 0, the difference itself.
/// NaN matches NaN and an infinity its like; a mismatch of those, or of shapes, is infinite.
/// Sums that may cancel round as their terms do: a `term_size` is the least that the difference is a share of.
double relative_error(const Tensor& actual, const Tensor& expected, double term_size = 0);
/// Checks the shape, the dtype and relative_error.
void check_close(const Tensor& actual, const Tensor& expected, double tolerance = 0, double term_size = 0);
/// Checks the row-major values.
void check_values(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0);

Tensor evaluated(const Tensor& x);
/// Evaluated data, uniform from `low` to `high` and then cast.
Tensor uniform(std::mt19937& random, const Shape& shape, DType dtype = DType::f32, double low = -1, double high = 1);
/// An integer from `low` to `high`, both included.
std::int64_t between(std::mt19937& random, std::int64_t low, std::int64_t high);
/// `rank` entries from `low` to `high`.
Shape draw_options(std::mt19937& random, int rank, std::int64_t low, std::int64_t high);
Shape image_of(std::int64_t batch, std::int64_t channels, const Shape& size, Layout layout = Layout::channels_first);

/// How far the counters move while `outputs` are evaluated. peak_bytes is above what was live before.
Stats cost_of(const Tensors& outputs);

}  // namespace weft::test
