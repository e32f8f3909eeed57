// The ops on offer, with inputs like real ones: a slightly turned grid, a smooth flow.
#include "compare/workload.hpp"

#include <algorithm>

namespace comparing {

using namespace weft;

namespace {

using Sizes = std::vector<std::int64_t>;

Sizes spatial(const Settings& s) { return {s.shape.begin() + 2, s.shape.end()}; }

Shape result_size(const Settings& s) { return s.size.empty() ? Shape(spatial(s)) : s.size; }

Shape joined(Sizes front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// A dense tensor in the chosen layout, from one with channels first.
Tensor laid_out(const Settings& s, const Tensor& tensor) {
  if (s.layout == Layout::channels_first) return tensor;
  Sizes axes{0};
  for (int axis = 2; axis < tensor.rank(); ++axis) axes.push_back(axis);
  const Tensor view = permute(tensor, joined(axes, 1));
  return cast(from_data(view.to_vector<double>(), view.shape()), s.dtype);
}

Tensor image(const Settings& s) { return laid_out(s, rand(s.shape, s.dtype)); }

Tensor theta(const Settings& s) {
  const std::size_t dims = s.shape.size() - 2;
  return eye(dims, dims + 1, s.dtype) + 0.1 * randn({s.shape[0], dims, dims + 1}, s.dtype);
}

SampleOptions sample_options(const Settings& s, Impl impl) {
  return {s.mode, s.padding, s.fill, s.align_corners, s.coords, s.layout, impl, s.antialias};
}

PatchOptions patch_options(const Settings& s, Impl impl) {
  return {s.stride, s.dilation, s.pad, s.same, s.layout, impl};
}

Workload make_grid_sample(const Settings& s) {
  const Tensor grid = affine_grid(theta(s), result_size(s), {s.align_corners, s.coords});
  return {{image(s), grid}, {"image", "grid"}, [s](const Tensors& in, Impl impl) {
            return grid_sample(in[0], in[1], sample_options(s, impl));
          }};
}

Workload make_affine_sample(const Settings& s) {
  return {{image(s), theta(s)}, {"image", "theta"}, [s](const Tensors& in, Impl impl) {
            return affine_sample(in[0], in[1], result_size(s), sample_options(s, impl));
          }};
}

template <Tensor (*op)(const Tensor&, const Tensor&, const SampleOptions&)>
Workload make_flow_op(const Settings& s) {
  const auto dims = std::ssize(spatial(s));
  const Tensor knots = 3 * randn(joined({s.shape[0], dims}, Sizes(dims, 5)), s.dtype);
  return {{image(s), laid_out(s, resize(knots, result_size(s)))}, {"image", "flow"}, [s](const Tensors& in, Impl impl) {
            return op(in[0], in[1], sample_options(s, impl));
          }};
}

Workload make_splat(const Settings& s) {
  const Tensor grid = affine_grid(theta(s), spatial(s), {s.align_corners, s.coords});
  return {{image(s), grid}, {"values", "grid"}, [s](const Tensors& in, Impl impl) {
            return splat(in[0], in[1], result_size(s), sample_options(s, impl));
          }};
}

Workload make_spline_coefficients(const Settings& s) {
  return {{image(s)}, {"image"}, [s](const Tensors& in, Impl impl) {
            return spline_coefficients(in[0], {s.padding, s.align_corners, s.layout, impl}).coefficients();
          }};
}

Workload make_affine_grid(const Settings& s) {
  return {{theta(s)}, {"theta"}, [s](const Tensors& in, Impl impl) {
            return affine_grid(in[0], result_size(s), {s.align_corners, s.coords, impl});
          }};
}

Workload make_resize(const Settings& s) {
  Sizes smaller = spatial(s);
  for (std::int64_t& size : smaller) size -= size / 4;
  return {{image(s)}, {"image"}, [s, smaller](const Tensors& in, Impl impl) {
            return resize(in[0], s.size.empty() ? smaller : s.size, {s.mode, s.align, s.antialias, s.layout, impl});
          }};
}

Workload make_extract_patches(const Settings& s) {
  return {{image(s)}, {"image"}, [s](const Tensors& in, Impl impl) {
            return extract_patches(in[0], s.window, patch_options(s, impl));
          }};
}

Workload make_fold(const Settings& s) {
  const Shape patches = extract_patches(image(s), s.window, patch_options(s, Impl::automatic)).shape();
  return {{rand(patches, s.dtype)}, {"patches"}, [s](const Tensors& in, Impl impl) {
            return fold(in[0], spatial(s), s.window, patch_options(s, impl));
          }};
}

Workload make_conv(const Settings& s) {
  const Shape window = s.window.size() == 1 ? Shape(Sizes(spatial(s).size(), s.window[0])) : s.window;
  const Tensor weight = randn(joined({s.filters, std::max<std::int64_t>(s.shape[1] / s.groups, 1)}, window), s.dtype);
  return {{image(s), weight}, {"image", "weight"}, [s](const Tensors& in, Impl impl) {
            return conv(in[0], in[1], {s.stride, s.dilation, s.pad, s.same, s.groups, impl});
          }};
}

}  // namespace

const std::vector<Op>& ops() {
  static const std::vector<std::string> sampling{"--size", "--layout",        "--mode",   "--padding",
                                                 "--fill", "--align-corners", "--coords", "--antialias"};
  static const std::vector<std::string> patches{"--layout", "--window", "--stride", "--dilation", "--pad", "--same"};
  static const std::vector<Op> all{
      {"grid_sample", sampling, make_grid_sample},
      {"affine_sample", sampling, make_affine_sample},
      {"flow_sample",
       {"--size", "--layout", "--mode", "--padding", "--fill", "--align-corners", "--antialias"},
       make_flow_op<flow_sample>},
      {"splat", {"--size", "--layout", "--mode", "--padding", "--align-corners", "--coords"}, make_splat},
      {"flow_splat", {"--layout", "--mode", "--padding", "--align-corners"}, make_flow_op<flow_splat>},
      {"spline_coefficients", {"--layout", "--padding", "--align-corners"}, make_spline_coefficients},
      {"affine_grid", {"--size", "--align-corners", "--coords"}, make_affine_grid},
      {"resize", {"--size", "--layout", "--mode", "--align", "--antialias"}, make_resize},
      {"extract_patches", patches, make_extract_patches},
      {"fold", patches, make_fold},
      {"conv", {"--window", "--stride", "--dilation", "--pad", "--same", "--filters", "--groups"}, make_conv},
  };
  return all;
}

}  // namespace comparing
