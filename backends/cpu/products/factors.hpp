// The operands of one launch of a product, from which tasks take their parts.
#pragma once

#include "backends/cpu/products/gemm.hpp"
#include "backends/cpu/tasks/interval.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// Where one matrix of a batch starts.
std::int64_t batch_offset(std::int64_t matrix, const Shape& batch, const Shape& strides);
std::int64_t start_of(const plan::Address& start, std::span<const plan::Word> arguments);

/// T is float or double.
template <class T>
class Factors {
 public:
  /// Memory that holds a buffer from some byte on.
  struct Source {
    const void* data = nullptr;
    std::int64_t first_byte = 0;
  };

  Factors(const plan::MatmulRequest& request, std::span<const plan::Word> arguments);
  void bind(Source a, Source b) { sources_ = {a, b}; }

  const PanelLayout& layout() const { return panels_.layout; }
  /// Whether b is a weight, and is read fastest in panels.
  bool wants_panels() const { return wants_panels_; }
  /// Takes b's panels from the cache of weights, if that has them or makes them now.
  void find_panels(plan::Buffer& b);
  /// For tasks that would each pack all of b: finds its panels, or else packs it on all threads.
  void share_panels(plan::Buffer& b);
  /// Packs one of b's matrices into layout().size() elements, on this thread.
  void pack_into(std::int64_t matrix, T* room);

  /// It has no c yet, and the c_row of a dense result.
  Gemm<T> part(std::int64_t matrix, Interval rows, Interval columns, Interval terms) const;

 private:
  MatrixView<T> view(int factor, std::int64_t matrix, std::int64_t row, std::int64_t column) const;
  void pack_in_parallel(void* room) const;

  const plan::MatmulRequest& request_;
  std::array<std::int64_t, 2> starts_;
  std::array<Source, 2> sources_ = {};
  bool wants_panels_;
  Panels<T> panels_;
  std::shared_ptr<const void> owner_;
};

}  // namespace weft::cpu
