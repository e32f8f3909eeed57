#include "compare/report.hpp"

#include <iomanip>
#include <ostream>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace comparing {
namespace {

weft::Shape output_shape(const Workload& workload) {
  return workload.call(workload.inputs, weft::Impl::automatic).shape();
}

std::vector<std::int64_t> sizes(const weft::Shape& shape) { return {shape.begin(), shape.end()}; }

std::string name_of(const weft::Comparison::Result& result, const Workload& workload) {
  return result.input < 0 ? "output" : workload.input_names[result.input] + " grad";
}

void print_verdict(std::ostream& out, const Report& report) {
  out << "\nLargest errors against the composition in f64\n" << std::scientific << std::setprecision(1);
  for (const Row& row : report.rows) {
    out << std::left << std::setw(10) << row.form;
    for (const weft::Comparison::Result& result : row.results) {
      if (result.second_error) out << "  " << name_of(result, report.workload) << ' ' << *result.second_error;
    }
    out << '\n';
  }
  out << (report.agrees() ? "\nThe forms agree.\n" : "\nThe forms DISAGREE.\n");
  for (const Row& row : report.rows) {
    for (const weft::Comparison::Result& result : row.results) {
      if (!result.closeness)
        out << row.form << ", " << name_of(result, report.workload) << ": " << result.closeness << '\n';
    }
  }
}

}  // namespace

bool Row::agrees() const {
  return std::ranges::all_of(results, [](const weft::Comparison::Result& result) { return result.closeness.ok; });
}

bool Report::agrees() const { return std::ranges::all_of(rows, &Row::agrees); }

void print_table(std::ostream& out, const Report& report) {
  const Workload& workload = report.workload;
  out << report.op << '(';
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) {
    out << (i == 0 ? "" : ", ") << workload.input_names[i] << ' ' << workload.inputs[i].shape();
  }
  out << ") -> " << output_shape(workload) << "\n\n";

  const auto name = [&](const std::string& text) { out << std::left << std::setw(10) << text << std::right; };
  const auto cell = [&](const auto& value, int width = 13) { out << std::setw(width) << value; };
  name("form");
  name("backend");
  cell("output diff");
  if (report.backward) {
    for (const std::string& input : workload.input_names) cell(input + " grad diff", 18);
  }
  cell("forward ms");
  if (report.backward) cell("backward ms");
  cell("kernels", 9);
  cell("peak MB", 9);
  out << '\n';
  for (const Row& row : report.rows) {
    name(row.form);
    name(row.backend);
    out << std::scientific << std::setprecision(1);
    for (const weft::Comparison::Result& result : row.results)
      cell(result.closeness.largest_error, result.input < 0 ? 13 : 18);
    out << std::fixed << std::setprecision(3);
    cell(row.cost.forward_ms);
    if (report.backward) cell(row.cost.backward_ms);
    cell(row.cost.kernels, 9);
    out << std::setprecision(2);
    cell(row.cost.peak_bytes / 1e6, 9);
    out << '\n';
  }
  print_verdict(out, report);
  for (const Row& row : report.rows) {
    if (!row.plan.empty()) out << "\nThe " << row.form << " plan:\n" << row.plan;
  }
}

void print_json(std::ostream& out, const Report& report) {
  const Workload& workload = report.workload;
  nlohmann::ordered_json json{{"op", report.op}};
  for (std::size_t i = 0; i < workload.inputs.size(); ++i) {
    json["inputs"][workload.input_names[i]] = sizes(workload.inputs[i].shape());
  }
  json["output"] = sizes(output_shape(workload));
  for (const Row& row : report.rows) {
    auto& form = json["forms"][row.form];
    form["backend"] = row.backend;
    for (const weft::Comparison::Result& result : row.results) {
      (result.input < 0 ? form["output_error"] : form["gradient_errors"][workload.input_names[result.input]]) =
          result.closeness.largest_error;
    }
    form["forward_ms"] = row.cost.forward_ms;
    if (report.backward) form["backward_ms"] = row.cost.backward_ms;
    form["kernels"] = row.cost.kernels;
    form["peak_bytes"] = row.cost.peak_bytes;
    form["agrees"] = row.agrees();
    for (const weft::Comparison::Result& result : row.results) {
      if (result.second_error)
        form["errors_against_f64"][result.input < 0 ? "output" : workload.input_names[result.input]] =
            *result.second_error;
    }
    if (!row.plan.empty()) form["plan"] = row.plan;
  }
  json["agrees"] = report.agrees();
  out << json.dump(2) << '\n';
}

}  // namespace comparing
