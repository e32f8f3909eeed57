// The loops that move lanes to and from buffers, make positions and check indices.
#include "backends/cpu/interpreter/loops.hpp"
#include "backends/cpu/totals.hpp"
#include "core/graph/random.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

template <class Lane>
void clear_padding(Lane* lanes, int count) {
  for (int i = count; i % block_lanes != 0; ++i) lanes[i] = 0;
}

// Calls visit(lane, offset) for every lane in order.
template <Pattern pattern, class Visit>
[[gnu::always_inline]] inline void for_each_lane(const void* offsets, int run, int count, Visit visit) {
  if constexpr (pattern == Pattern::narrow || pattern == Pattern::wide) {
    const auto* each =
        static_cast<const std::conditional_t<pattern == Pattern::wide, std::int64_t, std::int32_t>*>(offsets);
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < count; ++i) {
      std::int64_t offset = each[i];
      // Keeps the loop scalar, which measures faster than gather instructions or vectors built lane by lane.
      asm("" : "+r"(offset));
      visit(i, offset);
    }
  } else if constexpr (pattern == Pattern::spaced) {
    // A constant spacing lets the compiler shuffle whole vectors.
    const auto spaced_by = [&](auto spacing) {
      for (std::int64_t i = 0; i < count; ++i) visit(i, i * spacing);
    };
    if (run == 2) return spaced_by(std::integral_constant<int, 2>());
    if (run == 3) return spaced_by(std::integral_constant<int, 3>());
    spaced_by(std::integral_constant<int, 4>());
  } else {
    const auto* starts = static_cast<const std::int64_t*>(offsets);
    for (std::int64_t first = 0; first < count; first += run) {
      const std::int64_t start =
          pattern == Pattern::narrow_runs ? static_cast<const std::int32_t*>(offsets)[first] : *starts++;
      const std::int64_t length = count - first < run ? count - first : run;
      for (std::int64_t i = 0; i < length; ++i) visit(first + i, pattern == Pattern::repeats ? start : start + i);
    }
  }
}

template <Transfer transfer, Pattern pattern, class T, class Lane>
void move_lanes(void* __restrict to, const void* __restrict from, const void* __restrict offsets, int run, int count) {
  for_each_lane<pattern>(offsets, run, count, [to, from](std::int64_t lane, std::int64_t offset) {
    if constexpr (transfer == Transfer::load) {
      static_cast<Lane*>(to)[lane] = static_cast<const T*>(from)[offset];
    } else {
      const auto value = static_cast<T>(static_cast<const Lane*>(from)[lane]);
      T& target = static_cast<T*>(to)[offset];
      target = transfer == Transfer::store ? value : plus(target, value);
    }
  });
  if constexpr (transfer == Transfer::load) clear_padding(static_cast<Lane*>(to), count);
}

template <Transfer transfer, class T, class Lane>
TransferLoop find_pattern(Pattern pattern) {
  if constexpr (transfer == Transfer::load) {
    if (pattern == Pattern::repeats) return move_lanes<transfer, Pattern::repeats, T, Lane>;
  }
  if (pattern == Pattern::runs) return move_lanes<transfer, Pattern::runs, T, Lane>;
  if (pattern == Pattern::spaced) return move_lanes<transfer, Pattern::spaced, T, Lane>;
  if (pattern == Pattern::narrow_runs) return move_lanes<transfer, Pattern::narrow_runs, T, Lane>;
  if (pattern == Pattern::wide) return move_lanes<transfer, Pattern::wide, T, Lane>;
  return move_lanes<transfer, Pattern::narrow, T, Lane>;
}

template <class T, class Lane>
TransferLoop find_transfer_of(Transfer transfer, Pattern pattern) {
  if (transfer == Transfer::load) return find_pattern<Transfer::load, T, Lane>(pattern);
  return transfer == Transfer::store ? find_pattern<Transfer::store, T, Lane>(pattern)
                                     : find_pattern<Transfer::accumulate, T, Lane>(pattern);
}

TransferLoop find_transfer(Transfer transfer, Pattern pattern, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class Element>(Element) {
    using T = std::conditional_t<sizeof(Element) == 1, std::uint8_t, Element>;
    return find_transfer_of<T, LaneOf<T>>(transfer, pattern);
  });
}

template <class T, class Offset, bool is_random>
void make_positions(void* __restrict out, const void* __restrict offsets, std::int64_t base, std::uint64_t key,
                    int count) {
  const int padded = (count + block_lanes - 1) / block_lanes * block_lanes;
  for (int i = 0; i < padded; ++i) {
    const Offset position = plus(static_cast<Offset>(base), static_cast<const Offset*>(offsets)[i]);
    if constexpr (is_random) {
      static_cast<T*>(out)[i] = detail::random_uniform<T>(key, static_cast<std::uint64_t>(position));
    } else {
      static_cast<LaneOf<T>*>(out)[i] = static_cast<T>(position);
    }
  }
}

PositionLoop find_position(bool is_random, bool wide, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) -> PositionLoop {
    if constexpr (std::is_floating_point_v<T>) {
      if (is_random) return wide ? make_positions<T, std::int64_t, true> : make_positions<T, std::int32_t, true>;
    }
    return wide ? make_positions<T, std::int64_t, false> : make_positions<T, std::int32_t, false>;
  });
}

template <class T>
int check_indices(void* __restrict out, const void* __restrict indices, std::int64_t size, int count) {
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
  clear_padding(wrapped, count);
  if (any_is_bad == 0) return -1;
  int lane = 0;
  while (!is_bad(lane)) ++lane;
  return lane;
}

CheckLoop find_check(DType dtype) {
  return dtype == DType::i64 ? check_indices<std::int64_t> : check_indices<std::int32_t>;
}

}  // namespace

const MemoryLoops memory_loops = {find_transfer, find_transfer_of<std::uint8_t, std::uint8_t>, find_position,
                                  find_check};

}  // namespace weft::cpu::WEFT_ISA
