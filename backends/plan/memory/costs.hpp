// The one model of what memory costs, by which the planner decides what to hold. Work counts cheap operations on one
// element, and memory counts bytes.
#pragma once

#include "backends/plan/ir/graph.hpp"

namespace weft::plan {

inline constexpr double multiply_add_work = 0.5;
constexpr double work_of(detail::Opcode opcode) { return detail::is_costly(opcode) ? 32 : 1; }

/// So much stays in the cache, and costs nothing to hold.
inline constexpr double free_bytes = 256 << 10;
/// A kernel may wait for so many bytes, however small its own buffers are.
inline constexpr double harmless_bytes = 16 * free_bytes;
/// Once so much is held, each byte is twice as dear. A peak of half as much is worth lowering.
inline constexpr double ample_bytes = 32 << 20;

/// The work that is worth doing in order not to hold them.
constexpr double price_of(double bytes) { return bytes < free_bytes ? 0 : 8 * bytes * (1 + bytes / ample_bytes); }

inline double bytes_in(const TensorType& type) { return static_cast<double>(detail::bytes_of(type)); }

/// The results of other kernels that must all be in memory for one kernel to compute a value. A result with several
/// readers is shared out among them.
struct Holding {
  double bytes = 0, largest = 0;
  bool follows_barrier = false;  ///< If so, its user has asked for memory to be spared.

  Holding operator+(const Holding& other) const {
    return {bytes + other.bytes, std::max(largest, other.largest), follows_barrier || other.follows_barrier};
  }
  /// If so, the value ends its kernel. A sum of 300 warps is then taken a few at a time.
  bool is_too_much() const { return bytes > std::max(8 * largest, harmless_bytes); }
  /// For values that only share a kernel, and so wait for each other's inputs: the biases of a residual chain would
  /// hold all of its gradients.
  bool is_too_much_to_share() const { return is_too_much() || (follows_barrier && bytes > largest); }
};
List<Holding> find_holdings(const Graph& graph);

}  // namespace weft::plan
