#include "core/primitive.hpp"

#include <array>

#include "core/error.hpp"

namespace weft::detail {

std::string_view name_of(Opcode opcode) {
  static constexpr std::array names = {
      "cast", "not",        "negate",   "abs",       "floor", "ceil",      "round",   "sqrt",
      "exp",  "log",        "log1p",    "sin",       "cos",   "tanh",      "sigmoid", "erf",
      "add",  "subtract",   "multiply", "divide",    "pow",   "remainder", "minimum", "maximum",
      "less", "less_equal", "equal",    "not_equal", "and",   "or",        "select",  "clamp"};
  static_assert(names.size() == static_cast<std::size_t>(Opcode::clamp) + 1);
  return names[static_cast<std::size_t>(opcode)];
}

std::string_view name_of(Reduction reduction) {
  static constexpr std::array names = {"sum", "min", "max"};
  return names[static_cast<std::size_t>(reduction)];
}

void throw_bad_index(IndexCheck check, std::int64_t index, std::int64_t size) {
  if (check == IndexCheck::cross_entropy) {
    // It moves a negative label down by `size`, so that the label does not count from the end.
    fail("cross_entropy", "expected a label from 0 to ", size - 1, ", got ", index < 0 ? index + size : index);
  }
  static constexpr std::array names = {"index", "gather", "scatter_add", "index_select"};
  fail(names[static_cast<std::size_t>(check)], "expected an index in range for an axis of size ", size, ", got ",
       index);
}

std::string name_of(const Primitive& op) {
  using Name = std::string;
  return std::visit(Overloaded{
                        [](const prim::Input&) { return Name("input"); },
                        [](const prim::Scalar&) { return Name("scalar"); },
                        [](const prim::Iota&) { return Name("iota"); },
                        [](const prim::Random&) { return Name("random"); },
                        [](const prim::Leaf&) { return Name("leaf"); },
                        [](const prim::Map& map) { return Name(name_of(map.opcode)); },
                        [](const prim::Reshape&) { return Name("reshape"); },
                        [](const prim::Permute&) { return Name("permute"); },
                        [](const prim::Broadcast&) { return Name("broadcast"); },
                        [](const prim::Slice&) { return Name("slice"); },
                        [](const prim::Pad&) { return Name("pad"); },
                        [](const prim::Concat&) { return Name("concat"); },
                        [](const prim::Gather&) { return Name("gather"); },
                        [](const prim::ScatterAdd&) { return Name("scatter_add"); },
                        [](const prim::Reduce& reduce) { return Name(name_of(reduce.reduction)); },
                        [](const prim::Matmul&) { return Name("matmul"); },
                        [](const prim::Call& call) {
                          Name name = call.definition->name();
                          for (const int input : call.wrt) name += join_text(".grad", input);
                          return name;
                        },
                    },
                    op);
}

}  // namespace weft::detail
