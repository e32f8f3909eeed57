// Running short of memory at the moments when TBB or the graph first need some.
// CTest gives each case a process of its own, in which TBB has not started yet.
#include "support/limits.hpp"

#include <functional>
#include <string>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

constexpr rlim_t megabyte = 1'000'000;

/// Under ever looser limits, `work` must either give `expected` or say that memory ran out, and in the end give it.
void check_under_limits(const std::function<Tensor()>& work, double expected) {
  for (const rlim_t room : {2, 3, 6, 10, 30, 100, 150, 200, 300, 400}) {
    const rlim_t in_use = address_space_in_use();
    if (in_use == 0) break;
    std::string message;
    double result = 0;
    try {
      const ResourceLimit limit(RLIMIT_AS, in_use + room * megabyte);
      result = work().item();
    } catch (const Error& error) {
      message = error.what();
    }
    INFO(room << " MB: " << message);
    CHECK((message.empty() ? result == expected : message.find("out of memory") != std::string::npos));
  }
  CHECK(work().item() == expected);
}

TEST_CASE("the first parallel kernel survives any memory limit") {
  check_under_limits([] { return sum(resize(ones({1, 3, 200, 200}), {400, 400})); }, 3 * 400 * 400);
}

TEST_CASE("the first matrix product survives any memory limit") {
  check_under_limits([] { return mean(matmul(ones({600, 600}) * 2, ones({600, 600}) + 1)); }, 2400);
}

TEST_CASE("the first convolution survives any memory limit") {
  check_under_limits([] { return mean(round(conv(ones({1, 32, 100, 100}), ones({64, 32, 3, 3})))); }, 32 * 9);
}

TEST_CASE("a graph that outgrows the memory limit throws, and can be dropped") {
  const Tensor start = track(ones(1));  // Off the tape, the chain would be evaluated as it grows.
  for (const rlim_t room : {2, 3, 10, 30}) {
    const rlim_t in_use = address_space_in_use();
    if (in_use == 0) break;
    const ResourceLimit limit(RLIMIT_AS, in_use + room * megabyte);
    check_error(
        [&] {
          for (Tensor chain = start; chain.numel() == 1;) chain = chain + 1;
        },
        {"graph", "out of memory"});
    Tensor shorter = start;
    for (int i = 0; i < 600; ++i) shorter = -shorter;
    CHECK(shorter.numel() == 1);
  }
  check_values(start + 1, {2});
}

}  // namespace
}  // namespace weft::test
