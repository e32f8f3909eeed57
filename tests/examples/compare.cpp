#include <nlohmann/json.hpp>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

nlohmann::json check_forms_agree(const std::string& arguments) {
  INFO(arguments);
  auto report =
      nlohmann::json::parse(Workspace().run("weft-compare --check --json --repeats 1 --dtype f64 " + arguments));
  CHECK(nlohmann::json::parse(Workspace().run("weft-compare --check --json --repeats 1 " + arguments)).at("agrees") ==
        true);
  for (const char* name : {"unfused", "composed", "fused"}) {
    const nlohmann::json& form = report.at("forms").at(name);
    CHECK(form.at("output_error").get<double>() < 1e-9);
    CHECK(form.at("gradient_errors").size() == report.at("inputs").size());
    for (const nlohmann::json& error : form.at("gradient_errors")) CHECK(error.get<double>() < 1e-9);
    CHECK(form.at("kernels").get<int>() > 0);
  }
  return report;
}

}  // namespace

TEST_CASE("weft-compare finds the three forms of every op equal") {
  for (const auto& [arguments, output] : std::initializer_list<std::pair<std::string, std::vector<int>>>{
           {"--shape 2x3x9x8 --size 4x5 --mode cubic --padding reflection --align-corners", {2, 3, 4, 5}},
           {"--op affine_sample --shape 1,2,5,6,7 --coords pixel --fill 2", {1, 2, 5, 6, 7}},
           {"--op flow_sample --shape 1x3x9x8 --layout channels_last", {1, 9, 8, 3}},
           {"--op affine_sample --shape 1x2x20x24 --size 5x4 --antialias --mode bspline", {1, 2, 5, 4}},
           {"--op splat --shape 1x2x9x8 --size 4x5", {1, 2, 4, 5}},
           {"--op flow_splat --shape 1x2x9x8 --layout channels_last", {1, 9, 8, 2}},
           {"--op spline_coefficients --shape 1x2x9x8", {1, 2, 9, 8}},
           {"--op resize --shape 1x2x12x8 --mode lanczos", {1, 2, 9, 6}},
           {"--op resize --shape 1x2x4x12x8 --mode area", {1, 2, 3, 9, 6}},
           {"--op affine_grid --shape 2x1x9", {2, 9, 1}},
           {"--op resize --shape 1x2x12x8 --antialias", {1, 2, 9, 6}},
           {"--op extract_patches --shape 1x2x9x8 --window 3x2 --stride 2 --same", {1, 12, 5, 4}},
           {"--op fold --shape 1x2x9x8 --dilation 2 --pad 1", {1, 2, 9, 8}},
           {"--op conv --shape 1x4x9x8 --filters 6 --groups 2", {1, 6, 7, 6}},
       }) {
    CHECK(check_forms_agree(arguments).at("output").get<std::vector<int>>() == output);
  }
}

TEST_CASE("weft-compare runs on the backend that is asked for, or says what is missing") {
  for (const auto& [backend, name] : {std::pair{Backend::opencl, "opencl"}, {Backend::cuda, "cuda"}}) {
    const std::string command =
        std::string("weft-compare --op affine_grid --shape 1x1x6 --forward-only --json --backend ") + name;
    if (is_available(backend)) {
      const nlohmann::json fused = nlohmann::json::parse(Workspace().run(command)).at("forms").at("fused");
      CHECK(fused.at("backend").get<std::string>() == name);
      CHECK(fused.at("output_error").get<double>() < 1e-6);
    } else {
      Workspace().check_refused(command, name);
    }
  }
}

TEST_CASE("weft-compare prints a table, plans and a graph") {
  const Workspace folder;
  const std::string command = "weft-compare --shape 1x2x8x8 --repeats 1 ";
  const std::string table = folder.run(command + "--explain");
  for (const char* words : {"unfused", "grid grad diff", "backward ms", "The composed plan", "The fused plan"}) {
    CHECK(table.find(words) != std::string::npos);
  }
  CHECK(folder.run(command + "--forward-only").find("backward") == std::string::npos);
  CHECK(folder.run(command + "--dot").starts_with("digraph"));
  CHECK(folder.run(command + "--dot plan.dot").empty());
  CHECK(std::filesystem::file_size(folder / "plan.dot") > 0);
}

TEST_CASE("weft-compare --check exits with 1 if the forms disagree") {
  const Workspace folder;
  const std::string exactly = "weft-compare --op conv --shape 1x8x16x16 --repeats 1 --tolerance 0";
  const Workspace::Outcome checked = folder.execute(exactly + " --check");
  CHECK((checked.status == 1 && checked.output.find("worst at [") != std::string::npos));
  const nlohmann::json report = nlohmann::json::parse(folder.run(exactly + " --json"));
  CHECK(report.at("agrees") == false);
  const double error = report.at("forms").at("fused").at("errors_against_f64").at("output");
  CHECK((error > 0 && error < 1e-4));
}

TEST_CASE("weft-compare refuses bad flags in one line") {
  const Workspace folder;
  for (const auto& [arguments, words] : std::initializer_list<std::pair<std::string, std::string>>{
           {"--op blur", "grid_sample|"},
           {"--shape 3x64", "--shape"},
           {"--shape 1x3x-4", "--shape"},
           {"--shape 1x3x4x", "--shape"},
           {"--size 5", "--size"},
           {"--repeats 0", "--repeats"},
           {"--align corners", "not an option of grid_sample"},
           {"--mode lanczos", "only resize"},
           {"--op extract_patches --shape 1x1x4x4 --window 9", "extract_patches"},
           {"--dot nowhere/plan.dot", "nowhere/plan.dot"},
       }) {
    folder.check_refused("weft-compare " + arguments, words);
  }
}
