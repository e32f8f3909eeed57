#include <mutex>
#include <sstream>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

using std::int64_t;

enum class Planted {
  none,
  wrong_value,
  wrong_for_large_values,
  wrong_saved_value,
  wrong_gradient,
  wrong_beyond_a_tile,
  wrong_tail,
  swallows_nan,
  clips_infinity,
  skips_tail,
  adds_to_gradient,
  writes_past_end,
  writes_before_start,
  reads_past_end,
  writes_input,
  sums_in_task_order,
  sums_large_grains_in_task_order,
  cuts_by_threads,
  ignores_wants,
  detaches,
};

// x [rows, columns] and w [columns] -> relu(x) * w, in f32 alone. It saves relu(x).
struct Gate {
  Planted planted;

  void forward(const ForwardArguments& arguments) const {
    const auto x = arguments.input<float>(0), w = arguments.input<float>(1);
    const auto y = arguments.output<float>(), active = arguments.saved<float>();
    const int64_t columns = x.size(1), whole = columns / 8 * 8;
    parallel_for(x.size(0), [&](int64_t row) {
      for (int64_t i = 0; i < columns; ++i) {
        float value = x(row, i) <= 0 ? 0 : x(row, i);
        if (planted == Planted::swallows_nan) value = x(row, i) > 0 ? x(row, i) : 0;
        if (planted == Planted::clips_infinity) value = std::min(value, 1e30F);
        active(row, i) = planted == Planted::wrong_saved_value ? x(row, i) : value;
        if (planted == Planted::skips_tail && whole > 0 && i >= whole) continue;
        const bool is_wrong = planted == Planted::wrong_value ||
                              (planted == Planted::wrong_tail && whole > 8 && i >= whole) ||
                              (planted == Planted::wrong_for_large_values && value > 0.9F) ||
                              (planted == Planted::wrong_beyond_a_tile && i >= 128);
        y(row, i) = value * w[i] * (is_wrong ? 1.001F : 1);
      }
    });
    if (planted == Planted::writes_past_end && columns % 16 == 1 && columns > 1) y[y.numel()] = 0;
    if (planted == Planted::writes_before_start) y[-1] = 0;
    if (planted == Planted::reads_past_end) y[0] += 0 * w[columns];
    if (planted == Planted::writes_input) const_cast<float&>(w[0]) = 0;
  }

  void backward(const BackwardArguments& arguments) const {
    const auto x = arguments.input<float>(0), w = arguments.input<float>(1), g = arguments.cotangent<float>();
    if (arguments.wants(0) || planted == Planted::ignores_wants) {
      const auto slope = arguments.gradient<float>(0);
      const float factor = planted == Planted::wrong_gradient ? 1.01F : planted == Planted::detaches ? 0 : 1;
      for (int64_t i = 0; i < x.numel(); ++i)
        slope[i] = x[i] <= 0 || factor == 0 ? 0 : factor * g[i] * w[i % w.numel()];
    }
    if (!arguments.wants(1)) return;
    const auto active = arguments.saved<float>();
    const auto total = arguments.gradient<float>(1);
    if (planted != Planted::adds_to_gradient) total.fill(0);
    const int64_t rows = x.size(0), grain = planted == Planted::cuts_by_threads ? rows / num_threads() + 1 : 1;
    std::mutex mutex;
    const auto add_rows = [&](int64_t begin, int64_t end) {
      const std::lock_guard lock(mutex);
      for (int64_t i = 0; i < w.numel(); ++i) {
        float part = 0;
        for (int64_t row = begin; row < end; ++row) part += g(row, i) * active(row, i);
        total[i] += part;
      }
    };
    if (planted == Planted::sums_large_grains_in_task_order) return parallel_for(rows, 4096, add_rows);
    if (planted == Planted::sums_in_task_order) return parallel_for(rows, grain, add_rows);
    for (int64_t row = 0; row < rows; row += grain) add_rows(row, std::min(row + grain, rows));
  }
};

