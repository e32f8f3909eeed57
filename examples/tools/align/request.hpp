// What the command line asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "align/options.hpp"
#include "align/point_file.hpp"

namespace align {

/// A file that was not named is empty.
struct Request {
  std::vector<std::string> scans;
  std::string transform_to_apply, initial, fixed_mask, moving_mask, like, fixed_points, moving_points;
  std::string output, transform_to_save, itk_transform, itk_field, preview, mapped_points;
  bool applies = false, inverts = false, labels = false, cubic = false, is_lenient = false, json = false;
  Options options;
  PointFormat point_format;
};

/// Nothing if the program has no more to do, as after --help. Throws, before any long work, if the flags do not fit
/// together or an output cannot be written.
std::optional<Request> parse_request(int argc, char** argv);

}  // namespace align
