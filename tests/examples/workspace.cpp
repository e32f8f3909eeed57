#include "workspace.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

namespace weft::test {

std::string text_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<double> numbers_in(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<double>(stream), {}};
}

Workspace::Workspace() {
  std::string pattern = std::filesystem::temp_directory_path() / "weft-examples-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  folder_ = pattern;
}

Workspace::~Workspace() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

Workspace::Outcome Workspace::execute(const std::string& command, const std::string& settings) const {
  const std::string line =
      "cd '" + folder_.string() + "' && " + settings + " '" WEFT_EXAMPLE_PROGRAMS "'/" + command + " >stdout 2>stderr";
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, text_of(folder_ / "stdout"), text_of(folder_ / "stderr")};
}

std::string Workspace::run(const std::string& command) const {
  const Outcome outcome = execute(command);
  INFO(command << '\n' << outcome.output << outcome.errors);
  REQUIRE(outcome.status == 0);
  CHECK(outcome.errors.empty());
  return outcome.output;
}

void Workspace::check_refused(const std::string& command, const std::string& words) const {
  const Outcome outcome = execute(command);
  INFO(command << '\n' << outcome.output << outcome.errors);
  CHECK(outcome.status == 1);
  CHECK(std::count(outcome.errors.begin(), outcome.errors.end(), '\n') == 1);
  CHECK(outcome.errors.find(words) != std::string::npos);
}

double number_after(const std::string& output, const std::string& label) {
  INFO("'" << label << "' should be in: " << output);
  REQUIRE(output.find(label) != std::string::npos);
  return std::stod(output.substr(output.find(label) + label.size()));
}

Tensor photograph() {
  return resize(io::load_image(WEFT_EXAMPLE_IMAGES "/chelsea.png"), {120, 180}, {.antialias = true});
}

}  // namespace weft::test
