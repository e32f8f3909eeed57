// The passes for products, and those that merge kernels.
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

using namespace plan;

TEST_CASE("programs that pass rows on become a chain") {
  const Tensor x = input({6, 8});
  const Graph graph = graph_of({x - max(x, 1, true)});
  check_ir(R"(
kernel 1, tier 0: rows 6 in bands of 6 %0 -> %3
stage program %0 -> local0
for i0 < 6, i1 < 8 (reduced):
  r0 = in0[8*i0 + i1] : f32
  out0[i0] = max r0
stage program %0 local0 -> %3
for i0 < 6, i1 < 8:
  r0 = in0[8*i0 + i1] : f32
  r1 = in1[i0] : f32
  r2 = subtract r0 r1 : f32
  out0[8*i0 + i1] = r2
)",
           graph, chain_rows(graph, fuse(graph, {})));
}

TEST_CASE("totals of columns are not chained") {
  const Tensor x = input({6, 8});
  const Graph graph = graph_of({x - max(x, 0, true)});
  CHECK(chain_rows(graph, fuse(graph, {})).kernels.size() == 2);
}

TEST_CASE("an elementwise reader becomes a product's epilogue") {
  const Graph graph = graph_of({-matmul(input({30, 3}), input({3, 40}))});
  check_ir(R"(
kernel 1, tier 0: matmul %0 %1 -> %3
epilogue for i0 < 1, i1 < 30, i2 < 40:
  r0 = in0[40*i1 + i2] : f32
  r1 = negate r0 : f32
  out0[40*i1 + i2] = r1
)",
           graph, attach_epilogues(graph, fuse(graph, {}), cpu::device()));
}

TEST_CASE("a reader that needs other elements of a product is no epilogue") {
  const Tensor product = matmul(input({40, 3}), input({3, 40}));
  for (const Tensor& reader : {product + transpose(product), sum(product, 0)}) {
    const Graph graph = graph_of({reader});
    CHECK(attach_epilogues(graph, fuse(graph, {}), cpu::device()).kernels.size() == 2);
  }
}

TEST_CASE("small programs that nothing else waits for are packed at the end, tier by tier") {
  const Tensor a = input({2, 2});
  const Graph graph = graph_of({exp(a), abs(matmul(-a, a))});
  check_ir(R"(
kernel 1, tier 2: program %0 -> %2
for i0 < 4:
  r0 = in0[i0] : f32
  r1 = negate r0 : f32
  out0[i0] = r1
kernel 2, tier 1: matmul %2 %0 -> %3
kernel 3, tier 0: pack of 2 %0 %3 -> %1 %4
member %0 -> %1
for i0 < 4:
  r0 = in0[i0] : f32
  r1 = exp r0 : f32
  out0[i0] = r1
member %3 -> %4
for i0 < 4:
  r0 = in0[i0] : f32
  r1 = abs r0 : f32
  out0[i0] = r1
)",
           graph, pack_programs(graph, fuse(graph, {}), 100));
}

TEST_CASE("large programs, and those that read each other, are not packed") {
  const Tensor small = input({4, 4});
  for (const Tensors& outputs : {Tensors{exp(input(1 << 20)), exp(input(1 << 20))}, {small - sum(small)}}) {
    const Graph graph = graph_of(outputs);
    CHECK(pack_programs(graph, fuse(graph, {}), 100).kernels.size() == 2);
  }
}

TEST_CASE("products are joined in the tape's sums, and never in a user's") {
  const auto products_in = [](const Tensor& output) {
    const Graph graph = join_products(eliminate_dead_code(simplify(inline_calls(graph_of({output}), cpu::device()))));
    verify(graph);
    return std::ranges::count_if(graph.values, [](const Value& value) { return value.is<prim::Matmul>(); });
  };
  const Tensor weight = track(input({8, 8}));
  Tensor loss = zeros({}), own = zeros({8, 8});
  for (int i = 0; i < 3; ++i) {
    loss += sum(matmul(input({2, 8}), weight) * input({2, 8}));
    own += matmul(input({8, 2}), input({2, 8}));
  }
  CHECK(products_in(grad(loss, {weight})[0]) == 1);
  CHECK(products_in(own) == 3);
}

}  // namespace
}  // namespace weft::test
