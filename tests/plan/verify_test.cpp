// The verifiers, on IR that is broken on purpose. Every other test runs them on IR that is not.
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

using namespace plan;

template <class Ir, class Damage, class... Context>
void check_refused(Ir ir, const std::string& words, const Damage& damage, const Context&... context) {
  verify(context..., ir);
  damage(ir);
  check_error([&] { verify(context..., ir); }, {words});
}

TEST_CASE("the verifier refuses a broken graph") {
  // %0 = input, %1 = exp, %2 = slice, %3 = sum.
  const Graph graph = graph_of({sum(slice(exp(input(4)), 0, 1), 0, true)});
  check_refused(graph, "value 1: expected inputs that come before", [](Graph& g) { g.values[1].inputs = {2}; });
  check_refused(graph, "value 1: expected as many inputs", [](Graph& g) { g.values[1].inputs = {0, 0}; });
  check_refused(graph, "value 1: expected the dtypes", [](Graph& g) { g.values[0].type.dtype = DType::i32; });
  check_refused(graph, "value 1: expected operands of its own shape", [](Graph& g) { g.values[0].type.shape = 5; });
  check_refused(graph, "value 2: expected a window within", [](Graph& g) { g.values[2].type.shape = 4; });
  check_refused(graph, "value 3: expected size 1", [](Graph& g) { g.values[3].type.shape = 2; });
  check_refused(graph, "value 0: expected a buffer", [](Graph& g) { g.bound_buffers = 0; });
  check_refused(graph, "output 0", [](Graph& g) { g.outputs = {4}; });
}

TEST_CASE("the verifier refuses a broken program") {
  // r0 = load, r1 = exp, and a store.
  const Program program = std::get<Program>(fuse(graph_of({exp(input(4))}), {}).kernels[0].work);
  check_refused(program, "instruction 0: expected an address within",
                [](Program& p) { p.code[0].address.constant = 1; });
  check_refused(program, "instruction 0: expected a buffer", [](Program& p) { p.code[0].buffer = 1; });
  check_refused(program, "instruction 1: expected registers", [](Program& p) { p.code[1].operands[0] = 1; });
  check_refused(program, "instruction 1: expected it to vary", [](Program& p) { p.code[1].varies = 0; });
  check_refused(program, "instruction 1: expected the dtypes",
                [](Program& p) { p.code[1].opcode = Opcode::logical_not; });
  check_refused(program, "instruction 2: expected no two positions",
                [](Program& p) { p.code[2].address.strides = {0}; });
  check_refused(program, "instruction 2: expected strides", [](Program& p) {
    p.code[2].action = Action::reduce;
    p.reduced = 1;
  });
  check_refused(program, "buffer 0: expected it to be written", [](Program& p) { p.code.pop_back(); });
  check_refused(program, "none of them empty", [](Program& p) { p.extents = {0}; });
}

TEST_CASE("the verifier refuses kernels out of order, and buffers out of their lifetime") {
  const Tensor x = input({2, 2});
  const Graph graph = graph_of({-matmul(x, x)});
  const Schedule schedule = fuse(graph, {});
  check_refused(schedule, "kernel 1: expected inputs", [](Schedule& s) { std::ranges::reverse(s.kernels); }, graph);
  check_refused(schedule, "kernel 2: expected inputs", [](Schedule& s) { s.kernels[1].tier = 1; }, graph);
  check_refused(schedule, "output 0: expected a kernel", [](Schedule& s) { s.kernels.pop_back(); }, graph);

  const Allocation allocation = assign_buffers(graph, schedule, true);
  check_refused(allocation, "kernel 2: expected inputs", [](Allocation& a) { a.kernels[0].released.push_back(1); });
  check_refused(allocation, "kernel 2: expected it to overwrite only",
                [](Allocation& a) { a.kernels[1].released = {}; });
  check_refused(allocation, "output 0", [](Allocation& a) { a.kernels[1].released.push_back(2); });
}

}  // namespace
}  // namespace weft::test
