// The public functions: the one place where files' arrays meet tensors.
#include <weft/io.hpp>

#include <cmath>

#include "core/graph/node.hpp"
#include "core/io/file.hpp"
#include "core/io/formats.hpp"
#include "core/io/image.hpp"
#include "core/io/safetensors_reader.hpp"

namespace weft::io {
namespace {

using namespace detail;
using namespace detail::files;

/// Runs `action`, and puts the op and the file in front of any complaint.
template <class Action>
auto on_file(std::string_view op, const Path& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(op, "'{}': {}", path.c_str(), error.what());
  } catch (const std::bad_alloc&) {
    fail(op, "'{}': out of memory", path.c_str());
  }
}

Bytes contents_of(const Path& path) {
  Bytes file = InputFile(path).read_all();
  if (format_of(file.view()) == Format::gzip) return gunzip(file.view());
  return file;
}

Tensor to_tensor(const StoredArray& array, const Shape& shape) {
  auto buffer = std::make_shared<Buffer>(array.decoded_bytes());
  array.decode(buffer->host());
  return make_input({shape, array.dtype()}, std::move(buffer));
}

Tensor to_tensor(const StoredArray& array) { return to_tensor(array, array.shape); }

/// Evaluates the tensors together, unless they would make a file too large to load again.
void prepare(const NamedTensors& tensors) {
  Tensors all;
  std::uint64_t total = 0;
  for (const auto& [name, tensor] : tensors) {
    if (!holds_value(tensor)) reject("expected a value for {}, got a tensor that holds nothing", printable(name));
    total += static_cast<std::uint64_t>(bytes_of(type_of(tensor)));
    if (total > max_bytes) reject("expected tensors within the limit of {} bytes, got {}", max_bytes, total);
    all.push_back(tensor);
  }
  eval(all);
}

HostArray to_host(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  const ByteView bytes = visit_dtype(tensor.dtype(), [&]<class T>(T) {
    const std::span<const T> elements = tensor.data<T>();
    return ByteView(reinterpret_cast<const std::uint8_t*>(elements.data()), elements.size_bytes());
  });
  return {tensor.dtype(), Sizes(shape.begin(), shape.end()), bytes};
}

std::string lower_case_extension(const Path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

void write_array_file(const Path& path, const std::vector<ByteView>& pieces) {
  if (lower_case_extension(path) == ".gz") return replace_file(path, {gzip(pieces).view()});
  replace_file(path, pieces);
}

}  // namespace

Tensor load_npy(const Path& path) {
  return on_file("load_npy", path, [&] { return to_tensor(parse_npy(contents_of(path).view())); });
}

void save_npy(const Path& path, const Tensor& tensor) {
  on_file("save_npy", path, [&] {
    prepare({{"tensor", tensor}});
    const HostArray array = to_host(tensor);
    write_array_file(path, {as_bytes(npy_header(array)), array.bytes});
  });
}

NamedTensors load_npz(const Path& path, const NpzOptions& options) {
  return on_file("load_npz", path, [&] {
    NamedTensors tensors;
    parse_npz(contents_of(path).view(), options,
              [&](const std::string& name, const StoredArray& array) { tensors.emplace(name, to_tensor(array)); });
    return tensors;
  });
}

NamedTensors load_safetensors(const Path& path, const SafetensorsOptions& options) {
  return on_file("load_safetensors", path, [&] { return SafetensorsReader(path).load(options.names); });
}

std::vector<std::string> safetensors_names(const Path& path) {
  return on_file("safetensors_names", path, [&] { return SafetensorsReader(path).names(); });
}

void save_safetensors(const Path& path, const NamedTensors& tensors) {
  on_file("save_safetensors", path, [&] {
    prepare(tensors);
    std::map<std::string, HostArray> arrays;
    for (const auto& [name, tensor] : tensors) arrays.emplace(name, to_host(tensor));
    SafetensorsLayout layout = lay_out_safetensors(arrays);
    layout.data.insert(layout.data.begin(), as_bytes(layout.header));
    write_array_file(path, layout.data);
  });
}

Tensor load_idx(const Path& path) {
  return on_file("load_idx", path, [&] { return to_tensor(parse_idx(contents_of(path).view())); });
}

namespace {

Tensor read_image(const char* op, const Path& path, ImageInfo& info, bool is_exact) {
  return on_file(op, path, [&] {
    const Pixels pixels = decode_image(contents_of(path).view(), is_exact);
    StoredArray planes = upright_planes(pixels);
    if (is_exact) planes.scaling.reset();
    info = {pixels.bits, pixels.palette};
    return to_tensor(planes);
  });
}

}  // namespace

Tensor load_image(const Path& path) {
  ImageInfo unused;
  return load_image(path, unused);
}
Tensor load_image(const Path& path, ImageInfo& info) { return read_image("load_image", path, info, false); }
Tensor load_image_exactly(const Path& path, ImageInfo& info) {
  return read_image("load_image_exactly", path, info, true);
}

void save_image(const Path& path, const Tensor& image, const ImageInfo& info) {
  on_file("save_image", path, [&] {
    const std::string extension = lower_case_extension(path);
    const bool is_png = extension == ".png";
    if (!is_png && extension != ".jpg" && extension != ".jpeg") {
      reject("expected the extension .png, .jpg or .jpeg, got {}", printable(extension));
    }
    if (!is_png && (!info.palette.empty() || (info.bits != 0 && info.bits != 8)))
      reject("expected 8 bits and no palette for a JPEG, got {}; save as .png",
             info.palette.empty() ? std::to_string(info.bits) + " bits" : "a palette");
    prepare({{"image", image}});
    const Pixels pixels = quantize(to_host(image), info, is_png);
    replace_file(path, {as_bytes(is_png ? encode_png(pixels) : encode_jpeg(pixels))});
  });
}

Volume load_nifti(const Path& path) {
  NiftiInfo unused;
  return load_nifti(path, unused);
}

namespace {

/// Gives the volume's f32 data the digits that the file has beyond them.
void keep_digits(Volume& volume, const Tensor& stored) {
  const std::span<const float> rounded = volume.data.data<float>();
  bool is_rounded = false, is_whole = true;
  visit_dtype(stored.dtype(), [&]<class T>(T) {
    const std::span<const T> exact = stored.data<T>();
    for (std::size_t i = 0; i < exact.size(); ++i) {
      is_rounded = is_rounded || (convert<T>(rounded[i]) != exact[i] && !std::isnan(rounded[i]));
      if constexpr (std::is_floating_point_v<T>) is_whole = is_whole && !(std::floor(exact[i]) < exact[i]);
    }
  });
  if (!is_rounded && stored.dtype() != DType::f64) return;
  if (is_rounded && is_whole) {
    const std::vector<double> wide = stored.to_vector<double>();
    StoredArray array = checked_array(Element::f64, std::endian::native, {std::ssize(wide)});
    array.first = reinterpret_cast<const std::uint8_t*>(wide.data());
    volume.data = to_tensor(array, stored.shape());
  }
  volume.rounding = {volume.data, stored};
}

Volume read_volume(const char* op, const Path& path, NiftiInfo& info, bool is_exact) {
  return on_file(op, path, [&] {
    const Bytes file = contents_of(path);
    StoredVolume volume = parse_nifti(file.view());
    std::optional<Scaling>& scaling = volume.voxels.scaling;
    const bool is_unscaled = scaling->slope == 1 && scaling->intercept == 0;
    if (is_exact && is_unscaled) scaling.reset();
    const Sizes& sizes = volume.voxels.shape;
    StoredArray affine = checked_array(Element::f64, std::endian::native, {4, 4});
    affine.first = reinterpret_cast<const std::uint8_t*>(volume.affine.data());
    const Shape shape = {1, sizes[0] * sizes[1], sizes[2], sizes[3], sizes[4]};
    Volume loaded = {to_tensor(volume.voxels, shape), to_tensor(affine), volume.info};
    if (!is_exact && is_unscaled && width_of(volume.voxels.element) >= 4 && volume.voxels.element != Element::f32) {
      scaling.reset();
      // Only a u64 can be beyond every dtype of its kind.
      if (volume.voxels.element != Element::u64 || std::ranges::max(loaded.data.data<float>()) < 0x1p63F)
        keep_digits(loaded, to_tensor(volume.voxels, shape));
    }
    info = volume.info;
    return loaded;
  });
}

}  // namespace

Volume load_nifti(const Path& path, NiftiInfo& info) { return read_volume("load_nifti", path, info, false); }
Volume load_nifti_exactly(const Path& path, NiftiInfo& info) {
  return read_volume("load_nifti_exactly", path, info, true);
}

void save_nifti(const Path& path, const Volume& volume) {
  NiftiInfo info = volume.info;
  const bool has_channels = holds_value(volume.data) && volume.data.rank() > 1;
  if (has_channels && info.components > 0 && volume.data.size(1) % info.components != 0) {
    info.components = 0;
    info.intent = Intent::none;
  }
  save_nifti(path, volume, info);
}

void save_nifti(const Path& path, const Volume& volume, const NiftiInfo& info) {
  on_file("save_nifti", path, [&] {
    prepare({{"data", volume.data}, {"affine", volume.affine}});
    if (volume.affine.shape() != Shape{4, 4})
      reject("expected an affine of shape [4, 4], got {}", volume.affine.shape());
    Affine affine{};
    std::ranges::copy(volume.affine.to_vector<double>(), affine.begin());
    const bool is_as_loaded = volume.rounding && TensorAccess::node(volume.rounding->first) == &node_of(volume.data);
    const HostArray voxels = to_host(is_as_loaded ? volume.rounding->second : volume.data);
    const std::optional<std::string> narrowed = as_nifti_datatype(voxels, info);
    const std::string header = nifti_header(voxels, affine, info, narrowed.has_value());
    write_array_file(path, {as_bytes(header), narrowed ? as_bytes(*narrowed) : voxels.bytes});
  });
}

}  // namespace weft::io
