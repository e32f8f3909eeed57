#include "oracle/runner/check.hpp"

#include <cstdlib>
#include <set>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

std::vector<cases::Case> read_folder(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> stems;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() == ".tsv") stems.insert(folder / file.path().stem());
  }
  if (stems.empty()) throw Error(folder.string() + ": expected .tsv files, got none");
  std::vector<cases::Case> all;
  for (const auto& stem : stems) {
    for (cases::Case& row : cases::read_cases(stem)) all.push_back(std::move(row));
  }
  return all;
}

/// Converts on the host, so that the backend under test runs only the op.
Tensor converted(const Tensor& array, DType dtype) {
  return dtype == DType::f64 ? from_data(array.to_vector<double>(), array.shape())
                             : from_data(array.to_vector<float>(), array.shape());
}

void check_arrays(const std::string& role, const Tensors& actual, const Tensors& expected, DType dtype) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO(role << ' ' << i << ": " << actual[i].shape() << ", expected " << expected[i].shape());
    const double tolerance = dtype == DType::f64 && expected[i].dtype() == DType::f64 ? 1e-9 : 1e-4;
    CHECK(actual[i].dtype() == dtype);
    // The cases' numbers are about 1, so an array this small is what rounding left of their sums.
    const bool has_cancelled = relative_error(zeros(expected[i].shape()), expected[i], 1) < 1e-12;
    CHECK(relative_error(actual[i], expected[i], has_cancelled ? 1 : 0) <= tolerance);
  }
}

void check_derivatives(const cases::Case& row, DType dtype, Impl impl, int order) {
  Tensors inputs;
  for (const Tensor& array : row.numbered("in")) inputs.push_back(track(converted(array, dtype)));
  const Tensor out = cases::operation(row, impl)(inputs);
  const Tensors gradients = vjp(out, inputs, converted(row.arrays.at("cot"), dtype));
  Tensors together = gradients;
  together.push_back(out);
  eval(together);
  check_arrays("result", {out}, {row.arrays.at("out")}, dtype);
  check_arrays("gradient", gradients, row.numbered("grad"), dtype);

  const Tensors directions = row.numbered("dir");
  if (order < 2 || directions.empty()) return;
  Tensor total = zeros({}, dtype);
  for (std::size_t i = 0; i < inputs.size(); ++i) total += sum(gradients[i] * converted(directions[i], dtype));
  const Tensors second = grad(total, inputs);
  eval(second);
  check_arrays("second derivative", second, row.numbered("hvp"), dtype);
}

}  // namespace

const std::vector<cases::Case>& oracle_cases() {
  const char* folder = std::getenv("WEFT_ORACLE");
  static const std::vector<cases::Case> all = read_folder(folder != nullptr ? folder : WEFT_TEST_DATA "/oracle");
  return all;
}

void check_case(const cases::Case& row, DType dtype, Impl impl, int order) {
  std::string options;
  for (const auto& [key, value] : row.options) options.append(" ").append(key).append("=").append(value);
  INFO(row.name << " (" << row.source << ") in " << (dtype == DType::f64 ? "f64" : "f32") << " on "
                << row.arrays.at("in0").shape() << ":" << options);
  CHECK_NOTHROW(check_derivatives(row, dtype, impl, order));
}

}  // namespace weft::test
