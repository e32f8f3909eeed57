#include "backends/cpu/tasks/partial_results.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/tasks/partition.hpp"
#include "core/graph/types.hpp"

namespace weft::cpu {

using detail::divide_up;

namespace {

void keep_overlapping(std::span<const Partial> partials, Interval elements, std::vector<Partial>& kept) {
  kept.clear();
  std::ranges::copy_if(partials, std::back_inserter(kept), [&](const Partial& partial) {
    return partial.covers.first < elements.last && elements.first < partial.covers.last;
  });
}

}  // namespace

void fold_in_order(std::span<const Partial> partials, detail::Reduction reduction, DType dtype, void* total,
                   std::int64_t size) {
  const FoldLoop fold = fold_loops().find(reduction, dtype);
  std::int64_t touched = size;
  for (const Partial& partial : partials) touched += length(partial.covers);
  const std::int64_t spans = divide_up(size, fold_length), bytes = detail::size_of(dtype);
  parallel_for(spans, cycles_of(touched / spans, element_cycles), [&](Interval own) {
    const Interval elements = {own.first * fold_length, std::min(own.last * fold_length, size)};
    std::vector<Partial> nearby, touching;
    keep_overlapping(partials, elements, nearby);
    for (std::int64_t first = elements.first; first < elements.last; first += fold_length) {
      const Interval span = {first, std::min(first + fold_length, elements.last)};
      keep_overlapping(nearby, span, touching);
      // Most of a band is its own, and copying that is quicker than a trip through f64.
      if (touching.size() == 1 && touching[0].covers.first <= span.first && span.last <= touching[0].covers.last) {
        std::memmove(static_cast<std::byte*>(total) + first * bytes,
                     static_cast<const std::byte*>(touching[0].elements) + (first - touching[0].covers.first) * bytes,
                     length(span) * bytes);
      } else {
        fold(touching.data(), std::ssize(touching), span, total);
      }
    }
  });
}

PartialResults::PartialResults(void* total, DType dtype, std::int64_t size, std::int64_t parts, bool is_wide)
    : dtype_(is_wide ? DType::f64 : dtype),
      size_(size),
      parts_(parts),
      pitch_(divide_up(size * detail::size_of(dtype_), 64) * 64),
      memory_(parts > 1 ? std::make_shared<detail::Buffer>((is_wide ? parts : parts - 1) * pitch_) : nullptr),
      total_(total),
      copies_(memory_ ? memory_->host() : nullptr),
      first_(is_wide ? static_cast<std::byte*>(copies_) + (parts - 1) * pitch_ : total) {}

void PartialResults::clear_copies() const {
  if (parts_ > 1) clear_in_parallel(copies_, (parts_ - 1) * pitch_);
}

void PartialResults::fold(detail::Reduction reduction) const {
  if (parts_ == 1) return;
  std::vector<Partial> partials(parts_);
  for (std::int64_t i = 0; i < parts_; ++i) partials[i] = {part<void>(i), {0, size_}};
  fold_in_order(partials, reduction, dtype_, first_, size_);
  if (first_ != total_) std::copy_n(static_cast<const double*>(first_), size_, static_cast<float*>(total_));
}

void clear_in_parallel(void* memory, std::int64_t bytes) {
  parallel_for(bytes, element_cycles / sizeof(float),
               [&](Interval own) { std::memset(static_cast<std::byte*>(memory) + own.first, 0, length(own)); });
}

}  // namespace weft::cpu
