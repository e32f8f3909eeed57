#pragma once

#include <optional>

#include "backends/cpu/tasks/interval.hpp"
#include "backends/plan/device.hpp"

namespace weft::cpu {

/// One launch of a product that is made a few rows at a time, on the calling thread. Rows are counted through all
/// matrices.
class RowProducts {
 public:
  /// Memory that holds a buffer from some byte on.
  struct Operand {
    void* data;
    std::int64_t first_byte;
  };

  /// `b` is the second factor if that is complete, and else null. A single matrix is then packed, once for all rows.
  RowProducts(const plan::MatmulRequest& request, const void* b);

  std::int64_t rows() const { return detail::numel(request_.batch) * request_.m; }
  void multiply(Interval rows, Operand a, Operand b, Operand c) const;

 private:
  const plan::MatmulRequest& request_;
  std::optional<plan::Buffer> room_;
  const void* panels_ = nullptr;
};

}  // namespace weft::cpu
