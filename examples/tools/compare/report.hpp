#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "compare/workload.hpp"

namespace comparing {

/// One way to run the op. Its errors are the largest differences from the unfused form.
struct Row {
  std::string form, backend;
  weft::Comparison::Side cost;
  double output_error;
  std::vector<double> gradient_errors;
  std::string plan;
  std::vector<weft::Comparison::Result> results;  ///< In which this form is the second.

  bool agrees() const;
};

struct Report {
  std::string op;
  Workload workload;
  bool backward;
  std::vector<Row> rows;

  bool agrees() const;
};

void print_table(std::ostream& out, const Report& report);
void print_json(std::ostream& out, const Report& report);

}  // namespace comparing
