// A result, for people and for scripts.
#pragma once

#include <iosfwd>

#include "align/align.hpp"

namespace align {

const std::vector<std::pair<std::string, Model>>& model_names();
const std::vector<std::pair<std::string, Metric>>& metric_names();

void print_result(std::ostream& out, const Alignment& result);
/// `result` may be null, for a transform that was only applied.
void print_json(std::ostream& out, const Transform& transform, const Alignment* result,
                const std::vector<std::string>& written);

}  // namespace align
