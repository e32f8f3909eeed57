// Pictures and volumes behind one face. Below, "pixel" stands for voxel too.
#pragma once

#include <filesystem>
#include <optional>

#include <weft/io.hpp>

#include "align/matrix.hpp"

namespace align {

/// Where the pixels of a scan lie.
struct Grid {
  weft::Shape size;  ///< In a tensor's order, so x is last.
  Matrix affine;     ///< As in a NIfTI header; the identity for PNG and JPEG.
  weft::io::SpaceUnit unit = weft::io::SpaceUnit::unknown;
  /// Of the NIfTI file, if it is from one. Its placement and times go on to what is put on this grid.
  std::optional<weft::io::NiftiInfo> header = {};

  int dims() const { return static_cast<int>(size.size()); }
  std::int64_t along(int axis) const { return axis < dims() ? size[-1 - axis] : 1; }
  double pixel_count() const;
  /// Of a PNG or a JPEG, whose world is its pixels.
  bool is_picture() const {
    return dims() == 2 && !header && unit == weft::io::SpaceUnit::unknown && affine.at == Matrix().at;
  }
  /// From pixels to the world. A single slice lives in the plane of the two world axes nearest to its own.
  Matrix to_world() const;
  Point centre() const;   ///< In pixels.
  double width() const;   ///< The side of a square or cube as large, in world units.
  double finest() const;  ///< The smallest spacing.
  /// Whether the axis has too few pixels, or pixels too long beside the others, to blur or to interpolate along it.
  bool is_thick(int axis) const;
  /// The same field of view cut into other pixels, as by weft::resize.
  Grid resized(const weft::Shape& new_size) const;
};

struct Scan {
  weft::Tensor data;  ///< [1, C, *grid.size]
  Grid grid;
  bool has_alpha = false;                 ///< In the last channel.
  weft::io::NiftiInfo info = {};          ///< What the channels are. The grid's unit counts, not this one's.
  weft::io::ImageInfo storage = {};       ///< Of a PNG or a JPEG.
  std::optional<weft::Tensor> mask = {};  ///< [1, 1, *grid.size]: 1 where the scan is to count in a fit, else 0.
};

/// The shape [1, channels, *size].
weft::Shape with_channels(std::int64_t channels, const weft::Shape& size);

/// 1 if the unit is not known.
double millimetres_in(weft::io::SpaceUnit unit);
/// The identity unless both are known.
Matrix unit_conversion(weft::io::SpaceUnit from, weft::io::SpaceUnit to, int dims = 3);

bool names_nifti(const std::filesystem::path& path);
bool names_picture(const std::filesystem::path& path);
/// Its world is converted to `unit`, if that and the file's own are known. With `labels`, integers stay exact.
Scan load_scan(const std::filesystem::path& path, weft::io::SpaceUnit unit = weft::io::SpaceUnit::unknown,
               bool labels = false);
/// A picture's stored integers as values from 0 to 1, and a palette's indices as its colours.
Scan in_colours(const Scan& scan);
void save_scan(const std::filesystem::path& path, const Scan& scan);
void save_text(const std::filesystem::path& path, const std::string& text);

/// Throws, before any long work, if the file's folder is missing.
void check_folder(const std::filesystem::path& path);
/// The scan as the format that `path` names stores it. Throws, before any long work, if that cannot hold it.
Scan ready_for(const std::filesystem::path& path, Scan scan, bool labels);

}  // namespace align
