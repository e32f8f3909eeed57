// conv, conv_transpose and their gradients, as Products that read the images where they lie.
#include "backends/gpu/native/conv.hpp"

#include <numeric>

#include "backends/gpu/native/table.hpp"
#include "ops/windows/definitions.hpp"

namespace weft::gpu {
namespace {

using detail::WindowAxis;

/// The image's gradient along one axis. Tap k of window i reaches the pixel i * stride + k * dilation - before, so taps
/// a `period` apart reach the same pixels, from windows a `shift` apart. With k = phase + j * period and
/// i = q - j * shift, the pixel is q * stride + phase * dilation - before: a sum over j, with no zeros in between.
/// With 3 taps and a stride of 2, phase 0 has the taps 0 and 2, and phase 1 has tap 1.
struct Phases {
  std::int64_t first, count, taps;  ///< Phases in a row that have the same number of taps.
  std::int64_t period, shift;
  std::int64_t first_q, qs;  ///< Those that lead into the image.
};

std::vector<Phases> phases_of(const WindowAxis& axis) {
  const std::int64_t common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  const std::int64_t taps = axis.window / period, longer = axis.window % period;
  const auto floor_of = [&](std::int64_t pixels) { return pixels / axis.stride - (pixels % axis.stride < 0 ? 1 : 0); };
  std::vector<Phases> all;
  const auto add = [&](std::int64_t first, std::int64_t count, std::int64_t each) {
    if (count == 0 || each == 0) return;
    const std::int64_t first_q = -floor_of((first + count - 1) * axis.dilation - axis.before);
    const std::int64_t last_q = floor_of(axis.size - 1 + axis.before - first * axis.dilation);
    if (first_q <= last_q)
      all.push_back({first, count, each, period, axis.dilation / common, first_q, last_q - first_q + 1});
  };
  add(0, longer, taps + 1);
  add(longer, period - longer, taps);
  return all;
}

/// result [N, groups * filters, *count] = weight [groups * filters, channels, *window] * image [N, groups * channels,
/// *size]
class ConvProducts {
 public:
  explicit ConvProducts(const plan::NativeRequest& request)
      : definition_(static_cast<const detail::ConvolutionBase&>(*request.definition)),
        dtype_(request.result.dtype),
        batch_(request.result.shape[0]),
        channels_(request.inputs[1].shape[1]),
        filters_(request.inputs[1].shape[0] / groups_) {}

  Product forward(Slot image, Slot weight, Slot result) const {
    Product product = {dtype_, as_weight(weight), as_image(image), as_result(result)};
    std::int64_t tap_stride = 1;
    for (const WindowAxis& axis : axes_) {
      product.columns.push_back({.size = axis.count, .right = axis.stride, .result = 1});
      product.steps.push_back({.size = axis.window, .left = tap_stride, .right = axis.dilation});
      product.right_axes.push_back({axis.size, -axis.before});
      product.result_axes.push_back({axis.count});
      tap_stride *= axis.window;
    }
    product.matrices = {{groups_, filters_ * channels_ * taps_, channels_ * pixels_, filters_ * windows_}};
    product.rows = {{.size = filters_, .left = channels_ * taps_, .result = windows_}};
    product.columns.push_back({.size = batch_, .right = image_size(), .result = result_size()});
    product.steps.push_back({.size = channels_, .left = taps_, .right = pixels_});
    return product;
  }

  Product weight_gradient(Slot cotangent, Slot image, Slot gradient) const {
    Product product = {dtype_, as_result(cotangent), as_image(image), as_weight(gradient)};
    product.left.lies_along_steps = product.right.lies_along_steps = true;
    std::int64_t window_stride = 1;
    for (const WindowAxis& axis : axes_) {
      product.columns.push_back({.size = axis.window, .right = axis.dilation, .result = 1});
      product.steps.push_back({.size = axis.count, .left = window_stride, .right = axis.stride});
      product.right_axes.push_back({axis.size, -axis.before});
      product.result_axes.push_back({axis.window});
      window_stride *= axis.count;
    }
    product.matrices = {{groups_, filters_ * windows_, channels_ * pixels_, filters_ * channels_ * taps_}};
    product.rows = {{.size = filters_, .left = windows_, .result = channels_ * taps_}};
    product.columns.push_back({.size = channels_, .right = pixels_, .result = taps_});
    product.steps.push_back({.size = batch_, .left = result_size(), .right = image_size()});
    return product;
  }

