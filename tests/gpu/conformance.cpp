// The oracle's cases and the random graphs: a fixed sample, or all of them.
#include <map>
#include <set>

#include "gpu/devices.hpp"
#include "oracle/runner/check.hpp"
#include "support/loops.hpp"
#include "support/random_graph.hpp"

namespace weft::test {
namespace {

/// The sample is every `step`-th case of each op, in f32.
void check_cases(Impl impl, int step) {
  on_each_device([&](Backend) {
    std::map<std::string, int> seen;
    for (const cases::Case& row : oracle_cases()) {
      const bool is_resampling = row.has_two_forms() && !row.op.starts_with("conv");
      if (is_resampling == (impl == Impl::automatic)) continue;
      if (runs_in_full()) {
        // Second derivatives are composed in either form, and f64 changes only a type's name in composed kernels.
        check_case(row, DType::f32, impl, impl == Impl::fused ? 1 : 2);
        if (impl != Impl::composed) check_case(row, DType::f64, impl, 1);
      } else if (seen[row.op]++ % step == 4 % step) {
        check_case(row, DType::f32, impl, 1);
      }
    }
  });
}

TEST_CASE("the oracle's resampling cases, fused") { check_cases(Impl::fused, 19); }
TEST_CASE("the oracle's resampling cases, composed") { check_cases(Impl::composed, 97); }
TEST_CASE("the oracle's other cases") { check_cases(Impl::automatic, 6); }

TEST_CASE("running totals, sorts, elimination, transposed convolution and the newer opcodes") {
  on_each_device([](Backend) {
    std::set<std::string> left = {"cumprod", "sort", "det", "conv_transpose", "atan2", "erf", "expm1"};
    for (const cases::Case& row : oracle_cases()) {
      if (row.arrays.at("in0").numel() > 12 && left.erase(row.op) > 0) check_case(row, DType::f32, Impl::automatic, 1);
    }
  });
}

TEST_CASE("scans agree with their unrolled twins") {
  on_each_device([](Backend) {
    for (unsigned seed = 0; seed < (runs_in_full() ? 24 : 3); ++seed) check_random_scan(seed, 1);
    const Turn walk = [](const Tensors& carry, const Tensors&) -> Scanned {
      return {{carry[0] + rand(3)}, {carry[0]}};
    };
    check_against_reference(
        [&](Impl) {
          manual_seed(1);
          return scan(walk, {zeros(3)}, {}, {.steps = 4}).outputs;
        },
        1e-6);
  });
}

TEST_CASE("slice_update leaves no stale copy on the host or the device") {
  on_each_device([](Backend) {
    Tensor ring = tensor({1, 2, 3}, 3);
    for (int i = 0; i < 3; ++i) {
      for (int again = 0; again < 2; ++again) eval({ring = slice_update(ring, 0, i, full(1, again))});
      CHECK(ring.to_vector<float>()[i] == 1);
    }
    check_values(ring * 2, {2, 2, 2});
  });
}

TEST_CASE("random graphs agree with the reference") {
  on_each_device([](Backend backend) { check_random_graphs(backend, 0, runs_in_full() ? 64 : 4); });
}

}  // namespace
}  // namespace weft::test
