// The loops that move lanes to and from buffers, draw random numbers and check indices.
#include "backends/cpu/interpret/loops.hpp"
#include "backends/cpu/simd/block_loops.hpp"
#include "backends/cpu/simd/totals.hpp"
#include "backends/cpu/simd/vectors.hpp"
#include "core/graph/random.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

using std::int64_t;

/// Rows that follow each other on both sides are one.
[[gnu::always_inline]] inline Walk joined(Walk walk) {
  const Grid lanes = walk.lanes;
  if (walk.offsets == nullptr && walk.row_offsets == nullptr && lanes.pitch == lanes.columns &&
      walk.row_stride == walk.column_stride * lanes.columns)
    walk.lanes = {1, lanes.rows * lanes.columns, 0};
  return walk;
}

template <class T>
MoveBlock copy_of() {
  return sizeof(T) == 1 ? block_loops.copy_1_byte
                        : (sizeof(T) == 4 ? block_loops.copy_4_bytes : block_loops.copy_8_bytes);
}

template <class T, class Lane>
void load(void* __restrict to, const void* __restrict from, const Walk& given);

/// For rows that all have the same offsets, which mostly come in rising or falling runs: a flip, or a padding.
template <class T, class Lane>
void load_picked(Lane* __restrict to, const T* __restrict from, const Walk& walk) {
  constexpr int shortest_run = 8;
  const auto* offsets = static_cast<const std::int32_t*>(walk.offsets);
  const auto [rows, columns, pitch] = walk.lanes;
  const auto run_at = [&](int first) {
    const int step = first + 1 < columns && offsets[first + 1] < offsets[first] ? -1 : 1;
    int length = 1;
    while (first + length < columns && offsets[first + length] == offsets[first] + length * step) ++length;
    return length * step;
  };
  for (int first = 0, end = 0; first < columns; first = end) {
    const int run = run_at(first), count = __builtin_abs(run);
    for (end = first + count; count < shortest_run && end < columns && __builtin_abs(run_at(end)) < shortest_run;)
      ++end;
    Walk part = {{rows, end - first, pitch}, walk.row_stride, count < shortest_run ? 0 : run / count, walk.row_offsets};
    if (count < shortest_run) {
      part.offsets = offsets + first;
      for_each_lane(part, [=](int64_t lane, int64_t offset) { to[first + lane] = from[offset]; });
    } else {
      load<T, Lane>(to + first, from + offsets[first], part);
    }
  }
}

template <class T, class Lane>
void load(void* __restrict to, const void* __restrict from, const Walk& given) {
  auto* const lanes = static_cast<Lane*>(to);
  const auto* const elements = static_cast<const T*>(from);
  const Walk walk = joined(given);
  const auto [rows, columns, pitch] = walk.lanes;
  if (sizeof(T) == 4 && walk.row_stride == 1 && walk.column_stride > 4) {
    return block_loops.transpose_f32(columns, rows, static_cast<const float*>(from), walk.column_stride,
                                     static_cast<float*>(to), pitch);
  }
  if (sizeof(T) == sizeof(Lane) && (walk.column_stride == 1 || (walk.column_stride == 2 && sizeof(T) == 4)))
    return copy_of<T>()({1, rows, columns}, from, {0, walk.row_stride, walk.column_stride, walk.row_offsets}, to,
                        {0, pitch, 1});
  if (walk.offsets != nullptr && walk.offsets_pitch == 0 && !walk.is_wide && rows >= 4)
    return load_picked(lanes, elements, walk);
  for_each_lane(walk, [=](int64_t lane, int64_t offset) { lanes[lane] = elements[offset]; });
}

template <class T, class Lane, bool Adds>
void store(void* __restrict to, const void* __restrict from, const Walk& given) {
  const Walk walk = joined(given);
  const auto [rows, columns, pitch] = walk.lanes;
  if (!Adds && sizeof(T) == 4 && walk.row_stride == 1 && walk.column_stride > 4) {
    return block_loops.transpose_f32(rows, columns, static_cast<const float*>(from), pitch, static_cast<float*>(to),
                                     walk.column_stride);
  }
  if (!Adds && sizeof(T) == sizeof(Lane) && walk.column_stride == 1 && walk.row_offsets == nullptr)
    return copy_of<T>()({1, rows, columns}, from, {0, pitch, 1}, to, {0, walk.row_stride, 1});
  for_each_lane(walk, [=](int64_t lane, int64_t offset) {
    const auto value = static_cast<T>(static_cast<const Lane*>(from)[lane]);
    T& target = static_cast<T*>(to)[offset];
    target = Adds ? plus(target, value) : value;
  });
}

using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

TransferLoop find_load(int element_bytes, int lane_bytes) {
  if (element_bytes == 1) return lane_bytes == 1 ? load<uint8_t, uint8_t> : load<uint8_t, uint32_t>;
  return element_bytes == 4 ? load<uint32_t, uint32_t> : load<uint64_t, uint64_t>;
}

TransferLoop find_store(int element_bytes, int lane_bytes) {
  if (element_bytes == 1) return lane_bytes == 1 ? store<uint8_t, uint8_t, false> : store<uint8_t, uint32_t, false>;
  return element_bytes == 4 ? store<uint32_t, uint32_t, false> : store<uint64_t, uint64_t, false>;
}

