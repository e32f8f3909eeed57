#include "backends/plan/ir/graph.hpp"

#include <typeinfo>

namespace weft::plan {

std::vector<TensorType> Graph::input_types(const Value& value) const {
  std::vector<TensorType> types;
  types.reserve(value.inputs.size());
  for (const int input : value.inputs) types.push_back(values[input].type);
  return types;
}

std::vector<int> Graph::reader_counts() const {
  std::vector<int> counts(values.size());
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
                 [](const prim::Input&) {},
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
                 [&](const prim::Matmul& product) { key.add(product.takes_panels); },
                 [&](const prim::Call& call) {
                   const detail::Definition& definition = *call.definition;
                   key.add(&typeid(definition), call.impl, call.result);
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
  const std::vector<std::int64_t>& words = key.words();
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(words[0])});
}

}  // namespace weft::plan
