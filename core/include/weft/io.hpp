#pragma once

#include <filesystem>

#include <weft/tensor.hpp>

/// Files: link the CMake target weft::io. Loading reads the whole file at once and tells the format by content;
/// gzip is seen through. Saving replaces the file atomically. f16 and bf16 widen to f32; i8, i16 and u16 to i32.
namespace weft::io {

/// A file's name.
using Path = std::filesystem::path;

/// Reads NumPy's .npy.
Tensor load_npy(const Path& path);
/// Writes NumPy's .npy, gzipped if the name ends in .gz.
void save_npy(const Path& path, const Tensor& tensor);
/// Reads NumPy's .npz, stored or deflated.
NamedTensors load_npz(const Path& path);
/// Reads every tensor of a safetensors file.
NamedTensors load_safetensors(const Path& path);
/// Writes a safetensors file, gzipped if the name ends in .gz.
void save_safetensors(const Path& path, const NamedTensors& tensors);
/// Reads the IDX format of MNIST.
Tensor load_idx(const Path& path);
/// PNG or JPEG -> f32 [1, C, H, W] from 0 to 1, upright; a palette gives RGB, alpha stays.
Tensor load_image(const Path& path);
/// Writes PNG or JPEG; the format follows the extension.
void save_image(const Path& path, const Tensor& image);

/// A scan and its place in the world.
struct Volume {
  Tensor data;    ///< f32 [1, C, D, H, W], scaled to real values; W is the file's fastest axis.
  Tensor affine;  ///< f64 [4, 4], voxel (x, y, z) to world.
};
/// Reads NIfTI-1 or NIfTI-2.
Volume load_nifti(const Path& path);
/// Writes NIfTI, gzipped if the name ends in .gz.
void save_nifti(const Path& path, const Volume& volume);

}  // namespace weft::io
