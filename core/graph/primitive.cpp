#include "core/graph/primitive.hpp"

#include "core/error.hpp"

namespace weft::detail {

void throw_bad_index(const IndexCheck& check, std::int64_t index, std::int64_t size) {
  fail(check.op, "{}", check.complaint(index, size));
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
                        [](const prim::Barrier&) { return Name("barrier"); },
                        [](const prim::Reshape&) { return Name("reshape"); },
                        [](const prim::Permute&) { return Name("permute"); },
                        [](const prim::Broadcast&) { return Name("broadcast"); },
                        [](const prim::Slice&) { return Name("slice"); },
                        [](const prim::Pad&) { return Name("pad"); },
                        [](const prim::Concat&) { return Name("concat"); },
                        [](const prim::Gather&) { return Name("gather"); },
                        [](const prim::ScatterAdd&) { return Name("scatter_add"); },
                        [](const prim::Reduce& reduce) { return Name(info_of(reduce.reduction).name); },
                        [](const prim::Matmul&) { return Name("matmul"); },
                        [](const prim::Call& call) {
                          Name name = call.definition->name();
                          for (const int input : call.wrt) name += fmt::format(".grad{}", input);
                          return name;
                        },
                    },
                    op);
}

}  // namespace weft::detail
