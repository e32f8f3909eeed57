#include "backends/plan/keeping.hpp"

#include <algorithm>

namespace weft::plan {
namespace {

namespace prim = detail::prim;

/// In cheap operations on one element.
constexpr double costly_work = 8, multiply_add_work = 0.5, work_per_kept_byte = 8;
/// What stays in the cache costs nothing to keep. Beyond that, each byte is dearer the more there are.
constexpr double free_bytes = 256 << 10, bytes_at_twice_the_price = 32 << 20;

double bytes_in(const detail::Node& node) { return static_cast<double>(detail::bytes_of(node.type)); }
double elements_in(const detail::Node& node) { return static_cast<double>(detail::numel(node.type.shape)); }

double price_of(double bytes) {
  return bytes <= free_bytes ? 0 : work_per_kept_byte * bytes * (1 + bytes / bytes_at_twice_the_price);
}

bool computes_nothing(const detail::Node& node) {
  return detail::is_view(node.op) || detail::is_any_of<prim::Scalar, prim::Iota>(node.op);
}

}  // namespace

void Recomputation::add_input(const detail::Node& reader, const detail::Node& input, const Recomputation& of_input) {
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
    work += price_of(bytes_in(node));
    source_bytes = std::max(source_bytes, bytes_in(node));
  } else if (detail::is_any_of<prim::Matmul>(node.op)) {
    work += elements_in(node) * static_cast<double>(node.inputs[0].size(-1)) * multiply_add_work;
  } else {
    work += elements_in(node) * (map != nullptr && is_costly(map->opcode) ? costly_work : 1);
  }
}

Recomputation of_evaluated(const detail::Node& node) { return {0, bytes_in(node)}; }

bool is_worth_keeping(const detail::Node& node, const Recomputation& again) {
  const double added_bytes = bytes_in(node) - (node.is_tracked ? 0 : again.source_bytes);
  // A reshape has its input's buffer, so it stands for that input.
  const bool stands_for_work = detail::is_any_of<prim::Reshape>(node.op) ? again.work > 0 : !computes_nothing(node);
  return stands_for_work && again.work >= price_of(added_bytes);
}

}  // namespace weft::plan
