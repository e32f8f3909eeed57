#include <fstream>
#include <set>

#include <nlohmann/json.hpp>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

TEST_CASE("the demo recovers its transform to a tenth of a pixel in both forms") {
  const Workspace folder;
  const std::string table = folder.run("weft-demo new/folder");
  CHECK(number_after(table, "\nfused") < 0.1);
  CHECK(number_after(table, "\ncomposed") < 0.1);
  CHECK(io::load_image(folder / "new/folder/demo.png").size(3) > 1000);
  folder.check_refused("weft-demo new/folder/demo.png", "demo.png");
}

// Each lesson exits with a failure unless its own checks come out as it says.
TEST_CASE("the first lesson runs nothing until it evaluates, and then one kernel") {
  const std::string output = Workspace().run("lazy_graphs");
  CHECK(number_after(output, "kernels run so far:") == 0);
  CHECK(number_after(output, "kernels run:") == 1);
}

TEST_CASE("the composite sampler passes gradcheck and agrees with the fused kernel in each padding") {
  const std::string output = Workspace().run("composite_sampler");
  for (const char* words : {"zeros", "border", "reflection", "gather x4", "scatter_add x4"}) {
    CHECK(output.find(words) != std::string::npos);
  }
}

TEST_CASE("the gradient check example passes two warps and catches its planted fault") {
  CHECK(Workspace().run("gradient_check").find("a planted fault") != std::string::npos);
}

TEST_CASE("the custom op example passes gradcheck and agrees with its kernel") {
  CHECK(Workspace().run("custom_op").find("with a kernel") != std::string::npos);
}

TEST_CASE("the lesson's correlation kernels pass check_op, agree with their composition, and show in its profile") {
  const std::string output = Workspace().run("fused_kernel");
  for (const char* words :
       {"check_op ok: correlation passed", "they agree", "matching", "correlation.grad", "building graphs"})
    CHECK(output.find(words) != std::string::npos);
}

TEST_CASE("the lesson on scan recovers its rates") {
  CHECK(Workspace().run("fit_equation").find("400 turns, in reverse") != std::string::npos);
}

TEST_CASE("the Gaussian process and the calibration find the noise of their data") {
  const Workspace folder;
  CHECK(std::abs(number_after(folder.run("gaussian_process"), "noise") - 0.2) < 0.02);
  CHECK(std::abs(number_after(folder.run("calibrate_camera"), "pixels of error:") - 0.2) < 0.02);
}

TEST_CASE("WEFT_PROFILE makes an unchanged program write a trace") {
  const Workspace folder;
  const Workspace::Outcome traced = folder.execute("lazy_graphs", "WEFT_PROFILE=trace.json");
  CHECK((traced.status == 0 && traced.output == folder.run("lazy_graphs")));
  std::set<std::string> categories;
  const nlohmann::json trace = nlohmann::json::parse(std::ifstream(folder / "trace.json"));
  for (const nlohmann::json& event : trace.at("traceEvents")) categories.insert(event.value("cat", ""));
  for (const char* category : {"building", "planning", "compiling", "kernel"}) CHECK(categories.contains(category));

  const Workspace::Outcome lost = folder.execute("weft-compare", "WEFT_PROFILE=nowhere/trace.json");
  CHECK((lost.status == 1 &&
         lost.errors.find("WEFT_PROFILE: expected to write nowhere/trace.json") != std::string::npos));
}

TEST_CASE("the picture of modes and paddings in the docs is what the example draws") {
  const Workspace folder;
  folder.run("draw_modes");
  check_close(io::load_image(folder / "modes.png"), io::load_image(WEFT_TEST_DATA "/../docs/images/modes.png"), 0.005);
}
