// How each primitive addresses its inputs and its result, inside a program.
#pragma once

#include <map>

#include "backends/plan/ir/graph.hpp"
#include "backends/plan/ir/program.hpp"
#include "backends/plan/passes/fusion/index.hpp"

namespace weft::plan {

/// An Index, by its number in an Accesses.
using IndexId = int;

/// One element of a value, for each position of a kernel.
struct Read {
  int value;
  IndexId index;
  auto operator<=>(const Read&) const = default;
};

/// A gather's or scatter's index: the source of an Unknown of kind lookup.
struct Lookup {
  Read read;
  std::int64_t size;
  const IndexCheck* check;
  auto operator<=>(const Lookup&) const = default;
};

struct Access {
  /// A Map's or a Barrier's operands. For any other op, first the element that it passes on and then its index, if it
  /// has one.
  Few<Read, 3> reads;
  /// Where the result goes if it is stored.
  IndexId destination;
};

/// Values that are computed by writing to a buffer, and so can never be computed in their reader's kernel.
inline bool is_written(const Value& value) { return value.is<prim::Reduce, prim::Pad, prim::ScatterAdd>(); }
/// The shape that a kernel must loop over to store a value.
const Shape& loop_shape(const Graph& graph, const Value& value);

class Accesses {
 public:
  explicit Accesses(const Graph& graph) : graph_(graph) {}

  IndexId identity(std::int64_t count) { return intern(Index::identity(count)); }
  const Index& index(IndexId id) const { return *indices_[id]; }
  const Lookup& lookup(int id) const { return *lookups_[id]; }

  /// What computing the value takes, at a flat index into its loop_shape. Nothing, if that is not linear.
  /// May add cuts, also when it fails.
  std::optional<Access> of(Read read, Cuts& cuts);

 private:
  IndexId intern(Index index);
  std::optional<IndexId> strided(IndexId at, const Shape& shape, const Shape& strides, const Index& offset, Cuts& cuts);
  std::optional<IndexId> in_window(IndexId at, const Value& op, const Shape& whole, const Shape& part, Cuts& cuts);
  std::optional<IndexId> looked_up(IndexId at, const Value& op, int axis, const IndexCheck* check, Cuts& cuts);

  const Graph& graph_;
  std::map<Index, IndexId> index_ids_;
  List<const Index*> indices_;
  std::map<Lookup, int> lookup_ids_;
  List<const Lookup*> lookups_;
};

/// Row-major strides, but 0 on axes of size 1: those of the shape once it is broadcast.
Shape broadcast_strides(const Shape& shape);
Shape permuted(const Shape& list, const Axes& axes);

}  // namespace weft::plan
