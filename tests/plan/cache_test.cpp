#include "backends/plan/cache.hpp"

#include "support/tensors.hpp"

namespace weft::test {
namespace {

struct Thing {
  std::int64_t held_bytes;
};

bool hits(plan::Cache<Thing>& cache, int number, std::int64_t bytes = 0) {
  plan::Key key;
  key.add(number);
  bool is_known = true;
  cache.get(key, [&] {
    is_known = false;
    return Thing{bytes};
  });
  return is_known;
}

TEST_CASE("a cycle that is a little too large for the cache mostly hits") {
  plan::Cache<Thing> cache(100, 1 << 20);
  int count = 0;
  for (int i = 0; i < 110 * 20; ++i) count += hits(cache, i % 110) ? 1 : 0;
  CHECK(count > 110 * 20 * 7 / 10);
}

TEST_CASE("the cache stays within its bytes, but keeps its newest entry and one that every step wants") {
  plan::Cache<Thing> cache(100, 50'000);
  hits(cache, -1);
  for (int i = 0; i < 1000; ++i) {
    hits(cache, i, 1000);
    REQUIRE(hits(cache, -1));
  }
  CHECK(cache.bytes() <= 50'000);
  hits(cache, -2, 1'000'000);
  CHECK(hits(cache, -2));
}

TEST_CASE("stats counts the memory of graphs and plans") {
  reset_peak_bytes();
  const Stats before = stats();
  {
    Tensor x = track(ones(1));
    for (int i = 0; i < 5000; ++i) x = sin(x);
    CHECK(stats().graph_bytes > before.graph_bytes + 1'000'000);
    eval({x});
  }
  const Stats after = stats();
  CHECK(after.graph_bytes == before.graph_bytes);
  CHECK(after.peak_graph_bytes > before.graph_bytes + 1'000'000);
  CHECK(after.plan_bytes > before.plan_bytes);
  CHECK(after.peak_bytes < before.live_bytes + 1'000'000);
}

}  // namespace
}  // namespace weft::test
