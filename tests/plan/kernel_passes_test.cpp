// The passes from a graph to kernels and their buffers.
#include "backends/plan/passes/fusion/index.hpp"
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

using namespace plan;

TEST_CASE("fusion makes addresses of views, and one loop nest of maps and a reduction") {
  const Graph graph = graph_of({sum(exp(transpose(input({4, 6}))) * 2, 1, true)});
  check_ir(R"(
kernel 1, tier 0: program %0 arg0 -> %5
for i0 < 6, i1 < 4 (reduced):
  r0 = in0[i0 + 6*i1] : f32
  r1 = exp r0 : f32
  r2 = a0 : f32
  r3 = multiply r1 r2 : f32
  out0[i0] = sum r3
)",
           graph, fuse(graph, {}));
}

TEST_CASE("fusion makes an address of a checked index") {
  const Graph graph = graph_of({gather(input(5), 0, input(3, DType::i64))});
  check_ir(R"(
kernel 1, tier 0: program %1 %0 -> %2
for i0 < 3:
  r0 = in0[i0] : i64
  r1 = check r0 < 5 : i64
  r2 = in1[r1] : f32
  out0[i0] = r2
)",
           graph, fuse(graph, {}));
}

TEST_CASE("what a product reads is stored, by a kernel that reads it too") {
  const Tensor y = exp(input({2, 2}));
  const Graph graph = graph_of({-y, matmul(y, y)});
  check_ir(R"(
kernel 1, tier 1: program %0 -> %1 %2
for i0 < 4:
  r0 = in0[i0] : f32
  r1 = exp r0 : f32
  out0[i0] = r1
  r3 = negate r1 : f32
  out1[i0] = r3
kernel 2, tier 0: matmul %1 %1 -> %3
)",
           graph, fuse(graph, {}));
}

TEST_CASE("a loop is cut only where every cut divides the next") {
  Cuts cuts = {1, 24};
  const std::optional<Index> transposed = restride(Index::identity(24), {6, 4}, {1, 6}, cuts);
  CHECK(cuts == Cuts{1, 4, 24});
  CHECK(transposed == Index{0, {{1, 4, 6}, {4, 6, 1}}});
  CHECK(!restride(Index::identity(24), {4, 6}, {1, 4}, cuts));
}

TEST_CASE("a result is used before the next is made") {
  const auto chain = [] { return matmul(matmul(input({8, 2}), input({2, 8})), input({8, 1})); };
  const Graph graph = graph_of({chain(), chain()});
  check_ir(R"(
kernel 1, tier 1: matmul %0 %1 -> %2
kernel 2, tier 0: matmul %2 %3 -> %4
kernel 3, tier 1: matmul %5 %6 -> %7
kernel 4, tier 0: matmul %7 %8 -> %9
)",
           graph, order_for_memory(graph, fuse(graph, {})));
}

TEST_CASE("of independent kernels, those that store less run first") {
  const Graph graph = graph_of({matmul(input({8, 2}), input({2, 8})), matmul(input({2, 8}), input({8, 2}))});
  const Schedule schedule = fuse(graph, {});
  check_ir(R"(
kernel 1, tier 0: matmul %0 %1 -> %2
kernel 2, tier 0: matmul %3 %4 -> %5
)",
           graph, schedule);
  check_ir(R"(
kernel 1, tier 0: matmul %3 %4 -> %5
kernel 2, tier 0: matmul %0 %1 -> %2
)",
           graph, order_for_memory(graph, schedule));
}

TEST_CASE("for the reference, every primitive but a reshape is a kernel") {
  const Graph graph = graph_of({-flatten(exp(input({2, 2})))});
  check_ir(R"(
kernel 1, tier 2: exp %0 -> %1
kernel 2, tier 0: negate %2 -> %3
)",
           graph, schedule_primitives(graph));
}

TEST_CASE("a buffer is released after its last reader, which may take it over") {
  const Tensor x = input({2, 2});
  const Graph graph = graph_of({-matmul(x, x)});
  check_ir(R"(
kernel 1: b0 b0 -> b1 (16 bytes), release b0
kernel 2: b1 -> b2 (16 bytes), b2 over b1, release b1
return b2
)",
           assign_buffers(graph, fuse(graph, {}), true));
  CHECK(assign_buffers(graph, fuse(graph, {}), false).kernels[1].overwrites.empty());
}

}  // namespace
}  // namespace weft::test
