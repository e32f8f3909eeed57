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

io::SpaceUnit read_unit(const Entries& entries) {
  if (!entries.has("space_unit")) return io::SpaceUnit::unknown;
  const double code = entries.get("space_unit", {1}).item();
  if (code != 1 && code != 2 && code != 3) entries.refuse("1, 2 or 3 in 'space_unit', got ", code);
  return static_cast<io::SpaceUnit>(code);
}

Grid read_grid(const Entries& entries) {
  const Tensor size = entries.get("fixed_size");
  if (size.shape() != Shape{2} && size.shape() != Shape{3}) {
    entries.refuse("2 or 3 numbers in 'fixed_size', got shape ", size.shape());
  }
  const Grid grid{flip(size, 0).to_vector<std::int64_t>(), to_matrices(entries.get("fixed_affine", {4, 4})).front(),
                  read_unit(entries)};
  if (*std::min_element(grid.size.begin(), grid.size.end()) < 1 || grid.pixel_count() > max_pixels) {
    entries.refuse("a 'fixed_size' of 1 to 2^30 pixels, got ", size);
  }
  if (!grid.affine.is_affine() || !grid.to_world().is_invertible()) {
    entries.refuse("an affine map that can be inverted in 'fixed_affine'");
  }
  return grid;
}

}  // namespace

void save_transform(const std::filesystem::path& path, const Transform& transform) {
  const Grid& fixed = transform.fixed;
  NamedTensors entries{{"format_version", integers({format_version})},
                       {"fixed_size", flip(integers({fixed.size.begin(), fixed.size.end()}), 0)},
                       {"fixed_affine", entry_of(fixed.affine, 3)},
                       {"matrix", entry_of(transform.matrix, fixed.dims())}};
  if (fixed.unit != io::SpaceUnit::unknown) entries["space_unit"] = integers({static_cast<std::int64_t>(fixed.unit)});
  if (transform.displacement) entries["displacement"] = squeeze(*transform.displacement, 0);
  io::save_safetensors(path, entries);
}

Transform load_transform(const std::filesystem::path& path) {
  const Entries entries(path);
  const double version = entries.get("format_version", {1}).item();
  if (version != format_version) entries.refuse("format version ", format_version, ", got ", version);
  const Grid fixed = read_grid(entries);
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
  return transform;
}

}  // namespace align