CustomOp gate(Planted planted, bool captures_nothing = true) {
  return CustomOp(
      {.name = "gate",
       .composed =
           [=](const Tensors& in) { return relu(planted == Planted::detaches ? detach(in[0]) : in[0]) * in[1]; },
       .saved = [](const Tensors& in) { return Tensors{relu(in[0])}; },
       .forward_kernel = std::bind_front(&Gate::forward, Gate{planted}),
       .backward_kernel = std::bind_front(&Gate::backward, Gate{planted}),
       .dtypes = {DType::f32},
       .captures_nothing = captures_nothing});
}

Tensors gate_example() {
  std::mt19937 random(5);
  return {uniform(random, {6, 8}), uniform(random, 8, DType::f32, 0.5, 2)};
}

std::string text_of(const OpReport& report) {
  std::ostringstream text;
  text << report;
  return text.str();
}

TEST_CASE("check_op passes a sound f32 kernel, and leaves the program's state alone") {
  const Tensor draws = random_state();
  const int threads = num_threads();
  const FindNanScope search;
  CHECK_THAT(gate(Planted::none, GENERATE(false, true)), passes_check_op(gate_example()));
  check_close(random_state(), draws);
  CHECK(num_threads() == threads);
}

TEST_CASE("check_op finds each kind of fault, and shrinks it") {
  struct Expected {
    Planted planted;
    OpFault fault;
    const char* words;
    int64_t most_elements;
  };
  for (const auto& [planted, fault, words, most_elements] : std::initializer_list<Expected>{
           {Planted::wrong_value, OpFault::value, "output differs", 2},
           {Planted::wrong_for_large_values, OpFault::value, "output differs", 1},
           {Planted::wrong_tail, OpFault::value, ", 16]", 17},
           {Planted::wrong_beyond_a_tile, OpFault::value, "output differs", 140},
           {Planted::wrong_saved_value, OpFault::value, "saved value 0", 1},
           {Planted::wrong_gradient, OpFault::gradient, "gradient 0 differs", 1},
           {Planted::detaches, OpFault::gradcheck, "analytic 0", 1},
           {Planted::swallows_nan, OpFault::non_finite, "with nan in input 0", 1},
           {Planted::clips_infinity, OpFault::non_finite, "with inf in input 0", 1},
           {Planted::skips_tail, OpFault::unwritten, "forward kernel leaves output 0 unwritten at [0, 8]", 9},
           {Planted::adds_to_gradient, OpFault::unwritten, "gradient 1", 1},
           {Planted::writes_past_end, OpFault::out_of_bounds, "past the end of output 0: at place 17", 17},
           {Planted::writes_before_start, OpFault::out_of_bounds, "before the start of output 0: at place -1", 1},
           {Planted::reads_past_end, OpFault::out_of_bounds, "reads outside an input", 1},
           {Planted::writes_input, OpFault::out_of_bounds, "may only read", 1},
           {Planted::sums_in_task_order, OpFault::threads, "reverse order", 16},
           {Planted::sums_large_grains_in_task_order, OpFault::threads, "race", 1 << 16},
           {Planted::cuts_by_threads, OpFault::threads, "as on", 16},
           {Planted::ignores_wants, OpFault::exception, "when only gradient 1 is wanted", 1},
       }) {
    const OpReport report = check_op(gate(planted), gate_example());
    INFO("planted fault " << static_cast<int>(planted) << ": " << report);
    REQUIRE(!report);
    CHECK(report.fault == fault);
    CHECK(text_of(report).find(words) != std::string::npos);
    CHECK(report.inputs[0].numel() <= most_elements);
  }
}

TEST_CASE("check_op leaves out what its options say") {
  CHECK_THAT(gate(Planted::swallows_nan), passes_check_op(gate_example(), {.non_finite = false}));
  CHECK_THAT(gate(Planted::wrong_gradient), passes_check_op(gate_example(), {.gradients = false}));
  CHECK_THAT(gate(Planted::skips_tail), passes_check_op(gate_example(), {.fixed_sizes = {8}}));
  CHECK_THAT(gate(Planted::wrong_value), passes_check_op(gate_example(), {.tolerance = {0.01}, .fixed_sizes = {6}}));
  CHECK_THAT(gate(Planted::cuts_by_threads), passes_check_op(gate_example(), {.same_bits = false}));
  const auto smaller = [](const Tensors& in) { return Tensors{clamp(in[0], -1, 0.8), in[1]}; };
  CHECK_THAT(gate(Planted::wrong_for_large_values),
             passes_check_op(smaller(gate_example()), {.non_finite = false, .prepare = smaller}));
}

