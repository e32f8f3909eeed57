#include "align/report.hpp"

#include <iomanip>
#include <ostream>

#include <nlohmann/json.hpp>

namespace align {
namespace {

template <class Value>
const std::string& name_in(const std::vector<std::pair<std::string, Value>>& names, Value value) {
  return std::ranges::find(names, value, &std::pair<std::string, Value>::second)->first;
}

std::vector<std::vector<double>> rows_of(const Transform& transform) {
  const int side = transform.fixed.dims() + 1;
  const std::vector<double> entries = to_tensor({transform.matrix}, side - 1, weft::DType::f64).to_vector<double>();
  std::vector<std::vector<double>> rows;
  for (auto row = entries.begin(); row != entries.end(); row += side) rows.emplace_back(row, row + side);
  return rows;
}

bool is_in_pixels(const Transform& transform) {
  return transform.fixed.is_picture() && (!transform.moving || transform.moving->is_picture());
}

}  // namespace

const std::vector<std::pair<std::string, Model>>& model_names() {
  static const std::vector<std::pair<std::string, Model>> names = {
      {"automatic", Model::automatic},   {"translation", Model::translation}, {"rigid", Model::rigid},
      {"similarity", Model::similarity}, {"affine", Model::affine},           {"homography", Model::homography},
      {"deformable", Model::deformable}};
  return names;
}

const std::vector<std::pair<std::string, Metric>>& metric_names() {
  static const std::vector<std::pair<std::string, Metric>> names = {
      {"automatic", Metric::automatic}, {"ncc", Metric::ncc}, {"mse", Metric::mse}, {"mi", Metric::mi}};
  return names;
}

void print_result(std::ostream& out, const Alignment& result) {
  out << "matrix, from FIXED to MOVING, in " << (is_in_pixels(result.transform) ? "pixels" : "world units") << ":\n"
      << std::fixed;
  for (const std::vector<double>& row : rows_of(result.transform)) {
    for (const double entry : row) out << ' ' << std::setw(15) << std::setprecision(9) << entry;
    out << '\n';
  }
  out << "similarity: " << std::setprecision(3) << result.similarity << "\nagreement: " << result.agreement.share
      << "\noverlap: " << result.overlap << "\nmodel: " << name_in(model_names(), result.model) << ", by "
      << name_in(metric_names(), result.metric) << '\n';
  if (result.transform.displacement) out << "folded pixels: " << count_folded(result.transform) << '\n';
}

void print_json(std::ostream& out, const Transform& transform, const Alignment* result,
                const std::vector<std::string>& written) {
  nlohmann::ordered_json json = {{"matrix", rows_of(transform)},
                                 {"space", is_in_pixels(transform) ? "pixels" : "world"}};
  if (result != nullptr) {
    json["model"] = name_in(model_names(), result->model);
    json["metric"] = name_in(metric_names(), result->metric);
    json["similarity"] = result->similarity;
    json["distinctness"] = result->distinctness;
    json["agreement"] = result->agreement.share;
    json["overlap"] = result->overlap;
    json["folded_pixels"] = count_folded(transform);
    json["plausible"] = result->warnings.empty();
    json["warnings"] = result->warnings;
  }
  json["written"] = written;
  out << json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

}  // namespace align
