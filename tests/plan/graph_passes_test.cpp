// Each pass from a graph to a graph, alone.
#include "backends/reference/device.hpp"
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

using namespace plan;

Graph simplified(const Tensors& outputs) { return eliminate_dead_code(simplify(graph_of(outputs))); }

TEST_CASE("a snapshot holds what is pending, with numbers and offsets as arguments") {
  const Tensor x = input(4);
  check_ir(R"(
%0 = input 0 : f32[4]
%1 = slice %0 start=arg0 step=[2] : f32[2]
%2 = scalar arg1 : f32[2]
%3 = multiply %1 %2 : f32[2]
return %3
)",
           graph_of({slice(x, 0, 1, 4, 2) * 3}));
}

TEST_CASE("inlining expands a call that has no kernel, and erases leaves") {
  const Graph graph = graph_of({l1_loss(input(3), detach(-track(input(3))))});
  check_ir(R"(
%0 = input 0 : f32[3]
%1 = input 1 : f32[3]
%2 = negate %1 : f32[3]
%3 = leaf %2 : f32[3]
%4 = l1_loss %0 %3 : f32[]
return %4
)",
           graph);
  check_ir(R"(
%0 = input 0 : f32[3]
%1 = input 1 : f32[3]
%2 = negate %1 : f32[3]
%3 = subtract %0 %2 : f32[3]
%4 = abs %3 : f32[3]
%5 = mean %4 : f32[1]
%6 = reshape %5 : f32[]
return %6
)",
           inline_calls(graph, cpu::device()));
}

TEST_CASE("inlining keeps a call that has a kernel, if its Impl allows that") {
  const auto resized = [](Impl impl) {
    return graph_of({resize(input({1, 1, 2}), 4, {.mode = Mode::nearest, .impl = impl})});
  };
  check_ir(R"(
%0 = input 0 : f32[1, 1, 2]
%1 = resize %0 : f32[1, 1, 4]
return %1
)",
           inline_calls(resized(Impl::automatic), cpu::device()));
  check_ir(R"(
%0 = input 0 : f32[1, 1, 2]
%1 = reshape %0 : f32[1, 1, 2, 1]
%2 = input table0 : i32[1, 1, 4, 1]
%3 = gather %1 %2 axis=2 : f32[1, 1, 4, 1]
%4 = reshape %3 : f32[1, 1, 4]
return %4
)",
           inline_calls(resized(Impl::composed), cpu::device()));
  check_error([&] { inline_calls(resized(Impl::fused), reference::device()); }, {"resize", "reference backend"});
}

TEST_CASE("dead code elimination keeps only what an output needs") {
  const Tensor x = input(2);
  Graph graph = graph_of({sin(exp(x)), cos(x)});
  graph.outputs = {graph.outputs.back()};
  check_ir(R"(
%0 = input 0 : f32[2]
%1 = cos %0 : f32[2]
return %1
)",
           eliminate_dead_code(graph));
}

TEST_CASE("common subexpressions become one, but arguments and inputs stay apart") {
  const Tensor x = input(2);
  check_ir(R"(
%0 = input 0 : f32[2]
%1 = exp %0 : f32[2]
%2 = sin %1 : f32[2]
%3 = add %2 %2 : f32[2]
return %3
)",
           eliminate_common_subexpressions(graph_of({sin(exp(x)) + sin(exp(x))})));
  const Graph distinct = graph_of({x * 2 + x * 2, exp(input(2)), exp(input(2))});
  CHECK(to_text(eliminate_common_subexpressions(distinct)) == to_text(distinct));
}

TEST_CASE("a concat becomes a pad for each part") {
  check_ir(R"(
%0 = input 0 : f32[2, 1]
%1 = input 1 : f32[2, 3]
%2 = input uninitialised : f32[2, 4]
%3 = pad %2 %0 start=[0, 0] step=[1, 1] : f32[2, 4]
%4 = pad %3 %1 start=[0, 1] step=[1, 1] : f32[2, 4]
return %4
)",
           lower_concats(graph_of({concat({input({2, 1}), input({2, 3})}, 1)})));
}

TEST_CASE("nothing is left to compute or read an empty value") {
  const Tensor none = input(0);
  const Graph graph = graph_of({exp(none), sum(none, 0, true), scatter_add(-input(2), 0, input(0, DType::i32), none)});
  check_ir(R"(
%0 = input uninitialised : f32[0]
%1 = scalar 0 : f32[1]
%2 = input 1 : f32[2]
%3 = negate %2 : f32[2]
return %0 %1 %3
)",
           eliminate_dead_code(eliminate_empty_values(graph)));
}

