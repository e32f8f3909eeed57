// Pictures and volumes behind one face. Below, "pixel" stands for voxel too.
#pragma once

#include <filesystem>

#include <weft/io.hpp>

#include "align/matrix.hpp"

namespace align {

/// Where the pixels of a scan lie.
struct Grid {
  weft::Shape size;  ///< In a tensor's order, so x is last.
  Matrix affine;     ///< As in a NIfTI header; the identity for PNG and JPEG.
  weft::io::SpaceUnit unit = weft::io::SpaceUnit::unknown;

  int dims() const { return static_cast<int>(size.size()); }
  std::int64_t along(int axis) const { return axis < dims() ? size[-1 - axis] : 1; }
  double pixel_count() const;
  /// From pixels to the world. A single slice lives in the plane of the two world axes nearest to its own.
  Matrix to_world() const;
  Point centre() const;   ///< In pixels.
  double width() const;   ///< The side of a square or cube as large, in world units.
  double finest() const;  ///< The smallest spacing.
  /// The same field of view cut into other pixels, as by weft::resize.
  Grid resized(const weft::Shape& new_size) const;
};

struct Scan {
  weft::Tensor data;  ///< [1, C, *grid.size]
  Grid grid;
  bool has_alpha = false;         ///< In the last channel.
  weft::io::NiftiInfo info = {};  ///< What the channels are. The grid's unit counts, not this one's.
};

/// The shape [1, channels, *size].
weft::Shape with_channels(std::int64_t channels, const weft::Shape& size);

bool names_nifti(const std::filesystem::path& path);
/// Its world is converted to `unit`, if that and the file's own are known.
Scan load_scan(const std::filesystem::path& path, weft::io::SpaceUnit unit = weft::io::SpaceUnit::unknown);
void save_scan(const std::filesystem::path& path, const Scan& scan);

/// Throws, before any long work, if the file's folder is missing.
void check_folder(const std::filesystem::path& path);
/// Throws, before any long work, if the format that `path` names cannot hold a scan like this one.
void check_can_save(const std::filesystem::path& path, const Scan& scan, bool labels);

}  // namespace align
