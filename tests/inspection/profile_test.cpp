#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include <nlohmann/json.hpp>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

bool has(const std::string& text, const std::string& words) { return text.find(words) != std::string::npos; }

const Profile::Kernel& row_with(const Profile& profile, const std::string& ops, const std::string& label = "") {
  const auto found = std::ranges::find_if(
      profile.kernels, [&](const Profile::Kernel& row) { return has(row.ops, ops) && has(row.label, label); });
  INFO("no row for " << ops << " in " << label << ":\n" << profile);
  REQUIRE(found != profile.kernels.end());
  return *found;
}

double flops_of(const Profile::Kernel& row) { return row.gflops * row.ms * 1e6 / static_cast<double>(row.calls); }

struct Block : nn::Module {
  nn::Linear inner = add("inner", nn::Linear(8, 16));
};
struct Net : nn::Module {
  Block block = add("block", Block());
  nn::Linear head = add("head", nn::Linear(16, 2));
  Tensor operator()(const Tensor& x) const { return head(relu(block.inner(x))); }
};

TEST_CASE("a profile counts each kernel's calls, bytes and work") {
  const Tensor a = evaluated(ones({30, 20})), b = evaluated(ones({20, 10})), data = evaluated(ones({1000, 50}));
  const Tensor image = evaluated(ones({1, 4, 10, 10})), weight = evaluated(ones({8, 4, 3, 3}));
  eval({matmul(a, b)});
  const Stats before = stats();
  const ProfileScope scope;
  for (int i = 0; i < 3; ++i) eval({matmul(a, b)});
  CHECK(stats().plans_built == before.plans_built);
  CHECK(scope.report().compiling_ms == 0);
  eval({exp(slice(data, 0, 7, 9)) + 1});
  eval({conv(image, weight)});
  const Profile profile = scope.report();
  REQUIRE(profile.kernels.size() == 3);

  const Profile::Kernel &product = row_with(profile, "matmul"), &map = row_with(profile, "slice, exp, add");
  CHECK((product.calls == 3 && product.kind == "matmul" && product.stores == "f32[30, 10]"));
  CHECK(product.bytes == 3 * 4 * (600 + 200 + 300));
  CHECK(flops_of(product) == Approx(2 * 30 * 20 * 10));
  CHECK(map.bytes == 2 * 4 * 100);
  CHECK(flops_of(map) == Approx(200));
  CHECK(flops_of(row_with(profile, "conv")) == Approx(2 * 8 * 64 * 36));

  double shares = 0;
  for (const Profile::Kernel& row : profile.kernels) shares += row.share;
  CHECK(shares == Approx(1));
  CHECK(std::ranges::is_sorted(profile.kernels, std::greater(), &Profile::Kernel::ms));
  for (const double ms : {profile.kernels_ms, profile.building_ms, profile.planning_ms, profile.compiling_ms})
    CHECK(ms > 0);
  CHECK(profile.kernels_ms + profile.building_ms + profile.planning_ms + profile.compiling_ms <= profile.total_ms);
}

TEST_CASE("a profile's rows carry labels and layers' names, in both passes and on every backend") {
  const BackendScope use(GENERATE(Backend::cpu, Backend::reference));
  const Net net;
  Adam adam(net.parameters());
  const Tensor x = evaluated(ones({4, 8}));
  const ProfileScope scope;
  for (const char* name : {"train", "tune"}) {
    const LabelScope outer(name), inner("net");
    adam.step(sum(
        checkpoint([&](const Tensors& in) { return vmap([&](const Tensors& row) { return net(row[0]); })(in); })({x})));
  }
  const Profile profile = scope.report();
  for (const std::string name : {"train", "tune"}) {
    for (const char* op : {"Linear", "Linear.grad"}) {
      for (const char* layer : {"/net/block.inner", "/net/head"}) row_with(profile, op, name + layer);
    }
    row_with(profile, "relu.grad", name + "/net");
    row_with(profile, "Adam", name);
  }
  std::ostringstream table;
  table << scope;
  for (const char* words : {"calls", "share", "MB", "GFLOP/s", "building graphs", "planning", "compiling"})
    CHECK(has(table.str(), words));
}

TEST_CASE("a user's kernel has a row, with its composition's work and without the time of what it evaluates") {
  const CustomOp op({.name = "twice",
                     .composed = [](const Tensors& in) { return in[0] + in[0]; },
                     .forward_kernel =
                         [](const ForwardArguments& arguments) {
                           const Tensor result = arguments.inputs()[0] * 2;
                           std::ranges::copy(result.data<float>(), arguments.output<float>().begin());
                         },
                     .captures_nothing = GENERATE(false, true)});
  const ProfileScope scope;
  std::thread([&] { eval({op({sin(arange(50))})}); }).join();
  const Profile profile = scope.report();
  CHECK(flops_of(row_with(profile, "twice")) == Approx(50));
  CHECK(row_with(profile, "multiply").calls == 1);
  CHECK(profile.kernels_ms + profile.building_ms + profile.planning_ms + profile.compiling_ms <= profile.total_ms);
}

TEST_CASE("profiles may overlap, and write traces") {
  const Tensor x = evaluated(ones(4));
  auto first = std::make_unique<ProfileScope>();
  eval({sin(x)});
  const ProfileScope second;
  {
    const LabelScope label("a \"quoted\"\n\xff label");
    eval({cos(x)});
  }
  CHECK(first->report().kernels.size() == 2);
  first.reset();
  eval({exp(x)});
  CHECK(second.report().kernels.size() == 2);

  const auto path = std::filesystem::temp_directory_path() / ("weft-trace-" + std::to_string(getpid()) + ".json");
  second.write_trace(path);
  const nlohmann::json events = nlohmann::json::parse(std::ifstream(path)).at("traceEvents");
  std::filesystem::remove(path);
  std::vector<std::string> kernels;
  for (const nlohmann::json& event : events) {
    if (event.at("ph") != "X") continue;
    CHECK((event.at("ts").get<double>() >= 0 && event.at("dur").get<double>() >= 0));
    if (event.at("cat") == "kernel") kernels.push_back(event.at("name"));
  }
  REQUIRE(kernels.size() == 2);
  CHECK((kernels[0].starts_with("a \"quoted\"\n") && kernels[0].ends_with("cos") && kernels[1] == "exp"));
  check_error([&] { second.write_trace("/nowhere/trace.json"); }, {"write_trace", "/nowhere/trace.json"});
}

TEST_CASE("explain shows an optimiser's step, and takes none") {
  const Net net;
  Adam adam(net.parameters());
  const Tensor x = evaluated(ones({4, 8}));
  adam.step(sum(net(x)));
  const Tensor loss = sum(net(x));
  const std::int64_t before = stats().kernels;
  const std::string plan = explain(adam, loss);
  CHECK(to_dot(adam, loss).starts_with("digraph"));
  CHECK((stats().kernels == before && adam.steps() == 1 && has(plan, "sqrt")));
  adam.step(loss);
  CHECK(stats().kernels - before == std::ranges::count(plan, '\n') - 1);
  check_error([&] { return explain(adam, x); }, {"explain", "one element"});
}

}  // namespace
}  // namespace weft::test
