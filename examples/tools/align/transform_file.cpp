#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include <weft/weft.hpp>

#include "align/transform.hpp"

namespace align {

using namespace weft;

namespace {

// Files of every earlier version must stay readable, with their meaning unchanged.
constexpr std::int64_t format_version = 1;
constexpr double max_pixels = 1 << 30;

Tensor integers(const std::vector<std::int64_t>& values) { return from_data(values, values.size()); }

Tensor entry_of(const Matrix& matrix, int dims) { return squeeze(to_tensor({matrix}, dims, DType::f64), 0); }

class Entries {
 public:
  explicit Entries(const std::filesystem::path& path) : path_(path), tensors_(io::load_safetensors(path)) {}

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    std::ostringstream message;
    ((message << path_.string() << ": expected ") << ... << parts);
    throw Error(message.str());
  }

  bool has(const std::string& name) const { return tensors_.contains(name); }

  Tensor get(const std::string& name) const {
    if (!has(name)) refuse("a transform saved by weft-align, got a file without '", name, "'");
    Tensor tensor = tensors_.at(name);
    if (sum(!is_finite(tensor)).item() != 0) refuse("finite numbers in '", name, "'");
    return tensor;
  }

  Tensor get(const std::string& name, const Shape& shape) const {
    Tensor tensor = get(name);
    if (tensor.shape() != shape) refuse("'", name, "' of shape ", shape, ", got ", tensor.shape());
    return tensor;
  }

 private:
  std::filesystem::path path_;
  NamedTensors tensors_;
};

io::SpaceUnit read_unit(const Entries& entries, const std::string& name, io::SpaceUnit otherwise) {
  if (!entries.has(name)) return otherwise;
  const double code = entries.get(name, {1}).item();
  if (code != 0 && code != 1 && code != 2 && code != 3) entries.refuse("0, 1, 2 or 3 in '", name, "', got ", code);
  return static_cast<io::SpaceUnit>(code);
}

Tensor entry_of(io::SpaceUnit unit) { return integers({static_cast<std::int64_t>(unit)}); }

/// A grid's NIfTI fields, as one list of numbers.
constexpr std::int64_t header_numbers = 15;

Tensor entry_of(const io::NiftiInfo& header) {
  const io::NiftiPlacement& placement = header.placement;
  std::vector<double> numbers = {placement.qform_code * 1.0, placement.sform_code * 1.0};
  numbers.insert(numbers.end(), placement.qform.begin(), placement.qform.end());
  numbers.insert(numbers.end(), {static_cast<double>(header.time_unit), header.time_step, header.time_offset});
  return from_data(numbers, header_numbers);
}

io::NiftiInfo read_header(const Entries& entries, const std::string& name, const Matrix& affine) {
  const Tensor entry = entries.get(name, header_numbers);
  const std::vector<double> numbers = entry.to_vector<double>();
  const std::vector<std::uint8_t> codes = entry.to_vector<std::uint8_t>();
  io::NiftiInfo header = {.time_unit = static_cast<io::TimeUnit>(codes[12]),
                          .time_step = numbers[13],
                          .time_offset = numbers[14],
                          .placement = {codes[0], codes[1]}};
  std::copy_n(numbers.begin() + 2, header.placement.qform.size(), header.placement.qform.begin());
  std::ranges::copy(entry_of(affine, 3).to_vector<double>(), header.placement.affine.begin());
  return header;
}

void add_grid(NamedTensors& entries, const std::string& role, const Grid& grid, io::SpaceUnit unit) {
  entries[role + "_size"] = flip(integers({grid.size.begin(), grid.size.end()}), 0);
  entries[role + "_affine"] = entry_of(grid.affine, 3);
  if (!grid.header) return;
  entries[role + "_header"] = entry_of(*grid.header);
  if (grid.header->is_flat) entries[role + "_is_flat"] = integers({1});
  if (grid.header->space_unit != unit) entries[role + "_header_unit"] = entry_of(grid.header->space_unit);
}

Grid read_grid(const Entries& entries, const std::string& role) {
  const Tensor size = entries.get(role + "_size");
  if (size.shape() != Shape{2} && size.shape() != Shape{3}) {
    entries.refuse("2 or 3 numbers in '", role, "_size', got shape ", size.shape());
  }
  Grid grid{flip(size, 0).to_vector<std::int64_t>(), to_matrices(entries.get(role + "_affine", {4, 4})).front(),
            read_unit(entries, "space_unit", io::SpaceUnit::unknown)};
  if (*std::min_element(grid.size.begin(), grid.size.end()) < 1 || grid.pixel_count() > max_pixels) {
    entries.refuse("a '", role, "_size' of 1 to 2^30 pixels, got ", size);
  }
  if (!grid.affine.is_affine() || !grid.to_world().is_invertible()) {
    entries.refuse("an affine map that can be inverted in '", role, "_affine'");
  }
  if (!entries.has(role + "_header")) return grid;
  grid.header = read_header(entries, role + "_header", grid.affine);
  grid.header->is_flat = entries.has(role + "_is_flat");
  grid.header->space_unit = read_unit(entries, role + "_header_unit", grid.unit);
  return grid;
}

}  // namespace

void save_transform(const std::filesystem::path& path, const Transform& transform) {
  const Grid& fixed = transform.fixed;
  NamedTensors entries{{"format_version", integers({format_version})},
                       {"matrix", entry_of(transform.matrix, fixed.dims())}};
  add_grid(entries, "fixed", fixed, fixed.unit);
  if (transform.moving) add_grid(entries, "moving", *transform.moving, fixed.unit);
  if (fixed.unit != io::SpaceUnit::unknown) entries["space_unit"] = entry_of(fixed.unit);
  if (transform.displacement) entries["displacement"] = squeeze(*transform.displacement, 0);
  io::save_safetensors(path, entries);
}

Transform load_transform(const std::filesystem::path& path) {
  const Entries entries(path);
  const double version = entries.get("format_version", {1}).item();
  if (version != format_version) entries.refuse("format version ", format_version, ", got ", version);
  const Grid fixed = read_grid(entries, "fixed");
  const int dims = fixed.dims();
  Transform transform{fixed, to_matrices(entries.get("matrix", {dims + 1, dims + 1})).front()};
  if (!transform.matrix.is_invertible()) entries.refuse("a 'matrix' that can be inverted");
  if (entries.has("displacement")) {
    const Tensor field = entries.get("displacement");
    if (field.rank() != dims + 1 || field.size(0) != dims || field.numel() == 0) {
      entries.refuse("a 'displacement' of ", dims, " components on a ", dims, "D grid, got shape ", field.shape());
    }
    transform.displacement = unsqueeze(cast(field, DType::f32), 0);
  }
  if (entries.has("moving_size")) transform.moving = read_grid(entries, "moving");
  if (transform.moving && transform.moving->dims() != dims) entries.refuse(dims, " numbers in 'moving_size'");
  return transform;
}

}  // namespace align
