#include <cmath>
#include <numbers>

#include "sampling/forms.hpp"

namespace weft::test {
namespace {

TEST_CASE("mutual_information is the entropy of a relabelled image, and 0 for independent ones") {
  // Four values, so far apart that their windows do not meet.
  const Tensor a = tensor({0, 1, 2, 3, 0, 1, 2, 3}, {1, 8}, DType::f64);
  const Tensor relabelled = tensor({20, 0, 30, 10, 20, 0, 30, 10}, {1, 8}, DType::f64);
  const Tensor halves = tensor({0, 0, 0, 0, 1, 1, 1, 1}, {1, 8}, DType::f64);
  in_every_form([&](Impl) {
    check_values(mutual_information(a, concat({relabelled, halves}, 0), {.per_sample = true}), {std::log(4.0), 0},
                 1e-12);
    check_values(mutual_information(a, mask_fill(relabelled, a > 1, not_a_number), {.mask = a < 2}),
                 {std::numbers::ln2}, 1e-12);
    check_values(mutual_information(a, relabelled, {.mask = a < 0}), {0});
    check_values(mutual_information(a, ones_like(a)), {0}, 1e-12);
  });
  check_error([&] { mutual_information(a, a, {.bins = 1}); }, {"mutual_information", "bins"});
  check_error([&] { mutual_information(a, zeros({1, 7})); }, {"mutual_information", "[1, 7]"});
  check_error([&] { mutual_information(a, a, {.range_a = std::pair(1.0, 1.0)}); }, {"mutual_information", "range"});
}

TEST_CASE("soft_dice and bending_energy have their textbook values") {
  check_values(soft_dice(tensor({1, 1, 0, 0, 0, 0, 0, 0}, {1, 2, 4}), tensor({0, 1, 1, 0, 0, 0, 0, 0}, {1, 2, 4})),
               {0.75}, 1e-5);
  const Tensor x = expand(arange(6), {1, 1, 5, 6}), y = expand(reshape(arange(5), {5, 1}), {1, 1, 5, 6});
  check_values(bending_energy(2 * x - 3 * y + 1), {0});
  check_values(bending_energy(x * x + 3 * x * y), {2 * 2 + 2 * 3 * 3}, 1e-6);
  check_error([&] { soft_dice(x, zeros({1, 1, 5, 5})); }, {"soft_dice", "one shape"});
}

TEST_CASE("flows compose as their warps do, and an inverse undoes its flow") {
  std::mt19937 random(1);
  const auto smooth_flow = [&] {
    return resize(pad(2 * uniform(random, {1, 2, 3, 3}), 2, 2), {48, 48}, {.mode = Mode::bspline});
  };
  const Tensor first = 2 * smooth_flow(), second = 2 * smooth_flow(), ramp = expand(arange(48), {1, 1, 48, 48});
  const SampleOptions border = {.padding = Padding::border};
  check_close(flow_sample(ramp, compose_flows(first, second), border),
              flow_sample(flow_sample(ramp, first, border), second, border), 1e-4);
  CHECK(max(abs(compose_flows(first, -first))).item() > 0.1);
  CHECK(max(abs(compose_flows(first, invert_flow(first)))).item() < 1e-4);
}

TEST_CASE("pose matrices turn from x towards y") {
  constexpr double quarter = std::numbers::pi / 2;
  check_values(rigid_matrix(tensor({quarter}, {1, 1}), tensor({3, 4}, {1, 2})), {0, -1, 3, 1, 0, 4}, 1e-6);
  check_values(similarity_matrix(tensor({0, 0, quarter}, {1, 3}), tensor({3, 4, 5}, {1, 3}), full({1, 1}, 2)),
               {0, -2, 0, 3, 2, 0, 0, 4, 0, 0, 2, 5}, 1e-6);
  check_error([] { rigid_matrix(zeros({1, 1}), zeros({1, 3})); }, {"rigid_matrix", "[1, 3]"});
}

TEST_CASE("the building blocks of registration have first and second derivatives") {
  std::mt19937 random(2);
  const auto noise = [&](const Shape& shape) { return uniform(random, shape, DType::f64, 0.05, 0.95); };
  const Tensors flows = {noise({1, 2, 3, 4}), noise({1, 2, 3, 4})};
  const std::vector<Function> of_two = {
      [](const Tensors& x) {
        return mutual_information(x[0], x[1],
                                  {.bins = 5, .range_a = std::pair(0.0, 1.0), .range_b = std::pair(0.0, 1.0)});
      },
      [](const Tensors& x) { return soft_dice(x[0], x[1]); },
      [](const Tensors& x) { return bending_energy(x[0] * x[1]); },
      [](const Tensors& x) { return compose_flows(invert_flow(x[0], 2), x[1]); }};
  for (const Function& f : of_two) CHECK_THAT(f, passes_gradcheck(flows, {.order = 2}));
  const Function own_range = [](const Tensors& x) { return mutual_information(x[0], x[1], {.bins = 5}); };
  CHECK_THAT(own_range, passes_gradcheck(flows));
  const Function pose = [](const Tensors& x) { return similarity_matrix(x[0], x[1], x[2]); };
  // No turn at all is where every fit starts.
  const Tensor turns = tensor({0, 0, 0, 0.1, 0.2, -0.3, 2, -1, 1}, {3, 3}, DType::f64);
  CHECK_THAT(pose, passes_gradcheck({turns, noise({3, 3}), noise({3, 1})}, {.order = 2}));
}

}  // namespace
}  // namespace weft::test
