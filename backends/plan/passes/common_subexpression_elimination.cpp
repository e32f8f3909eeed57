#include <unordered_map>

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {

Graph eliminate_common_subexpressions(Graph graph) {
  std::unordered_map<Key, int, KeyHash> ids;
  ids.reserve(graph.values.size());
  return rewrite(std::move(graph), [&](Graph& into, Value value, int) {
    // Each is a buffer of its own, the uninitialised ones too.
    if (value.is<prim::Input>()) return into.append(std::move(value));
    Key key;
    key.reserve(16);
    add_to_key(key, value.op, value.binding >= 0);
    key.add(value.binding, value.type.dtype, value.type.shape);
    for (const int input : value.inputs) key.add(input);
    const auto [entry, is_new] = ids.try_emplace(std::move(key), into.size());
    if (is_new) into.append(std::move(value));
    return entry->second;
  });
}

}  // namespace weft::plan
