// Transforms as ITK, SimpleITK and ANTs take them: from FIXED to MOVING, in millimetres, and with x and y pointing left
// and back where NIfTI's point right and forward. A picture's world is its pixels there too.
#pragma once

#include "align/transform.hpp"

namespace align {

/// Throws, naming the file to be written, unless it is certain where ITK puts the transform's scans.
void check_itk_can_read(const std::filesystem::path& path, const Transform& transform, bool is_field);
/// A text file with an AffineTransform. Throws for a homography or a deformation.
void save_itk_transform(const std::filesystem::path& path, const Transform& transform);
/// A NIfTI file on the fixed grid, with the whole of the transform, its matrix included.
void save_itk_field(const std::filesystem::path& path, const Transform& transform);

}  // namespace align
