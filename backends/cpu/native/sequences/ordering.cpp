// argsort and topk. Each value becomes an unsigned key, and ties are broken by position, so any sort is stable.
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "backends/cpu/native/kernels.hpp"
#include "backends/cpu/tasks/partition.hpp"
#include "ops/sequences/definitions.hpp"

namespace weft::cpu {
namespace {

constexpr Cycles comparison_cycles = 10;

using Entry = std::pair<std::uint64_t, std::int64_t>;

/// Rises with the value. Both zeros have one key, and every NaN the largest.
template <class T>
std::uint64_t key_of(T value) {
  constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~std::uint64_t{0};
    const auto bits = std::bit_cast<std::uint64_t>(value == 0 ? 0.0 : static_cast<double>(value));
    return value < 0 ? ~bits : bits | top_bit;
  } else {
    return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) ^ top_bit;
  }
}

void order_first(std::span<Entry> entries, std::int64_t count) {
  // A small heap turns most entries away with one comparison.
  constexpr std::int64_t largest_heap = 32;
  if (count <= largest_heap && count < std::ssize(entries) / 4)
    return std::partial_sort(entries.begin(), entries.begin() + count, entries.end());
  std::nth_element(entries.begin(), entries.begin() + count, entries.end());
  std::sort(entries.begin(), entries.begin() + count);
}

}  // namespace

plan::Launch prepare_ordering(const plan::NativeRequest& request) {
  const auto& ordering = static_cast<const detail::Ordering&>(*request.definition);
  const std::uint64_t flipped = ordering.descends ? ~std::uint64_t{0} : 0;
  return {[type = request.inputs[0], count = ordering.count, flipped](const plan::Bindings& bindings) {
    const std::int64_t length = type.shape[1], inner = type.shape[2];
    const void* values = bindings.inputs[0]->host();
    auto* out = bindings.outputs[0]->as<std::int64_t>();
    const Cycles each = cycles_of(length, comparison_cycles * (1 + std::log2(static_cast<double>(count))));
    parallel_for(type.shape[0] * inner, each, [&](Interval lines) {
      const detail::Scratch scratch(length * std::int64_t{sizeof(Entry)});
      const std::span entries(scratch.as<Entry>(), static_cast<std::size_t>(length));
      for (std::int64_t line = lines.first; line < lines.last; ++line) {
        const std::int64_t outer = line / inner, column = line % inner;
        detail::visit_dtype(type.dtype, [&]<class T>(T) {
          const T* x = static_cast<const T*>(values) + outer * length * inner + column;
          for (std::int64_t i = 0; i < length; ++i) entries[i] = {key_of(x[i * inner]) ^ flipped, i};
        });
        order_first(entries, count);
        for (std::int64_t i = 0; i < count; ++i) out[(outer * count + i) * inner + column] = entries[i].second;
      }
    });
  }};
}

}  // namespace weft::cpu
