#include "backends/plan/memory/keeping.hpp"

#include <algorithm>

#include "backends/plan/memory/costs.hpp"

namespace weft::plan {
namespace {

double elements_in(const detail::Node& node) { return static_cast<double>(detail::numel(node.type.shape)); }

bool computes_nothing(const detail::Node& node) {
  return detail::is_view(node.op) || detail::is_any_of<prim::Scalar, prim::Iota>(node.op);
}

}  // namespace

void Recomputation::add_input(const detail::Node& reader, const detail::Node& input, const Recomputation& of_input) {
  are_scores |= of_input.are_scores && elements_in(reader) == elements_in(input);
  const bool folds = detail::is_any_of<prim::Reduce, prim::ScatterAdd>(reader.op);
  work = std::max(work, of_input.work + (folds ? elements_in(input) : 0));
  source_bytes = detail::is_any_of<prim::Concat>(reader.op) ? source_bytes + of_input.source_bytes
                                                            : std::max(source_bytes, of_input.source_bytes);
}

void Recomputation::add_own(const detail::Node& node) {
  if (computes_nothing(node)) return;
  const auto* map = std::get_if<prim::Map>(&node.op);
  if (detail::is_any_of<prim::Call, prim::Random>(node.op)) {
    // A whole op passes through memory anyway, and random numbers are data.
    work += price_of(bytes_in(node.type));
    source_bytes = std::max(source_bytes, bytes_in(node.type));
  } else if (detail::is_any_of<prim::Matmul>(node.op)) {
    const std::int64_t terms = node.inputs[0].size(-1);
    work += elements_in(node) * static_cast<double>(terms) * multiply_add_work;
    // A single matrix is mostly a layer's result, which is a few times as wide as its input.
    const Shape& shape = node.type.shape;
    are_scores = std::min(shape[-2], shape[-1]) >= (shape.size() > 2 ? 2 : 8) * terms;
  } else {
    work += elements_in(node) * (map != nullptr ? work_of(map->opcode) : 1);
  }
}

Recomputation of_evaluated(const detail::Node& node) { return {0, bytes_in(node.type)}; }

bool is_worth_keeping(const detail::Node& node, const Recomputation& again) {
  const double added_bytes = bytes_in(node.type) - (node.is_tracked ? 0 : again.source_bytes);
  // A reshape has its input's buffer, so it stands for that input.
  const bool stands_for_work = detail::is_any_of<prim::Reshape>(node.op) ? again.work > 0 : !computes_nothing(node);
  if (again.are_scores && added_bytes >= free_bytes) return false;
  return stands_for_work && again.work >= price_of(added_bytes);
}

}  // namespace weft::plan
