#include <weft/filters.hpp>
#include <weft/reduction.hpp>

#include "ops/primitives.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::detail {

Tensor Convolution::decompose(const Tensors& inputs) const {
  const Tensor& image = inputs[0];
  const Tensor& weight = inputs[1];
  if (layout == Layout::channels_last) {
    const Tensor planes = permute(image, channels_to_front(image.rank()));
    Tensor result = permute(Convolution(windows, groups, allows_winograd).decompose({planes, weight}),
                            channels_to_back(image.rank()));
    if (inputs.size() == 2) return result;
    const auto term = [&](int i) { return select(inputs[2], 0, i); };
    result = (result - term(0)) * term(1) + term(2);
    return clamp(inputs.size() > 3 ? result + inputs[3] : result, term(3), term(4));
  }
  const std::int64_t depth = weight.size(1) * windows.total(&WindowAxis::window);
  const Tensor patches = reshape(gather_patches(image, windows, Layout::channels_first),
                                 {image.size(0), groups, depth, windows.total(&WindowAxis::count)});
  const Tensor products = matmul(reshape(weight, {groups, weight.size(0) / groups, depth}), patches);
  return reshape(products, joined({image.size(0), weight.size(0)}, windows.shape(&WindowAxis::count)));
}

void ConvolutionBase::add_options(Key& key) const {
  windows.add_to(key);
  key.add(groups, allows_winograd);
}

void Convolution::add_options(Key& key) const {
  ConvolutionBase::add_options(key);
  key.add(layout, keeps_weight);
}

}  // namespace weft::detail

namespace weft {

using namespace detail;

Tensor conv(const Tensor& image, const Tensor& weight, const ConvOptions& options) {
  const OpScope scope("conv");
  const ImageShape shape = checked_image("conv", image);
  const Shape& filters = type_of("conv", weight).shape;
  if (rank_of(filters) != image.rank()) {
    fail("conv", "expected a weight [out, in/groups, *window] of rank {} for the image {}, got {}", image.rank(),
         image.shape(), filters);
  }
  const std::int64_t groups = options.groups;
  if (groups < 1 || shape.channels % groups != 0 || filters[0] % groups != 0) {
    fail("conv", "expected positive groups that divide the {} input and {} output channels, got {}", shape.channels,
         filters[0], groups);
  }
  if (filters[1] != shape.channels / groups) {
    fail("conv", "expected a weight with {} input channels for the image {} and groups {}, got {}",
         shape.channels / groups, image.shape(), groups, filters);
  }
  const Windows windows =
      lay_windows("conv", shape, {part(filters, 2), options.stride, options.dilation, options.padding, options.same});

  // Narrow integers wrap to the same values when they are summed in i64, which spares kernels three dtypes.
  const DType dtype = promote(image.dtype(), weight.dtype());
  const DType working = promote(dtype, DType::i64);
  const TensorType result = {joined({shape.batch, filters[0]}, windows.shape(&WindowAxis::count)), working};
  return as_dtype(call(std::make_shared<Convolution>(windows, groups, options.allow_winograd),
                       {as_dtype(image, working), as_dtype(weight, working)}, result, options.impl),
                  dtype);
}

}  // namespace weft