TransferLoop find_accumulate(DType dtype) {
  return detail::visit_dtype(dtype, []<class Element>(Element) -> TransferLoop {
    using T = std::conditional_t<sizeof(Element) == 1, uint8_t, Element>;
    return store<T, LaneOf<T>, true>;
  });
}

template <int Count, class T>
[[gnu::always_inline]] inline void add_neighbours(T* to, const T* updates) {
  Lanes<T, Count * sizeof(T)> sums, terms;
  __builtin_memcpy(&sums, to, sizeof sums);
  __builtin_memcpy(&terms, updates, sizeof terms);
  sums += terms;
  __builtin_memcpy(to, &sums, sizeof sums);
}

/// Where a lane's taps are four neighbours, or two pairs of them, they are added as vectors.
template <class T>
void add_taps(T* to, const Taps taps) {
  // Sorted by the middle lane's offsets. Additions to different elements may come in any order.
  int order[Taps::count] = {0, 1, 2, 3};
  const auto middle = [&](int k) { return taps.offsets[order[k]][taps.walk.lanes.columns / 2]; };
  for (const int k : {0, 1, 2, 0, 1, 0}) {
    if (const int earlier = order[k]; middle(k) > middle(k + 1)) order[k] = order[k + 1], order[k + 1] = earlier;
  }
  int widths[Taps::stretch];
  for_each_stretch(taps.walk.lanes, [&](int row, int first, int count) {
    const int64_t lane = row * taps.walk.lanes.pitch + first, at = row * taps.walk.offsets_pitch + first;
    const auto updates = [&](int k) { return static_cast<const T*>(taps.updates[k]) + lane; };
    const auto *a = taps.offsets[order[0]] + at, *b = taps.offsets[order[1]] + at, *c = taps.offsets[order[2]] + at,
               *d = taps.offsets[order[3]] + at;
    for (int i = 0; i < count && (row == 0 || taps.walk.offsets_pitch != 0); ++i)
      widths[i] = ((b[i] - a[i] == 1) & (d[i] - c[i] == 1) & (c[i] > b[i])) * (c[i] - b[i] == 1 ? 4 : 2);
    T quads[Taps::stretch][Taps::count];
    const T *w = updates(order[0]), *x = updates(order[1]), *y = updates(order[2]), *z = updates(order[3]);
    for (int i = 0; i < count; ++i) quads[i][0] = w[i], quads[i][1] = x[i], quads[i][2] = y[i], quads[i][3] = z[i];
    T* const line = to + start_of_row(taps.walk, row);
    visit_lanes(count, [&](int i) {
      if (widths[i] == 2) {
        add_neighbours<2>(line + a[i], quads[i]);
        add_neighbours<2>(line + c[i], quads[i] + 2);
      } else if (widths[i] == 4) {
        add_neighbours<4>(line + a[i], quads[i]);
      } else {
        for (int k = 0; k < Taps::count; ++k) line[taps.offsets[k][at + i]] += updates(k)[i];
      }
    });
  });
}

void add_real_taps(int real_bytes, void* to, const Taps& taps) {
  real_bytes == 4 ? add_taps(static_cast<float*>(to), taps) : add_taps(static_cast<double*>(to), taps);
}

template <class T, class Position>
void draw(void* __restrict out, const void* __restrict positions, const void* keys, const void*, int count, unsigned) {
  const uint64_t key = *static_cast<const uint64_t*>(keys);
  for (int i = 0; i < (count + block_lanes - 1) / block_lanes * block_lanes; ++i) {
    const auto position = static_cast<uint64_t>(static_cast<const Position*>(positions)[i]);
    static_cast<T*>(out)[i] = detail::random_uniform<T>(key, position);
  }
}

MapLoop find_random(DType position, DType result) {
  if (result == DType::f32) return position == DType::i64 ? draw<float, int64_t> : draw<float, std::int32_t>;
  return position == DType::i64 ? draw<double, int64_t> : draw<double, std::int32_t>;
}

template <class T>
int check_indices(void* __restrict out, const void* __restrict indices, int64_t size, int count) {
  auto* wrapped = static_cast<T*>(out);
  const auto length = static_cast<T>(size);
  const auto is_bad = [&](int i) {
    return static_cast<std::make_unsigned_t<T>>(wrapped[i]) >= static_cast<std::make_unsigned_t<T>>(length);
  };
  T any_is_bad = 0;
  for (int i = 0; i < count; ++i) {
    const T index = static_cast<const T*>(indices)[i];
    wrapped[i] = index + (index < 0 ? length : 0);
    any_is_bad |= is_bad(i) ? 1 : 0;
  }
  if (any_is_bad == 0) return -1;
  int lane = 0;
  while (!is_bad(lane)) ++lane;
  return lane;
}

CheckLoop find_check(DType dtype) { return dtype == DType::i64 ? check_indices<int64_t> : check_indices<std::int32_t>; }

}  // namespace

const MemoryLoops memory_loops = {find_load, find_store, find_accumulate, add_real_taps, find_random, find_check};

}  // namespace weft::cpu::WEFT_ISA
