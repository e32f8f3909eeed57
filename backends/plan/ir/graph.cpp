#include "backends/plan/ir/graph.hpp"

#include <typeinfo>

namespace weft::plan {

List<TensorType> Graph::input_types(const Value& value) const {
  List<TensorType> types;
  types.reserve(value.inputs.size());
  for (const int input : value.inputs) types.push_back(values[input].type);
  return types;
}

List<int> Graph::reader_counts() const {
  List<int> counts(values.size());
  for (const int output : outputs) ++counts[output];
  for (const Value& value : values) {
    for (const int input : value.inputs) ++counts[input];
  }
  return counts;
}

[[gnu::flatten]] void add_to_key(Key& key, const Primitive& op, bool is_bound) {
  const auto add_list = [&](const auto& list) {
    key.add(list.size());
    for (const auto entry : list) key.add(entry);
  };
  const auto add_window = [&](const auto& window) {
    add_list(window.step);
    if (!is_bound) add_list(window.start);
  };
  key.add(op.index() * 2 + (is_bound ? 1 : 0));
  std::visit(detail::Overloaded{
                 [&](const prim::Input& input) { key.add(input.role); },
                 [&](const prim::Scalar& scalar) { key.add(is_bound ? 0 : scalar.value); },
                 [](const prim::Iota&) {},
                 [&](const prim::Random& random) { key.add(is_bound ? 0 : random.key); },
                 [](const prim::Leaf&) {},
                 [&](const prim::Map& map) { key.add(2 * static_cast<int>(map.opcode) + (map.may_regroup ? 1 : 0)); },
                 [](const prim::Barrier&) {},
                 [](const prim::Reshape&) {},
                 [&](const prim::Permute& permute) { key.add(permute.axes); },
                 [](const prim::Broadcast&) {},
                 [&](const prim::Slice& slice) { add_window(slice); },
                 [&](const prim::Pad& pad) {
                   add_window(pad);
                   key.add(pad.accumulate);
                 },
                 [&](const prim::Concat& concat) { key.add(concat.axis); },
                 [&](const prim::Gather& gather) { key.add(gather.axis, gather.check); },
                 [&](const prim::ScatterAdd& scatter) { key.add(scatter.axis, scatter.check); },
                 [&](const prim::Reduce& reduce) { key.add(reduce.reduction, reduce.may_regroup); },
                 [&](const prim::Matmul& product) { key.add(product.rounds); },
                 [&](const prim::Call& call) {
                   const detail::Definition& definition = *call.definition;
                   key.add(&typeid(definition), call.impl, 2 * call.result + (call.rounds ? 1 : 0));
                   add_list(call.wrt);
                   // The length keeps one op's options from reading as the start of the next op.
                   const std::size_t start = key.words().size();
                   definition.add_options(key);
                   key.add(key.words().size() - start);
                 },
             },
             op);
}

std::size_t KeyHash::operator()(const Key& key) const {
  // Every evaluation hashes its whole graph, and std::hash takes one word at a time.
  const auto mix = [](std::uint64_t state, std::uint64_t word) {
    return std::rotl(state ^ word, 23) * 0x9e3779b97f4a7c15U;
  };
  std::array<std::uint64_t, 4> states = {1, 2, 3, 4};
  std::span<const std::int64_t> words = key.words();
  for (; words.size() >= states.size(); words = words.subspan(states.size())) {
    for (std::size_t i = 0; i < states.size(); ++i) states[i] = mix(states[i], words[i]);
  }
  std::uint64_t hash = key.words().size();
  for (const std::int64_t word : words) hash = mix(hash, word);
  for (const std::uint64_t state : states) hash = mix(hash, state);
  return hash ^ hash >> 32;
}

}  // namespace weft::plan
