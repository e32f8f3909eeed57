// The loops that reduce lanes to totals.
#include "backends/cpu/interpret/loops.hpp"
#include "backends/cpu/simd/totals.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

constexpr int shortest_folded_row = 8, widest_joined_row = 128;

/// Of a row of at least one vector. Extremes need no wider type and no fixed order, so vectors may overlap.
template <Reduction reduction, int Bytes, class Lane>
[[gnu::always_inline]] inline Lane extreme_of(const Lane* row, int length) {
  using Vector = Lanes<Lane, Bytes>;
  constexpr int lanes = Bytes / sizeof(Lane), chains = 4;
  const auto load = [&](int i) {
    Vector values;
    __builtin_memcpy(&values, row + i, Bytes);
    return values;
  };
  const auto better = [](auto a, auto b) { return (reduction == Reduction::min ? a < b : a > b) ? a : b; };
  Vector best = load(length - lanes);
  auto is_nan = best != best;  // NOLINT(misc-redundant-expression)
  const auto take = [&](Vector& into, int i) {
    const Vector values = load(i);
    is_nan |= values != values;  // NOLINT(misc-redundant-expression)
    into = better(into, values);
  };
  int i = 0;
  if (length >= chains * lanes) {
    Vector bests[chains] = {best, best, best, best};
    for (; i + chains * lanes <= length; i += chains * lanes) {
      for (int k = 0; k < chains; ++k) take(bests[k], i + k * lanes);
      for (int k = 0; k < chains * lanes; k += 64 / sizeof(Lane)) prefetch_ahead(row + i + k);
    }
    best = better(better(bests[0], bests[1]), better(bests[2], bests[3]));
  }
  for (; i + lanes < length; i += lanes) take(best, i);
  if constexpr (std::is_floating_point_v<Lane>) {
    if (fold_lanes(is_nan, [](auto a, auto b) { return a | b; }) != 0) return static_cast<Lane>(__builtin_nan(""));
  }
  return fold_lanes(best, better);
}

/// The totals stay in registers. Their number, and so the order of the sum, is the same for every instruction set.
template <int Width, class Lane>
[[gnu::always_inline]] inline TotalOf<Lane> sum_of(const Lane* row, int length) {
  using Total = TotalOf<Lane>;
  using Sum = std::conditional_t<std::is_integral_v<Lane>, std::uint64_t, double>;
  constexpr int lanes = vector_bytes / sizeof(Sum), vectors = Width / lanes;
  using Vector = Lanes<Sum>;
  Vector partial[vectors];
  for (int k = 0; k < vectors; ++k) partial[k] = load_widened<Vector>(row + k * lanes);
  int i = Width;
  for (; i + Width <= length; i += Width) {
    for (int k = 0; k < vectors; ++k) partial[k] += load_widened<Vector>(row + i + k * lanes);
    for (int k = 0; k < Width; k += 64 / sizeof(Lane)) prefetch_ahead(row + i + k);
  }
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int k = 0; k < half; ++k) partial[k] += partial[k + half];
  }
  auto total = static_cast<Total>(fold_lanes(partial[0], [](auto a, auto b) { return a + b; }));
  if constexpr (Width > shortest_folded_row) {
    if (length - i >= shortest_folded_row) return plus(total, sum_of<shortest_folded_row>(row + i, length - i));
  }
  for (; i < length; ++i) total = plus<Total>(total, row[i]);
  return total;
}

template <Reduction reduction, class Total>
struct Reducer : Totals<reduction, Total> {
  using Totals<reduction, Total>::combine;

  template <class Lane>
  static void add_rows(void* __restrict totals, const void* __restrict values, Grid lanes) {
    auto* total = static_cast<Total*>(totals);
    if (const int together = widest_joined_row / lanes.columns;
        lanes.pitch == lanes.columns && together > 1 && lanes.rows >= 4 * together) {
      // Short rows are added several at a time, as one.
      Total joined[widest_joined_row];
      const int width = together * lanes.columns, whole = lanes.rows / together;
      Reducer::start(joined, width);
      add_rows<Lane>(joined, values, {whole, width, width});
      add_rows<Total>(totals, joined, {together, lanes.columns, lanes.columns});
      return add_rows<Lane>(totals, static_cast<const Lane*>(values) + whole * width,
                            {lanes.rows % together, lanes.columns, lanes.columns});
    }
    for (int row = 0; row < lanes.rows; ++row) {
      const Lane* line = static_cast<const Lane*>(values) + row * lanes.pitch;
      for (int i = 0; i < lanes.columns; ++i) total[i] = combine(total[i], line[i]);
    }
  }

  template <class Lane>
  [[gnu::always_inline]] static Total total_of(const Lane* row, int length) {
    constexpr int long_row = 32, narrow_bytes = 16;
    const auto bytes = static_cast<int>(length * sizeof(Lane));
    if constexpr (reduction == Reduction::sum) {
      if (length >= 2 * long_row) return sum_of<long_row>(row, length);
      if (length >= shortest_folded_row) return sum_of<shortest_folded_row>(row, length);
    } else {
      if (bytes >= vector_bytes) return extreme_of<reduction, vector_bytes>(row, length);
      if (bytes >= narrow_bytes) return extreme_of<reduction, narrow_bytes>(row, length);
    }
    Total total = row[0];
    for (int i = 1; i < length; ++i) total = combine(total, row[i]);
    return total;
  }

  template <class Lane>
  static void fold_rows(void* __restrict totals, const void* __restrict values, Grid lanes, int step) {
    if (step == 0 && lanes.pitch == lanes.columns) lanes = {1, lanes.rows * lanes.columns, 0};
    auto* total = static_cast<Total*>(totals);
    for (int row = 0; row < lanes.rows; ++row, total += step)
      *total = combine(*total, total_of(static_cast<const Lane*>(values) + row * lanes.pitch, lanes.columns));
  }
};

template <class Lane>
ReduceLoops loops_for_lanes(Reduction reduction) {
  return with_reduction(reduction, []<Reduction chosen>() -> ReduceLoops {
    using Loops = Reducer<chosen, TotalOf<Lane>>;
    return {Loops::start, Loops::template add_rows<Lane>, Loops::template fold_rows<Lane>};
  });
}

ReduceLoops find_reduction(Reduction reduction, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) { return loops_for_lanes<LaneOf<T>>(reduction); });
}

bool are_finite(int real_bytes, const void* values, int count) {
  const auto test = [&](const auto* reals) {
    int others = 0;
    for (int i = 0; i < count; ++i) others |= reals[i] * 0 == 0 ? 0 : 1;
    return others == 0;
  };
  return real_bytes == 4 ? test(static_cast<const float*>(values)) : test(static_cast<const double*>(values));
}

}  // namespace

const ReductionLoops reduction_loops = {find_reduction, loops_for_lanes<std::uint8_t>, are_finite};

}  // namespace weft::cpu::WEFT_ISA
