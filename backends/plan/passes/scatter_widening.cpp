#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

bool is_worth_widening(std::int64_t updates, std::int64_t places) {
  // Fewer lose too little to rounding, and among more places the conversions would cost more than the additions.
  constexpr std::int64_t fewest_updates = 1 << 14, fewest_for_each_place = 8;
  return updates >= fewest_updates && updates / fewest_for_each_place >= places;
}

Graph widen_scatters(Graph graph) {
  return rewrite(std::move(graph), [](Graph& into, Value&& value, int) {
    const auto* scatter = value.as<prim::ScatterAdd>();
    if (scatter == nullptr || value.type.dtype != DType::f32 ||
        !is_worth_widening(into[value.inputs[1]].numel(), value.numel())) {
      return into.append(std::move(value));
    }
    const auto converted = [&](int id, DType dtype) {
      return into.append({prim::Map{Opcode::cast}, {into[id].type.shape, dtype}, {id}});
    };
    for (const int i : {0, 2}) value.inputs[i] = converted(value.inputs[i], DType::f64);
    value.type.dtype = DType::f64;
    return converted(into.append(std::move(value)), DType::f32);
  });
}

}  // namespace weft::plan
