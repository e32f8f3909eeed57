#include "oracle/runner/cases.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string_view>

#include "oracle/runner/model_ops.hpp"

namespace weft::cases {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// `names` are in the enum's order.
template <class Enum>
Enum choice(const Case& row, const std::string& key, std::initializer_list<std::string_view> names, Enum fallback) {
  if (!row.options.contains(key)) return fallback;
  const auto* found = std::find(names.begin(), names.end(), row.options.at(key));
  if (found == names.end()) throw Error(row.name + ": expected a known " + key + ", got " + row.options.at(key));
  return static_cast<Enum>(found - names.begin());
}

Mode mode(const Case& row) {
  return choice(row, "mode", {"nearest", "linear", "cubic", "bspline", "lanczos", "area"}, Mode::linear);
}
Coords coords(const Case& row) { return choice(row, "coords", {"normalized", "pixel"}, Coords::normalized); }
Layout layout(const Case& row) {
  return choice(row, "layout", {"channels_first", "channels_last"}, Layout::channels_first);
}

Function sampler(const Case& row, Impl impl) {
  SampleOptions options = sample_options(row);
  options.impl = impl;
  if (row.flag("coefficients")) {
    const SplineOptions spline = {options.padding, options.align_corners, options.layout, impl};
    return [=](const Tensors& x) { return grid_sample(spline_coefficients(x[0], spline), x[1], options); };
  }
  if (row.op == "flow_splat") return [=](const Tensors& x) { return flow_splat(x[0], x[1], options); };
  if (row.op == "grid_sample") return [=](const Tensors& x) { return grid_sample(x[0], x[1], options); };
  if (row.op == "flow_sample") return [=](const Tensors& x) { return flow_sample(x[0], x[1], options); };
  return [=, size = row.list("size")](const Tensors& x) { return affine_sample(x[0], x[1], size, options); };
}

Function window_op(const Case& row, Impl impl) {
  const Shape window = row.list("window");
  const Shape size = row.list("size");
  const PatchOptions steps{.stride = row.list("stride", 1),
                           .dilation = row.list("dilation", 1),
                           .padding = row.list("padding", 0),
                           .same = row.flag("same"),
                           .layout = layout(row),
                           .impl = impl};
  if (row.op == "extract_patches") return [=](const Tensors& x) { return extract_patches(x[0], window, steps); };
  if (row.op == "fold") return [=](const Tensors& x) { return fold(x[0], size, window, steps); };
  if (row.op == "conv") {
    const ConvOptions options{.stride = steps.stride,
                              .dilation = steps.dilation,
                              .padding = steps.padding,
                              .same = steps.same,
                              .groups = static_cast<int>(row.number("groups", 1)),
                              .impl = impl};
    return [=](const Tensors& x) { return conv(x[0], x[1], options); };
  }
  const PoolOptions options{.stride = row.list("stride"), .padding = steps.padding};
  if (row.op == "max_pool") return [=](const Tensors& x) { return max_pool(x[0], window, options); };
  if (row.op == "avg_pool") return [=](const Tensors& x) { return avg_pool(x[0], window, options); };
  throw Error(row.name + ": expected a known op, got " + row.op);
}

}  // namespace

Tensors Case::numbered(const std::string& role) const {
  Tensors found;
  while (arrays.contains(role + std::to_string(found.size()))) {
    found.push_back(arrays.at(role + std::to_string(found.size())));
  }
  return found;
}

double Case::number(const std::string& key, double fallback) const {
  return options.contains(key) ? std::stod(options.at(key)) : fallback;
}

Shape Case::list(const std::string& key, const Shape& fallback) const {
  if (!options.contains(key)) return fallback;
  std::vector<std::int64_t> values;
  for (const std::string& entry : split(options.at(key), ',')) values.push_back(std::stoll(entry));
  return values;
}

void Case::set_list(const std::string& key, const Shape& values) {
  std::string text;
  for (const std::int64_t value : values) text += std::to_string(value) + ',';
  options[key] = text;
}

bool Case::has_two_forms() const {
  return op == "conv_transpose" || (op != "max_pool" && op != "avg_pool" && op != "step" && !is_model_op(op));
}

std::vector<Case> read_cases(const std::filesystem::path& stem) {
  const std::string table = stem.string() + ".tsv";
  std::ifstream lines(table);
  if (!lines) throw Error(table + ": expected a table of cases, got no readable file");
  const NamedTensors arrays = io::load_safetensors(stem.string() + ".safetensors");
  std::vector<Case> rows;
  for (std::string line; std::getline(lines, line);) {
    std::vector<std::string> fields = split(line, '\t');
    fields.resize(4);
    Case row{fields[0], fields[1], fields[2], {}, {}};
    for (const std::string& option : split(fields[3], ' ')) {
      const std::size_t equals = option.find('=');
      row.options[option.substr(0, equals)] = option.substr(equals + 1);
    }
    const std::string prefix = row.name + '.';
    for (auto it = arrays.lower_bound(prefix); it != arrays.end() && it->first.starts_with(prefix); ++it) {
      row.arrays.emplace(it->first.substr(prefix.size()), it->second);
    }
    if (!row.arrays.contains("in0")) throw Error(table + ": expected inputs for every row, got none for " + row.name);
    rows.push_back(std::move(row));
  }
  return rows;
}

SampleOptions sample_options(const Case& row) {
  return {.mode = mode(row),
          .padding = choice(row, "padding", {"zeros", "border", "reflection", "circular"}, Padding::zeros),
          .fill = row.number("fill"),
          .align_corners = row.flag("align_corners"),
          .coords = coords(row),
          .layout = layout(row),
          .antialias = row.flag("antialias")};
}

Function operation(const Case& row, Impl impl) {
  if (is_model_op(row.op)) return model_op(row, impl);
  if (row.op.ends_with("_sample") || row.op == "flow_splat") return sampler(row, impl);
  if (row.op == "affine_grid") {
    const AffineGridOptions options{.align_corners = row.flag("align_corners"), .coords = coords(row), .impl = impl};
    return [=, size = row.list("size")](const Tensors& x) { return affine_grid(x[0], size, options); };
  }
  if (row.op == "resize") {
    const ResizeOptions options{
        .mode = mode(row),
        .align = choice(row, "align", {"half_pixel", "corners", "asymmetric"}, Align::half_pixel),
        .antialias = row.flag("antialias"),
        .layout = layout(row),
        .impl = impl};
    return [=, size = row.list("size")](const Tensors& x) { return resize(x[0], size, options); };
  }
  return window_op(row, impl);
}

}  // namespace weft::cases
