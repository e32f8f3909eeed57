// The array formats, as functions between bytes and arrays. A parsed array points into the bytes given.
// They use only libweft's headers, so that the fuzzers build without the library.
#pragma once

#include <functional>

#include <weft/io.hpp>

#include "core/io/array.hpp"

namespace weft::detail::files {

/// Unpacks every member of a gzip file.
Bytes gunzip(ByteView file);
Bytes gzip(const std::vector<ByteView>& pieces);

StoredArray parse_idx(ByteView file);

StoredArray parse_npy(ByteView file);
/// All that comes before the elements.
std::string npy_header(const HostArray& array);

/// Unpacks one array at a time; each is valid during its visit.
void parse_npz(ByteView file, const io::NpzOptions& options,
               const std::function<void(const std::string&, const StoredArray&)>& visit);

/// It has no bytes yet: they are at `offset` in the file.
struct PlacedArray {
  StoredArray array;
  std::uint64_t offset;
  /// A dtype that cannot be loaded. The array is then its bytes.
  std::string foreign_dtype;
};
/// `head(count)` gives the first bytes of a file of `size`, or all of a shorter one.
std::map<std::string, PlacedArray> parse_safetensors(const std::function<ByteView(std::uint64_t count)>& head,
                                                     std::uint64_t size);
struct SafetensorsLayout {
  std::string header;
  /// The arrays' elements, in the order in which they follow the header.
  std::vector<ByteView> data;
};
SafetensorsLayout lay_out_safetensors(const std::map<std::string, HostArray>& arrays);

/// Row-major, 4 x 4.
using Affine = std::array<double, 16>;
struct StoredVolume {
  /// Scaled, as [frames, colours, D, H, W].
  StoredArray voxels;
  Affine affine;
  io::NiftiInfo info;
};
StoredVolume parse_nifti(ByteView file);
/// The voxels in the integer or colour type that `info` names, and under its scaling, if that loses nothing.
std::optional<std::string> as_nifti_datatype(const HostArray& voxels, const io::NiftiInfo& info);
/// All that comes before the elements of `voxels`, which are [1, C, D, H, W], or before their conversion to info's
/// datatype.
std::string nifti_header(const HostArray& voxels, const Affine& affine, const io::NiftiInfo& info,
                         bool is_converted = false);

}  // namespace weft::detail::files
