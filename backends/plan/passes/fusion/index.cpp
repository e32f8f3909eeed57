#include "backends/plan/passes/fusion/index.hpp"

#include <algorithm>

#include "backends/plan/ir/program.hpp"
#include "core/graph/types.hpp"

namespace weft::plan {
namespace {

// Fails unless the cut below divides it, and it divides the one above.
bool add_cut(Cuts& cuts, std::int64_t cut) {
  const auto above = std::ranges::lower_bound(cuts, cut);
  if (*above == cut) return true;
  if (*above % cut != 0 || cut % *(above - 1) != 0 || cuts.size() > max_loop_axes) return false;
  cuts.insert(above, cut);
  return true;
}

struct Division {
  Index quotient, remainder;
};

// Term by term, which is right as long as the remainders cannot add up to a carry. With a < 6 and b < 2,
// (8 a + 3 b) / 4 is 2 a, and leaves 3 b. A digit that reaches the divisor by itself is cut in two first: with
// p < 24, p / 4 is p's upper digit, and leaves the lower.
std::optional<Division> divide(const Index& index, std::int64_t divisor, Cuts& cuts) {
  Division result = {{index.constant / divisor}, {index.constant % divisor}};
  std::int64_t largest_remainder = result.remainder.constant;
  const auto distribute = [&](auto term, std::int64_t largest, auto terms) {
    const std::int64_t scale = term.scale;
    term.scale = scale / divisor;
    if (term.scale != 0) (result.quotient.*terms).push_back(term);
    term.scale = scale % divisor;
    if (term.scale != 0) (result.remainder.*terms).push_back(term);
    largest_remainder += term.scale * largest;
  };
  for (Digit digit : index.digits) {
    if (digit.scale % divisor * (digit.extent - 1) >= divisor) {
      const std::int64_t inner = divisor / digit.scale;
      if (divisor % digit.scale != 0 || digit.extent % inner != 0 || !add_cut(cuts, digit.unit * inner)) return {};
      result.quotient.digits.push_back({digit.unit * inner, digit.extent / inner, 1});
      digit.extent = inner;
    }
    distribute(digit, digit.extent - 1, &Index::digits);
  }
  for (const Unknown& unknown : index.unknowns) distribute(unknown, unknown.largest, &Index::unknowns);
  if (largest_remainder >= divisor) return {};
  return result;
}

}  // namespace

Index Index::identity(std::int64_t count) { return count > 1 ? Index{0, {{1, count, 1}}} : Index{}; }

void Index::add(const Index& other, std::int64_t scale) {
  if (scale == 0) return;
  constant += other.constant * scale;
  for (const Digit& digit : other.digits) digits.emplace_back(digit).scale *= scale;
  for (const Unknown& unknown : other.unknowns) unknowns.emplace_back(unknown).scale *= scale;
}

void Index::normalise() {
  std::ranges::sort(digits);
  // Neighbouring digits that count on from each other are one: p % 4 + 4 * (p / 4 % 6) is p % 24.
  Few<Digit, 3> joined;
  for (const Digit& digit : digits) {
    Digit* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && digit.unit == last->unit * last->extent && digit.scale % last->extent == 0 &&
        digit.scale / last->extent == last->scale) {
      last->extent *= digit.extent;
    } else {
      joined.push_back(digit);
    }
  }
  digits = std::move(joined);
  const auto is_zero = [](const Unknown& unknown) {
    return unknown.largest == 0 && unknown.kind == Unknown::Kind::argument;
  };
  unknowns.resize(unknowns.size() - std::ranges::remove_if(unknowns, is_zero).size());
  std::ranges::sort(unknowns);
}

std::int64_t Index::positions() const {
  std::int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.extent;
  return count;
}

bool Index::has_lookup() const {
  return std::ranges::any_of(unknowns, [](const Unknown& unknown) { return unknown.kind == Unknown::Kind::lookup; });
}

std::optional<Index> restride(const Index& index, const Shape& shape, const Shape& strides, Cuts& cuts) {
  Index result;
  Index rest = index;
  // Coordinates come off `rest` from the innermost axis out, as the remainders of divisions by the sizes.
  // Neighbouring axes that are dense with each other need no cut between them.
  std::int64_t run_size = 1;
  std::int64_t run_stride = 0;
  for (int axis = detail::rank_of(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (run_size > 1 && strides[axis] != run_stride * run_size) {
      std::optional<Division> parts = divide(rest, run_size, cuts);
      if (!parts) return {};
      result.add(parts->remainder, run_stride);
      rest = std::move(parts->quotient);
      run_size = 1;
    }
    if (run_size == 1) run_stride = strides[axis];
    run_size *= shape[axis];
  }
  result.add(rest, run_stride);
  result.normalise();
  return result;
}

}  // namespace weft::plan
