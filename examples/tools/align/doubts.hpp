// Whether a result can be trusted.
#pragma once

#include "align/align.hpp"

namespace align {

/// Why the result is implausible, if it is, given its agreement and overlap.
std::vector<std::string> doubts_about(const Alignment& result);
/// Whether it enlarges or reduces a volume by more than two heads usually differ.
bool is_resized(const Transform& transform);

}  // namespace align
