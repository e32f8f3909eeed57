// Whether a result can be trusted.
#pragma once

#include "align/align.hpp"

namespace align {

/// Sets the result's similarity, distinctness and overlap from its matrix.
void measure(const LevelPair& level, weft::Impl impl, Alignment& result);
/// Whether the scans match there, and by a map that is not distorted.
bool is_clear_match(const Alignment& result, const Options& options);
/// Why it is implausible, if it is.
std::vector<std::string> doubts_about(const Alignment& result, const Options& options);
/// Whether it enlarges or reduces a volume by more than two heads usually differ.
bool is_resized(const Transform& transform);

}  // namespace align