TEST_CASE("simplification joins views, and drops a factor of one") {
  const Tensor x = input({2, 3, 4});
  check_ir(R"(
%0 = input 0 : f32[2, 3, 4]
%1 = permute %0 axes=[1, 2, 0] : f32[3, 4, 2]
%2 = exp %0 : f32[2, 3, 4]
return %1 %2
)",
           simplified({transpose(transpose(x, 0, 1)), exp(reshape(flatten(x), {2, 3, 4}) * ones({2, 3, 4}))}));
  check_ir(R"(
%0 = input 0 : f32[1, 3]
%1 = reshape %0 : f32[3, 1]
return %1
)",
           simplified({transpose(input({1, 3}))}));
}

TEST_CASE("simplification moves a transpose into a product's operands, unless the product has another reader") {
  const Tensor product = matmul(input({2, 3}), input({3, 4}));
  check_ir(R"(
%0 = input 0 : f32[2, 3]
%1 = input 1 : f32[3, 4]
%2 = permute %1 axes=[1, 0] : f32[4, 3]
%3 = permute %0 axes=[1, 0] : f32[3, 2]
%4 = matmul %2 %3 : f32[4, 2]
return %4
)",
           simplified({transpose(product)}));
  CHECK(to_text(simplified({transpose(product), product})) == to_text(graph_of({transpose(product), product})));
}

TEST_CASE("simplification makes one sum of a broadcast value's gradients") {
  const Tensor bias = track(input(1)), cotangent = input(3);
  check_ir(R"(
%0 = input 0 : f32[3]
%1 = input 1 : f32[3]
%2 = chain_multiply %0 %1 : f32[3]
%3 = add %0 %2 regroupable : f32[3]
%4 = sum %3 regroupable : f32[1]
return %4
)",
           simplified(vjp(bias * input(3) + bias, {bias}, cotangent)));
}

TEST_CASE("simplification leaves a user's sums as they are") {
  const Tensor total = sum(input(3), 0, true) + sum(input(3), 0, true);
  CHECK(to_text(simplified({total})) == to_text(graph_of({total})));
}

TEST_CASE("a mean becomes a sum, with a scaled one for where that overflows") {
  const Graph graph = graph_of({mean(input(3), 0, true)});
  check_ir(R"(
%0 = input 0 : f32[3]
%1 = sum %0 : f32[1]
%2 = scalar 3 : f32[1]
%3 = divide %1 %2 : f32[1]
%4 = scalar 0.25 : f32[3]
%5 = multiply %0 %4 : f32[3]
%6 = sum %5 : f32[1]
%7 = scalar 0.75 : f32[1]
%8 = divide %6 %7 : f32[1]
%9 = abs %3 : f32[1]
%10 = scalar inf : f32[1]
%11 = less %9 %10 : boolean[1]
%12 = select %11 %3 %8 : f32[1]
return %12
)",
           lower_means(graph));
}

TEST_CASE("a scatter with many updates to each place is made in f64") {
  const auto scattered = [](std::int64_t places) {
    return graph_of({scatter_add(input(places), 0, evaluated(zeros(20000, DType::i32)), input(20000))});
  };
  check_ir(R"(
%0 = input 0 : f32[2]
%1 = input 1 : i32[20000]
%2 = input 2 : f32[20000]
%3 = cast %0 : f64[2]
%4 = cast %2 : f64[20000]
%5 = scatter_add %3 %1 %4 axis=0 checked : f64[2]
%6 = cast %5 : f32[2]
return %6
)",
           widen_scatters(scattered(2)));
  CHECK(to_text(widen_scatters(scattered(10000))) == to_text(scattered(10000)));
}

TEST_CASE("an update gets a copy of a base that others can see, and only of that") {
  const Tensor index = cast(zeros(1), DType::i32), x = input(1);
  eval({index});
  check_ir(R"(
%0 = input 0 : f32[2]
%1 = input 1 : i32[1]
%2 = input 2 : f32[1]
%3 = cast %0 : f32[2]
%4 = scatter_add %3 %1 %2 axis=0 checked : f32[2]
%5 = scatter_add %4 %1 %2 axis=0 checked : f32[2]
return %5
)",
           insert_copies(graph_of({scatter_add(scatter_add(input(2), 0, index, x), 0, index, x)})));
}

}  // namespace
}  // namespace weft::test
