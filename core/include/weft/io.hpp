/// @file
/// Loading and saving files.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <weft/tensor.hpp>

/// Files: link the CMake target weft::io. Loading is done when it returns, and tells the format by content;
/// gzip is seen through. Saving replaces the file atomically. f16 and bf16 widen to f32; i8, i16 and u16 to i32.
namespace weft::io {

/// A file's name.
using Path = std::filesystem::path;

/// Reads NumPy's .npy.
Tensor load_npy(const Path& path);
/// Writes NumPy's .npy, gzipped if the name ends in .gz.
void save_npy(const Path& path, const Tensor& tensor);
/// Which members of a .npz to load.
struct NpzOptions {
  std::vector<std::string> names = {};  ///< Only these, which must all be there. Empty for every member.
  /// Where `names` is empty, leave out strings, objects, records, complex numbers and files that are no arrays.
  bool skip_unsupported = false;
};
/// Reads NumPy's .npz, stored or deflated.
NamedTensors load_npz(const Path& path, const NpzOptions& options = {});
/// Which tensors of a safetensors file to load.
struct SafetensorsOptions {
  std::vector<std::string> names = {};  ///< Only these, which must all be there. Empty for every tensor.
};
/// Reads a safetensors file. The tensors have their own memory, so a later change to the file does not reach them.
NamedTensors load_safetensors(const Path& path, const SafetensorsOptions& options = {});
/// The names in a safetensors file, in alphabetical order. It reads only the header.
std::vector<std::string> safetensors_names(const Path& path);
/// Writes a safetensors file, gzipped if the name ends in .gz.
void save_safetensors(const Path& path, const NamedTensors& tensors);
/// Reads the IDX format of MNIST.
Tensor load_idx(const Path& path);

/// How a picture stores its pixels.
struct ImageInfo {
  int bits = 0;  ///< Of each value: 1, 2, 4, 8 or 16. With 0, save_image chooses.
  /// If the values are indices: red, green, blue and alpha for each.
  std::vector<std::array<std::uint8_t, 4>> palette = {};
};
/// PNG or JPEG -> f32 [1, C, H, W] from 0 to 1, upright; a palette gives RGB, alpha stays.
Tensor load_image(const Path& path);
/// The same, and sets the bits to 8 or 16.
Tensor load_image(const Path& path, ImageInfo& info);
/// The stored integers, as a label map needs: u8, or i32 for 16 bits. A palette goes to `info`, and gives its indices.
Tensor load_image_exactly(const Path& path, ImageInfo& info);
/// Writes PNG or JPEG; the format follows the extension. Floats run from 0 to 1, and integers are stored as they are.
void save_image(const Path& path, const Tensor& image, const ImageInfo& info = {});

/// The unit of an affine's world. The values are the NIfTI standard's, as are those of the next two.
enum class SpaceUnit : std::uint8_t { unknown = 0, metre = 1, millimetre = 2, micron = 3 };
/// The unit of a file's fourth axis.
enum class TimeUnit : std::uint8_t {
  unknown = 0,
  second = 8,
  millisecond = 16,
  microsecond = 24,
  hertz = 32,
  parts_per_million = 40,
  radians_per_second = 48,
};
/// What the voxels mean. It can hold the standard's other codes too.
enum class Intent : std::int16_t { none = 0, label = 1002, displacement = 1006, vector = 1007 };

/// How a NIfTI header places its voxels, field by field. A file has two ways to, and may say different things in them.
struct NiftiPlacement {
  int qform_code = 0;  ///< 0: there is no qform; 1: it is the scanner's world, and so on.
  int sform_code = 0;  ///< Likewise for the sform.
  /// The quaternion's b, c and d, the shift, and then pixdim 0 to 3.
  std::array<double, 10> qform = {};
  /// The Volume's affine, row-major. These fields are saved only with a Volume that still has it.
  std::array<double, 16> affine = {};
};

/// What a NIfTI header says beyond the Volume.
struct NiftiInfo {
  SpaceUnit space_unit = SpaceUnit::unknown;  ///< Of the affine. Most programs take unknown for millimetres.
  TimeUnit time_unit = TimeUnit::unknown;     ///< Of the next two.
  double time_step = 1;                       ///< From one frame to the next.
  double time_offset = 0;                     ///< Of the first frame.
  Intent intent = Intent::none;               ///< What the voxels mean.
  /// The numbers that some intents need, such as a statistic's degrees of freedom.
  std::array<double, 3> intent_parameters = {};
  /// The length of the fifth axis, or 0 if there is none: channel c * frames + t is component c at frame t. In saving,
  /// 0 puts all the channels there if the intent is displacement or vector.
  std::int64_t components = 0;
  NiftiPlacement placement = {};  ///< As it was loaded.
  /// The standard's code of the stored type, such as 4 for int16. Whole numbers are saved so if it holds them all.
  int datatype = 0;
  double slope = 1;      ///< The data are the stored numbers times this, plus the intercept.
  double intercept = 0;  ///< Both are saved only with the stored type.
  bool is_flat = false;  ///< Whether a single slice is stored with two axes, not three.
};

/// A scan and its place in the world. It unpacks as `auto [data, affine]`.
struct Volume {
  /// [1, C, D, H, W], scaled to real values; W is the file's fastest axis. It is f32, or f64 if the file holds whole
  /// numbers that f32 does not.
  Tensor data;
  Tensor affine;        ///< f64 [4, 4], voxel (x, y, z) to world.
  NiftiInfo info = {};  ///< The rest of the header.
  /// If loading has rounded the data: what it gave, and what the file holds. While `data` is the first, the second is
  /// saved.
  std::optional<std::pair<Tensor, Tensor>> rounding = {};

  /// `data` for 0, and `affine` for 1.
  template <std::size_t Index>
  Tensor& get() {
    return Index == 0 ? data : affine;
  }
  /// The same of a constant volume.
  template <std::size_t Index>
  const Tensor& get() const {
    return Index == 0 ? data : affine;
  }
};

/// Reads NIfTI-1 or NIfTI-2.
Volume load_nifti(const Path& path);
/// The same, and fills `info`.
Volume load_nifti(const Path& path, NiftiInfo& info);
/// The same, but the data keep their kind and every digit, as a label map needs, unless the file scales them.
Volume load_nifti_exactly(const Path& path, NiftiInfo& info);
/// Writes NIfTI, gzipped if the name ends in .gz, with as much of the volume's `info` as still fits its data.
void save_nifti(const Path& path, const Volume& volume);
/// The same with this header in its place.
void save_nifti(const Path& path, const Volume& volume, const NiftiInfo& info);

}  // namespace weft::io

/// @cond
template <>
struct std::tuple_size<weft::io::Volume> : std::integral_constant<std::size_t, 2> {};
template <std::size_t Index>
struct std::tuple_element<Index, weft::io::Volume> : std::type_identity<weft::Tensor> {};
/// @endcond
