#include "backends/cpu/tasks/fold_loops.hpp"

#include "backends/cpu/simd/totals.hpp"

namespace weft::cpu::WEFT_ISA {
namespace {

template <Reduction reduction, class T>
void fold(const Partial* partials, std::int64_t count, Interval span, void* total) {
  using Rules = Totals<reduction, TotalOf<T>>;
  alignas(64) TotalOf<T> totals[fold_length];
  const auto size = static_cast<int>(span.last - span.first);
  Rules::start(totals, size);
  for (const Partial* partial = partials; partial < partials + count; ++partial) {
    const std::int64_t first = partial->covers.first > span.first ? partial->covers.first : span.first;
    const std::int64_t last = partial->covers.last < span.last ? partial->covers.last : span.last;
    const T* from = static_cast<const T*>(partial->elements) + (first - partial->covers.first);
    TotalOf<T>* to = totals + (first - span.first);
    for (std::int64_t i = 0; i < last - first; ++i) to[i] = Rules::combine(to[i], from[i]);
  }
  for (int i = 0; i < size; ++i) static_cast<T*>(total)[span.first + i] = static_cast<T>(totals[i]);
}

FoldLoop find(Reduction reduction, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T) {
    return with_reduction(reduction, []<Reduction chosen> { return FoldLoop{fold<chosen, T>}; });
  });
}

}  // namespace

const FoldLoops fold_loops = {find};

}  // namespace weft::cpu::WEFT_ISA
