#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "compare/workload.hpp"

namespace comparing {

/// One way to run the op.
struct Row {
  std::string form, backend;
  weft::Comparison::Side cost;
  std::string plan;
  std::vector<weft::Comparison::Result> results;  ///< Of this form against the unfused one.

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
