#pragma once

#include <functional>
#include <string>
#include <vector>

#include <weft/weft.hpp>

namespace comparing {

/// An op's shapes and options. Each op reads those that it has.
struct Settings {
  weft::Shape shape{1, 3, 256, 256};  ///< N, C and the spatial sizes, whatever the layout.
  weft::Shape size;                   ///< Of the result; empty for the op's default.
  weft::DType dtype = weft::DType::f32;
  weft::Layout layout = weft::Layout::channels_first;
  weft::Mode mode = weft::Mode::linear;
  weft::Padding padding = weft::Padding::zeros;
  double fill = 0;
  bool align_corners = false;
  weft::Coords coords = weft::Coords::normalized;
  weft::Align align = weft::Align::half_pixel;
  bool antialias = false;
  weft::Shape window = 3, stride = 1, dilation = 1, pad = 0;
  bool same = false;
  int filters = 8, groups = 1;
};

struct Workload {
  weft::Tensors inputs;
  std::vector<std::string> input_names;
  std::function<weft::Tensor(const weft::Tensors&, weft::Impl)> call;

  weft::Function in_form(weft::Impl impl) const {
    return [op = call, impl](const weft::Tensors& tensors) { return op(tensors, impl); };
  }
};

struct Op {
  std::string name;
  std::vector<std::string> flags;  ///< The options that it has.
  Workload (*make)(const Settings&);
};

const std::vector<Op>& ops();

}  // namespace comparing
