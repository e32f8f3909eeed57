#include <weft/filters.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::detail {

// Each pixel makes a patch, and the patches are added where they overlap.
Tensor TransposedConvolution::decompose(const Tensors& inputs) const {
  const Tensor &image = inputs[0], &weight = inputs[1];
  const std::int64_t batch = image.size(0), sources = weight.size(0) / groups;
  const std::int64_t depth = weight.size(1) * windows.total(&WindowAxis::window);
  const Tensor products = matmul(transpose(reshaped(weight, {groups, sources, depth})),
                                 reshaped(image, {batch, groups, sources, windows.total(&WindowAxis::count)}));
  return call(std::make_shared<Fold>(windows, Layout::channels_first),
              {reshaped(products, joined({batch, groups * depth}, windows.shape(&WindowAxis::count)))},
              {joined({batch, groups * weight.size(1)}, windows.shape(&WindowAxis::size)), image.dtype()});
}

}  // namespace weft::detail

namespace weft {

using namespace detail;

namespace {

Shape transposed_size(std::string_view op, const Shape& from, const Shape& given_window,
                      const ConvTransposeOptions& options) {
  const int rank = rank_of(from);
  const Shape window = per_axis(op, "window", given_window, rank, 1);
  const Shape stride = per_axis(op, "stride", options.stride, rank, 1);
  const Shape dilation = per_axis(op, "dilation", options.dilation, rank, 1);
  const Shape padding = per_axis(op, "padding", options.padding, rank, 0);
  const Shape extra = per_axis(op, "output_padding", options.output_padding, rank, 0);
  Shape size;
  for (int i = 0; i < rank; ++i) {
    if (extra[i] >= std::max(stride[i], dilation[i])) {
      fail(op, "expected an output_padding below the stride {} or the dilation {}, got {}", stride, dilation, extra);
    }
    check_shape(op, {from[i], stride[i]});
    size = appended(size, (from[i] - 1) * stride[i] - 2 * padding[i] + dilation[i] * (window[i] - 1) + extra[i] + 1);
  }
  if (std::ranges::min(size) < 1)
    fail(op, "expected a padding that leaves some pixels, got {}, for a size of {}", padding, size);
  return size;
}

}  // namespace

Tensor conv_transpose(const Tensor& image, const Tensor& weight, const ConvTransposeOptions& options) {
  constexpr auto op = "conv_transpose";
  const OpScope scope(op);
  const ImageShape from = checked_image(op, image);
  const Shape& filters = type_of(op, weight).shape;
  if (rank_of(filters) != image.rank() || filters[0] != from.channels) {
    fail(op, "expected a weight [{}, out/groups, *window] of rank {} for the image {}, got {}", from.channels,
         image.rank(), image.shape(), filters);
  }
  const std::int64_t groups = options.groups;
  if (groups < 1 || from.channels % groups != 0) {
    fail(op, "expected positive groups that divide the {} input channels, got {}", from.channels, groups);
  }
  check_shape(op, {filters[1], groups});
  const Shape window = part(filters, 2);
  const ImageShape to = {from.batch, filters[1] * groups, transposed_size(op, from.size, window, options), from.layout};
  check_shape(op, to.whole());
  Windows windows = lay_windows(op, to, {window, options.stride, options.dilation, options.padding});
  // An output_padding as wide as the stride has room for a window that no pixel fills.
  for (int i = 0; i < windows.rank; ++i) windows.axes[3 - windows.rank + i].count = from.size[i];
  const DType dtype = floating(promote(image.dtype(), weight.dtype()));
  return call(std::make_shared<TransposedConvolution>(windows, groups, options.allow_winograd),
              {as_dtype(image, dtype), as_dtype(weight, dtype)}, {to.whole(), dtype}, options.impl);
}

}  // namespace weft
