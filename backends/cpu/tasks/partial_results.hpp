// Where tasks contribute to the same elements, each writes a result of its own, and these are folded in a fixed order.
#pragma once

#include <span>

#include "backends/cpu/tasks/fold_loops.hpp"
#include "core/memory/buffer.hpp"

namespace weft::cpu {

/// Sets each of `total`'s `size` elements to the reduction, in order, of the partials that cover it. Floats are folded
/// in f64 and rounded once. A partial may be `total` itself. Tasks share out the elements.
void fold_in_order(std::span<const Partial> partials, detail::Reduction reduction, DType dtype, void* total,
                   std::int64_t size);

/// For a total that tasks will add to.
void clear_in_parallel(void* memory, std::int64_t bytes);

/// Whole copies of a total, one for each part of the work. The first is the total itself.
class PartialResults {
 public:
  /// If `is_wide`, the total is f32, and all parts are copies of f64.
  PartialResults(void* total, DType dtype, std::int64_t size, std::int64_t parts, bool is_wide = false);

  /// All but the first start uninitialised.
  template <class T>
  T* part(std::int64_t index) const {
    return static_cast<T*>(index == 0 ? first_ : static_cast<std::byte*>(copies_) + (index - 1) * pitch_);
  }
  /// Zeroes all but the first.
  void clear_copies() const;
  void fold(detail::Reduction reduction = detail::Reduction::sum) const;

 private:
  DType dtype_;
  std::int64_t size_, parts_;
  std::int64_t pitch_;  ///< In bytes: whole cache lines, so that no two tasks write to one.
  detail::BufferPtr memory_;
  void *total_, *copies_, *first_;
};

}  // namespace weft::cpu
