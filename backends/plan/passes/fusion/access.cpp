#include "backends/plan/passes/fusion/access.hpp"

namespace weft::plan {

using detail::rank_of;
using detail::ShapeAccess;

namespace {

template <class T>
int interned(T entry, std::map<T, int>& ids, List<const T*>& entries) {
  const auto [found, is_new] = ids.try_emplace(std::move(entry), static_cast<int>(entries.size()));
  if (is_new) entries.push_back(&found->first);
  return found->second;
}

}  // namespace

Shape broadcast_strides(const Shape& shape) {
  Shape strides = detail::strides_of(shape);
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (shape[axis] == 1) ShapeAccess::at(strides, axis) = 0;
  }
  return strides;
}

Shape permuted(const Shape& list, const Axes& axes) {
  Shape result = list;
  for (int axis = 0; axis < rank_of(list); ++axis) ShapeAccess::at(result, axis) = list[axes[axis]];
  return result;
}

const Shape& loop_shape(const Graph& graph, const Value& value) {
  return is_written(value) ? graph[value.inputs.back()].type.shape : value.type.shape;
}

IndexId Accesses::intern(Index index) { return interned(std::move(index), index_ids_, indices_); }

std::optional<IndexId> Accesses::strided(IndexId at, const Shape& shape, const Shape& strides, const Index& offset,
                                         Cuts& cuts) {
  std::optional<Index> result = restride(index(at), shape, strides, cuts);
  if (!result) return {};
  result->add(offset, 1);
  result->normalise();
  return intern(std::move(*result));
}

std::optional<IndexId> Accesses::in_window(IndexId at, const Value& op, const Shape& whole, const Shape& part,
                                           Cuts& cuts) {
  const auto* slice = op.as<prim::Slice>();
  const List<std::int64_t>& start = slice != nullptr ? slice->start : op.as<prim::Pad>()->start;
  const List<std::int64_t>& step = slice != nullptr ? slice->step : op.as<prim::Pad>()->step;
  Shape strides = detail::strides_of(whole);
  Index offset;
  for (int axis = 0; axis < rank_of(whole); ++axis) {
    const std::int64_t slack = whole[axis] - 1 - (part[axis] - 1) * step[axis];
    if (op.binding < 0) {
      offset.constant += start[axis] * strides[axis];
    } else {
      offset.unknowns.push_back({Unknown::Kind::argument, op.binding + axis, slack, strides[axis]});
    }
    ShapeAccess::at(strides, axis) *= step[axis];
  }
  return strided(at, part, strides, offset, cuts);
}

std::optional<IndexId> Accesses::looked_up(IndexId at, const Value& op, int axis, const IndexCheck* check, Cuts& cuts) {
  const Shape& table = graph_[op.inputs[0]].type.shape;
  const Lookup lookup = {{graph_.unshaped(op.inputs[1]), at}, table[axis], check};
  const Unknown position = {Unknown::Kind::lookup, interned(lookup, lookup_ids_, lookups_), table[axis] - 1,
                            detail::strides_of(table)[axis]};
  return strided(at, graph_[op.inputs[1]].type.shape, detail::with_size(broadcast_strides(table), axis, 0),
                 {0, {}, {position}}, cuts);
}

std::optional<Access> Accesses::of(Read read, Cuts& cuts) {
  const Value& value = graph_[read.value];
  const IndexId at = read.index;
  const Shape& shape = value.type.shape;
  const auto input_shape = [&](int i) -> const Shape& { return graph_[value.inputs[i]].type.shape; };
  const auto input = [&](int i, IndexId index) { return Read{graph_.unshaped(value.inputs[i]), index}; };
  const auto reading = [&](std::optional<IndexId> source) -> std::optional<Access> {
    if (!source) return {};
    Access access = {{input(0, *source)}, at};
    if (value.is<prim::Gather>()) access.reads.push_back(input(1, at));
    return access;
  };
  const auto writing = [&](std::optional<IndexId> destination) -> std::optional<Access> {
    if (!destination) return {};
    Access access = {{input(static_cast<int>(value.inputs.size()) - 1, at)}, *destination};
    if (value.is<prim::ScatterAdd>()) access.reads.push_back(input(1, at));
    return access;
  };

  if (const auto* permute = value.as<prim::Permute>()) {
    return reading(strided(at, shape, permuted(detail::strides_of(input_shape(0)), permute->axes), {}, cuts));
  }
  if (value.is<prim::Broadcast>()) return reading(strided(at, shape, broadcast_strides(input_shape(0)), {}, cuts));
  if (value.is<prim::Slice>()) return reading(in_window(at, value, input_shape(0), shape, cuts));
  if (const auto* gather = value.as<prim::Gather>()) {
    return reading(looked_up(at, value, gather->axis, gather->check, cuts));
  }
  if (value.is<prim::Reduce>()) return writing(strided(at, input_shape(0), broadcast_strides(shape), {}, cuts));
  if (value.is<prim::Pad>()) return writing(in_window(at, value, shape, input_shape(1), cuts));
  if (const auto* scatter = value.as<prim::ScatterAdd>()) {
    return writing(looked_up(at, value, scatter->axis, scatter->check, cuts));
  }
  Access access = {{}, at};
  for (int i = 0; i < static_cast<int>(value.inputs.size()); ++i) access.reads.push_back(input(i, at));
  return access;
}

}  // namespace weft::plan