  /// A product for each choice of Phases on every axis: one if the stride divides the window, and eight at most.
  void add_image_gradient(Recipe& recipe, Slot cotangent, Slot weight, Slot gradient) const {
    const bool is_strided = std::ranges::any_of(axes_, [](const WindowAxis& axis) { return axis.stride > 1; });
    const auto skips_pixels = [](const WindowAxis& axis) {
      return axis.window < axis.stride || std::gcd(axis.stride, axis.dilation) > 1;
    };
    if (std::ranges::any_of(axes_, skips_pixels))
      recipe.cleared.push_back({gradient, batch_ * image_size() * detail::size_of(dtype_)});

    std::vector<Product> products = {{dtype_, as_weight(weight), as_result(cotangent), as_image(gradient)}};
    std::int64_t tap_stride = 1;
    for (const WindowAxis& axis : axes_) {
      for (const Product& so_far : std::exchange(products, {})) {
        for (const auto& [first, count, taps, period, shift, first_q, qs] : phases_of(axis)) {
          Product& product = products.emplace_back(so_far);
          if (is_strided) product.rows.push_back({.size = count, .left = tap_stride, .result = axis.dilation});
          product.columns.push_back({.size = qs, .right = 1, .result = axis.stride});
          product.steps.push_back({.size = taps, .left = taps > 1 ? period * tap_stride : 0, .right = -shift});
          product.right_axes.push_back({axis.count, first_q});
          product.result_axes.push_back({axis.size, axis.position(first_q, first)});
          product.left_start += first * tap_stride;
        }
      }
      tap_stride *= axis.window;
    }
    for (Product& product : products) {
      product.matrices = {{groups_, filters_ * channels_ * taps_, filters_ * windows_, channels_ * pixels_}};
      product.rows.push_back({.size = channels_, .left = taps_, .result = pixels_});
      product.columns.push_back({.size = batch_, .right = result_size(), .result = image_size()});
      product.steps.push_back({.size = filters_, .left = channels_ * taps_, .right = windows_});
      product.skips_outside = true;
      add_product(recipe, product);
    }
  }

 private:
  std::int64_t image_size() const { return groups_ * channels_ * pixels_; }
  std::int64_t result_size() const { return groups_ * filters_ * windows_; }
  Product::Operand as_image(Slot slot) const { return {slot, batch_ * image_size()}; }
  Product::Operand as_result(Slot slot) const { return {slot, batch_ * result_size()}; }
  Product::Operand as_weight(Slot slot) const { return {slot, groups_ * filters_ * channels_ * taps_, true}; }

  const detail::ConvolutionBase& definition_;
  const detail::Windows& geometry_ = definition_.windows;
  std::vector<WindowAxis> axes_{geometry_.axes.rbegin(), geometry_.axes.rbegin() + geometry_.rank};  // x first.
  std::int64_t pixels_ = geometry_.total(&WindowAxis::size), windows_ = geometry_.total(&WindowAxis::count);
  std::int64_t taps_ = geometry_.total(&WindowAxis::window), groups_ = definition_.groups;
  DType dtype_;
  std::int64_t batch_, channels_, filters_;
};

constexpr Slot conv_image{Slot::input, 0}, conv_weight{Slot::input, 1}, conv_cotangent{Slot::input, 2};

}  // namespace

Product conv_product(const plan::NativeRequest& request, Slot result) {
  return ConvProducts(request).forward(conv_image, conv_weight, result);
}

Recipe conv_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const ConvProducts products(request);
  Recipe recipe;
  if (request.wrt.empty()) add_product(recipe, conv_product(request, {Slot::output, 0}));
  for (int i = 0; i < std::ssize(request.wrt); ++i) {
    if (request.wrt[i] == 0) {
      products.add_image_gradient(recipe, conv_cotangent, conv_weight, {Slot::output, i});
    } else {
      add_product(recipe, products.weight_gradient(conv_cotangent, conv_image, {Slot::output, i}));
    }
  }
  return recipe;
}

// Its result stands where conv has its image, and its image where conv has the cotangent.
Recipe conv_transpose_recipe(const plan::NativeRequest& request, const plan::Capabilities&) {
  const ConvProducts products(request);
  Recipe recipe;
  if (request.wrt.empty()) products.add_image_gradient(recipe, conv_image, conv_weight, {Slot::output, 0});
  for (int i = 0; i < std::ssize(request.wrt); ++i) {
    add_product(recipe, request.wrt[i] == 0 ? products.forward(conv_cotangent, conv_weight, {Slot::output, i})
                                            : products.weight_gradient(conv_image, conv_cotangent, {Slot::output, i}));
  }
  return recipe;
}

}  // namespace weft::gpu
