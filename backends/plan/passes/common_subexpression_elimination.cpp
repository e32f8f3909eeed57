#include <unordered_map>
#include <utility>

#include "backends/plan/passes/passes.hpp"

namespace weft::plan {
namespace {

void set_key(Key& key, const Value& value) {
  key.clear();
  add_to_key(key, value.op, value.binding >= 0);
  key.add(value.binding, value.type.dtype, value.type.shape);
  for (const int input : value.inputs) key.add(input);
}

}  // namespace

// A value's twins are among the readers of its newest input, which were added lately and so are still in the cache. A
// table of all values would miss it at every step.
Graph eliminate_common_subexpressions(Graph graph) {
  struct Links {
    std::size_t hash = 0;
    int last_reader = -1, readers = 0;
    int earlier = -1;  ///< The reader of the same input before this one.
  };
  constexpr int most_listed_readers = 16;
  std::vector<Links> links(graph.values.size());
  // For values without inputs, and the further readers of a value.
  std::unordered_multimap<std::size_t, int> others;
  Key key, other_key;
  return filter(std::move(graph), [&](const Graph& kept, const Value& value, int, int place) {
    // Each is a buffer of its own, the uninitialised ones too.
    if (value.is<prim::Input>()) return place;
    set_key(key, value);
    const std::size_t hash = links[place].hash = KeyHash()(key);
    const auto is_twin = [&](int id) {
      if (links[id].hash != hash) return false;
      set_key(other_key, kept[id]);
      return other_key == key;
    };
    if (!value.inputs.empty()) {
      Links& source = links[std::ranges::max(value.inputs)];
      for (int id = source.last_reader; id >= 0; id = links[id].earlier) {
        if (is_twin(id)) return id;
      }
      if (source.readers < most_listed_readers) {
        ++source.readers;
        links[place].earlier = std::exchange(source.last_reader, place);
        return place;
      }
    }
    for (auto [entry, end] = others.equal_range(hash); entry != end; ++entry) {
      if (is_twin(entry->second)) return entry->second;
    }
    others.emplace(hash, place);
    return place;
  });
}

}  // namespace weft::plan
