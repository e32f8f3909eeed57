// Each stage of the compiler alone, with its input and its output.
#include "backends/cpu/emit/allocation.hpp"
#include "backends/cpu/emit/guard.hpp"
#include "backends/cpu/emit/jit.hpp"
#include "backends/cpu/loops/rewrites.hpp"
#include "backends/plan/pipeline.hpp"
#include "plan/graphs.hpp"

namespace weft::test {
namespace {

using namespace cpu::jit;

plan::Program program_of(const Tensor& output) {
  const plan::Schedule schedule = plan::lower(graph_of({output}), cpu::device()).schedule;
  REQUIRE(schedule.kernels.size() == 1);
  return std::get<plan::Program>(schedule.kernels[0].work);
}

cpu::Nest nest_of(const plan::Program& program) { return lower(program, cpu::choose_tiling(program, true), {}); }

VectorLoop first_loop_of(const cpu::Nest& nest) {
  return vectorise(
      nest, static_cast<int>(std::ranges::find_if(nest.code, &cpu::Statement::is_compiled) - nest.code.begin()), 32);
}

template <class Ir>
void check_text(const Ir& ir, const std::string& expected) {
  CHECK("\n" + to_text(ir) == expected);
}

/// A user's lookup of a pixel and the next, with the first set of arguments that it gets.
plan::Program two_taps() {
  const Tensor table = input({100}), cell = floor(input({64}));
  const auto tap = [&](const Tensor& position) { return gather(table, 0, cast(clamp(position, 0, 99), DType::i64)); };
  const Tensor output = tap(cell) * tap(cell + 1);
  const plan::Snapshot snapshot({&output, 1}, Backend::cpu);
  const plan::Kernel kernel = plan::lower(snapshot.graph(), cpu::device()).schedule.kernels.at(0);
  const auto& program = std::get<plan::Program>(kernel.work);
  const std::vector<int> instructions = plan::arguments_in_addresses(program);
  std::vector<std::optional<plan::Word>> values(instructions.size());
  std::ranges::transform(instructions, values.begin(), [&](int i) {
    return snapshot.supplies().arguments[kernel.arguments[program.code[i].immediate]];
  });
  return plan::specialise(program, instructions, values);
}

TEST_CASE("specialise makes constants of the arguments in addresses") {
  check_text(two_taps(), R"(
for i0 < 64:
  r0 = in0[i0] : f32
  r1 = floor r0 : f32
  r2 = 0 : f32
  r3 = 99 : f32
  r4 = clamp r1 r2 r3 : f32
  r5 = cast r4 : i64
  r6 = check r5 < 100 : i64
  r7 = in1[r6] : f32
  r8 = 1 : f32
  r9 = add r1 r8 : f32
  r10 = clamp r9 r2 r3 : f32
  r11 = cast r10 : i64
  r12 = check r11 < 100 : i64
  r13 = in1[r12] : f32
  r14 = multiply r7 r13 : f32
  out0[i0] = r14
)");
}

TEST_CASE("narrow_indices works in i32, and drops checks that cannot fail") {
  check_text(plan::narrow_indices(two_taps()), R"(
for i0 < 64:
  r0 = in0[i0] : f32
  r1 = floor r0 : f32
  r2 = 0 : f32
  r3 = 99 : f32
  r4 = clamp r1 r2 r3 : f32
  r5 = cast r4 : i32
  r6 = in1[r5] : f32
  r7 = 1 : f32
  r8 = add r1 r7 : f32
  r9 = clamp r8 r2 r3 : f32
  r10 = cast r9 : i32
  r11 = in1[r10] : f32
  r12 = multiply r6 r11 : f32
  out0[i0] = r12
)");
}

TEST_CASE("narrow_indices leaves what may not fit, and a check that may fail") {
  const plan::Program program = program_of(gather(input({100}), 0, input({64}, DType::i64) + arange(64)));
  check_text(plan::narrow_indices(program), R"(
for i0 < 64:
  r0 = in0[i0] : i64
  r1 = position i0 : i32
  r2 = cast r1 : i64
  r3 = add r0 r2 : i64
  r4 = check r3 < 100 : i64
  r5 = cast r4 : i32
  r6 = in1[r5] : f32
  out0[i0] = r6
)");
}

TEST_CASE("a map that only the interpreter has parts two stages, and compiled statements wait for the later") {
  const Tensor x = input({64});
  check_text(nest_of(program_of(abs(x) + sin(x * x))), R"(
boxes of 1 rows and 64 columns, in 1 ranges of 1 parts
  s0 = place : f32 by box
  s1 = place : f32 by box
  s2 = load s0 : f32 by element, stage 1
  s3 = multiply s2 s2 : f32 by element, stage 1
  s4 = sin s3 : f32 by element
  s5 = abs s2 : f32 by element, stage 3
  s6 = add s5 s4 : f32 by element, stage 3
  s7 = store s1 s6 : f32 by element, stage 3
)");
}

TEST_CASE("the builder moves constants outwards, and joins duplicates") {
  Builder builder(4);
  const int x = builder.unfolded({.op = Op::load, .place = 0}), y = builder.unfolded({.op = Op::load, .place = 1});
  const auto offset = [&](int dy, int dx) {
    const int row =
        builder.make(Op::multiply_i32, builder.make(Op::add_i32, y, builder.integer(dy)), builder.integer(512));
    return builder.make(Op::add_i32, row, builder.make(Op::add_i32, x, builder.integer(dx)));
  };
  const Offset corner = builder.as_offset(offset(1, 1), false);
  CHECK(corner.base == offset(0, 0));
  CHECK(corner.constant == 513);
}

TEST_CASE("a guard's range settles the tests that it implies, and no others") {
  Builder builder(4);
  const int x = builder.unfolded({.op = Op::load, .place = 0});
  const int cell = builder.unfolded({Op::round_real, {x, -1, -1}, down});
  Guard guard(builder, Depth::inner);
  CHECK_FALSE(guard.assume_within(x, true, 0, 10));
  CHECK_FALSE(guard.test());
  CHECK(guard.assume_within(cell, true, 0, 10));
  CHECK(builder.make(Op::equal_real, x, x) == builder.mask(true));
  CHECK(builder.make(Op::less_real, builder.real(10), cell) == builder.mask(false));
  CHECK_FALSE(builder.constant_of(builder.make(Op::less_real, builder.real(10), x), false));
  CHECK_FALSE(guard.assume_within(cell, true, 11, 20));
  CHECK(guard.test());
}

TEST_CASE("lowering guards a version without clamps, whose loads are paired") {
  check_text(first_loop_of(nest_of(plan::narrow_indices(two_taps()))).elements.fast, R"(
  v0 = constant 0x80000063
  v1 = load p0
  v2 = round_real v1 +1
  v3 = to_i32 v2
  v4 = constant 0x80000000
  v5 = add_i32 v3 v4
  v6 = greater_i32 v0 v5
  guard v6
  v8 = gather v3 p1 part 0 of 2
  v9 = gather v3 p1 part 1 of 2
  v10 = shuffle v8 v9 +136
  v11 = shuffle v8 v9 +221
  v12 = multiply_real v10 v11
  store v12 p2
)");
}

TEST_CASE("a row's own value is fetched before the row, and its total stays in a register") {
  const plan::Program program = program_of(sum(input({40, 32}) * abs(input({40, 1})), 1));
  check_text(first_loop_of(nest_of(program)), R"(
before each row:
  v0 = constant 0x0
  set_total v0
  v2 = broadcast p2 +4
  store_uniform v2 p3
unrolled:
  v0 = load p1
  v1 = load_uniform p3
  v2 = multiply_real v0 v1
  v3 = load p1 vector 1
  v4 = multiply_real v3 v1
  v5 = add_real v2 v4
  v6 = load p1 vector 2
  v7 = multiply_real v6 v1
  v8 = add_real v5 v7
  v9 = load p1 vector 3
  v10 = multiply_real v9 v1
  v11 = add_real v8 v10
  v12 = total
  v13 = add_real v12 v11
  set_total v13
for each vector:
  v0 = load p1
  v1 = load_uniform p3
  v2 = multiply_real v0 v1
  v3 = total
  v4 = add_real v3 v2
  set_total v4
after each row:
  v0 = total
  v1 = swap v0 +16
  v2 = add_real v0 v1
  v3 = swap v2 +8
  v4 = add_real v2 v3
  v5 = swap v4 +4
  v6 = add_real v4 v5
  store_uniform v6 p0
)");
}

TEST_CASE("pair_loads reads only what the gathers did, and the last row prefetches") {
  Code code = {{.op = Op::load, .place = 0}};
  for (const int displacement : {0, 1, 2, 50}) append(code, {Op::gather, {0, -1, -1}, displacement, 1});
  check_text(add_prefetches(pair_loads(code, 4)), R"(
  v0 = load p0
  v1 = gather v0 p1 part 0 of 2
  v2 = gather v0 p1 +2
  v3 = gather v0 p1 part 1 of 2
  v4 = shuffle v1 v3 +136
  v5 = shuffle v1 v3 +221
  v6 = gather v0 p1 +50 prefetch +100
)");
}

TEST_CASE("the allocator spills the value whose next use is furthest") {
  Code code = {{.op = Op::load, .place = 0}};
  for (int i = 0; i < 5; ++i) append(code, {Op::sqrt_real, {i, -1, -1}});
  for (const int value : {5, 1, 2, 4, 3}) append(code, {.op = Op::store, .operands = {value, -1, -1}, .place = value});
  check_text(allocate(code, 0, 4), R"(
  x0 = sqrt_real p0
  x1 = sqrt_real x0
  x2 = sqrt_real x1
  x3 = sqrt_real x2
  slot0 = move x2
  x2 = sqrt_real x3
  store x2 p5
  store x0 p1
  store x1 p2
  store x3 p4
  x0 = move slot0
  store x0 p3
)");
}

}  // namespace
}  // namespace weft::test