TEST_CASE("check_op takes a written backward, indices and square examples") {
  const auto picking = [](float slope, bool assumes_square) {
    return CustomOp({.name = "pick",
                     .composed = [](const Tensors& in) { return transpose(index_select(in[0], 0, in[1])); },
                     .backward =
                         [=](const Tensors& in, const Tensor& g) {
                           const Tensor rows = transpose(g), places = expand(unsqueeze(in[1], 1), rows.shape());
                           return Tensors{slope * scatter_add(zeros_like(in[0]), 0, places, rows), Tensor()};
                         },
                     .forward_kernel =
                         [=](const ForwardArguments& arguments) {
                           const Tensors& in = arguments.inputs();
                           const auto x = in[0].data<float>();
                           auto* next = arguments.output<float>().data();
                           const int64_t columns = in[0].size(1),
                                         stride = assumes_square ? std::min(in[0].size(0), columns) : columns;
                           for (int64_t column = 0; column < columns; ++column) {
                             for (const int64_t row : in[1].data<int64_t>()) *next++ = x[row * stride + column];
                           }
                         }});
  };
  std::mt19937 random(1);
  const Tensors example = {uniform(random, {6, 6}), tensor({5, 0, 3, 3}, 4, DType::i64)};
  const OpReport sound = check_op(picking(1, false), example);
  INFO(sound);
  CHECK((sound.ok && sound.cases > 68));
  CHECK(check_op(picking(1.01F, false), example).fault == OpFault::gradient);
  CHECK(check_op(picking(1, true), example).fault == OpFault::value);
}

TEST_CASE("check_op passes a kernel that rounds less than its composition, and one that breaks ties otherwise") {
  const auto by_rows = [](const Function& composed, const Function& slope) {
    const auto backward = [=](const BackwardArguments& arguments) {
      const auto g = arguments.cotangent<float>();
      const Tensor result = slope(
          {cast(arguments.inputs()[0], DType::f64), from_data(std::vector<double>(g.begin(), g.end()), g.shape())});
      std::ranges::copy(result.to_vector<float>(), arguments.gradient<float>(0).begin());
    };
    return CustomOp({.name = "rows", .composed = composed, .backward_kernel = backward, .dtypes = {DType::f32}});
  };
  const CustomOp norm = by_rows([](const Tensors& in) { return layer_norm(in[0]); },
                                [](const Tensors& in) {
                                  const Tensor x = track(in[0]);
                                  return vjp(layer_norm(x), {x}, in[1])[0];
                                });
  const CustomOp first_largest =
      by_rows([](const Tensors& in) { return max(in[0], 1); },
              [](const Tensors& in) { return one_hot(argmax(in[0], 1), in[0].size(1)) * unsqueeze(in[1], 1); });
  std::mt19937 random(GENERATE(1, 2));
  for (const CustomOp& op : {norm, first_largest})
    CHECK_THAT(op, passes_check_op({uniform(random, {3, 5})}, {.non_finite = false}));
}

TEST_CASE("check_op refuses an example that shows nothing") {
  check_error([] { check_op(gate(Planted::none), {ones({2, 3}), ones(4)}); }, {"[2, 3]", "[4]"});
  check_error([] { check_op(gate(Planted::none), {ones({0, 3}), ones(3)}); }, {"check_op", "empty"});
  check_error([] { check_op(gate(Planted::none), {ones({2, 3}, DType::i32), ones(3, DType::i32)}); },
              {"check_op", "gate", "i32"});
  check_error([] { check_op(gate(Planted::none), {Tensor(), ones(3)}); }, {"check_op", "nothing"});
}

}  // namespace
}  // namespace weft::test
