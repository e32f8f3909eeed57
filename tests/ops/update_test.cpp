#include "support/tensors.hpp"

namespace weft::test {
namespace {

TEST_CASE("slice_update replaces a part, and has gradients") {
  const Tensor x = tensor({1, 2, 3, 4, 5, 6}, {2, 3});
  check_values(slice_update(x, 1, 1, tensor({7, 8}, {2, 1})), {1, 7, 3, 4, 8, 6});
  check_values(slice_update(x, -2, -1, zeros({1, 3}, DType::i64)), {1, 2, 3, 0, 0, 0});
  check_values(slice_update(x, 1, 3, zeros({2, 0})), {1, 2, 3, 4, 5, 6});
  check_values(slice_update(arange(3), 0, 0, full(1, 0.5)), {0.5, 1, 2});
  check_values(x, {1, 2, 3, 4, 5, 6});
  const Function update = [](const Tensors& in) { return square(slice_update(in[0], 1, 1, in[1])); };
  CHECK(gradcheck(update, {x, rand({2, 2})}, {.order = 2}));
  CHECK(gradcheck(vmap(update), {rand({2, 2, 3}), rand({2, 2, 1})}));

  check_error([&] { slice_update(x, 1, 2, zeros({2, 2})); }, {"slice_update", "2 positions from 2 on", "size 3"});
  check_error([&] { slice_update(x, 1, -4, zeros({2, 1})); }, {"slice_update", "from -4 on"});
  check_error([&] { slice_update(x, 1, 0, zeros(2)); }, {"slice_update", "[2, 3] except on axis 1"});
}

TEST_CASE("slice_update writes in place if nothing else holds its input, with one plan for every start") {
  Tensor cache = evaluated(zeros({4096, 64}));
  const float* const memory = cache.data<float>().data();
  for (std::int64_t step = 0; step < 8; ++step) {
    cache = slice_update(cache, 0, step, full({1, 64}, step));
    cache = slice_update(cache, 0, -1, full({1, 64}, 1));
    const Tensor total = sum(select(cache, 1, 0));
    const Stats cost = cost_of({total});
    CHECK(total.item() == static_cast<double>(step * (step + 1)) / 2 + 1);
    CHECK(cost.peak_bytes < 100'000);
    CHECK(cost.plans_built == (step == 0 ? 1 : 0));
    CHECK(cache.is_evaluated());
  }
  CHECK(cache.data<float>().data() == memory);
}

TEST_CASE("updates that one evaluation makes and reads are not all kept") {
  Tensor cache = evaluated(zeros({4096, 64})), total = zeros({});
  for (int step = 0; step < 50; ++step) {
    cache = slice_update(cache, 0, step, ones({1, 64}));
    total += sum(cache);
  }
  CHECK(cost_of({total}).peak_bytes < 6'000'000);
  CHECK(total.item() == 64 * 1275);
}

TEST_CASE("of several updates to one place, the last stays") {
  for (const std::int64_t width : {1, 3, 5000}) {
    Tensor ring = evaluated(zeros({3, width}));
    for (int i = 0; i < 301; ++i) ring = slice_update(ring, 0, i % 3, full({1, width}, i));
    check_values(min(ring, 1), {300, 298, 299});
  }
}

TEST_CASE("slice_update changes nothing that anything else can see") {
  const std::vector<Function> holders = {
      [](const Tensors& x) { return x[0]; }, [](const Tensors& x) { return x[0] + 0; },
      [](const Tensors& x) { return evaluated(reshape(x[0], {1, 3})); }, [](const Tensors& x) { return track(x[0]); },
      [](const Tensors& x) { return Tensor(Parameter(x[0])); }};
  for (const Function& hold : holders) {
    for (const bool is_pending : {false, true}) {
      Tensor x = slice_update(tensor({1, 2, 0}, 3), 0, 2, full(1, 3));
      if (!is_pending) eval({x});
      const Tensor held = hold({x});
      x = slice_update(x, 0, 0, zeros(1));
      check_values(x, {0, 2, 3});
      check_values(held, {1, 2, 3});
    }
  }
  std::vector<float> own = {1, 2, 3};
  const Tensor updated = slice_update(borrow(std::span<const float>(own), 3, nullptr), 0, 0, zeros(1));
  check_values(updated, {0, 2, 3});
  CHECK(own[0] == 1);

  Tensor shifted = tensor({1, 2, 3}, 3);
  shifted = slice_update(shifted, 0, 1, slice(shifted, 0, 0, 2));
  check_values(shifted, {1, 1, 2});
}

TEST_CASE("an update that was under way when an evaluation failed is made again") {
  Tensor x = tensor({1, 2, 3}, 3);
  x = slice_update(x, 0, 0, full(1, 5));
  x = scatter_add(x, 0, tensor({1}, 1, DType::i64), ones(1)) * 2;
  check_error([&] { eval({gather(x, 0, cast(x, DType::i64))}); }, {"gather"});
  check_values(x, {10, 6, 6});
}

}  // namespace
}  // namespace weft::test
