// What PNG and JPEG share: limits, and the way between pixels and planes.
#include "core/io/image.hpp"

namespace weft::detail::files {
namespace {

/// The nearest of the levels from 0 to `top`. NaN gives 0.
template <class T>
int level_of(T value, int top) {
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    return value * (top / 255);
  } else {
    const double clamped = value > 0 ? std::min(static_cast<double>(value), 1.0) : 0.0;
    return (static_cast<int>(clamped * top * 2) + 1) / 2;
  }
}

bool lies_on_levels(const HostArray& image, int top) {
  const std::span values(reinterpret_cast<const float*>(image.bytes.data()), image.bytes.size() / sizeof(float));
  return std::ranges::all_of(values, [top](float value) {
    return value == static_cast<float>(level_of(value, top)) / static_cast<float>(top);
  });
}

template <class T>
void interleave(const T* planes, Pixels& pixels) {
  const std::int64_t area = pixels.height * pixels.width;
  const std::int64_t channels = pixels.channels;
  const bool is_deep = pixels.bits == 16;
  std::uint8_t* out = pixels.samples.data();
  for (std::int64_t i = 0; i < area; ++i) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const int level = level_of(planes[channel * area + i], is_deep ? 65535 : 255);
      if (is_deep) *out++ = static_cast<std::uint8_t>(level >> 8);
      *out++ = static_cast<std::uint8_t>(level);
    }
  }
}

}  // namespace

void check_image_size(std::int64_t height, std::int64_t width) {
  if (height < 1 || width < 1) reject("expected at least one pixel, got {} x {}", width, height);
  if (std::max(height, width) > max_side || height * width > max_pixels) {
    reject("expected an image within the limit of {} pixels and {} a side, got {} x {}", max_pixels, max_side, width,
           height);
  }
}

Pixels decode_image(ByteView file) {
  if (format_of(file) == Format::png) return decode_png(file);
  if (format_of(file) == Format::jpeg) return decode_jpeg(file);
  reject_format("a PNG or JPEG image", file);
}

StoredArray upright_planes(const Pixels& pixels) {
  const bool is_deep = pixels.bits == 16;
  const std::int64_t sample_bytes = pixels.bits / 8;
  StoredArray planes{is_deep ? Element::u16 : Element::u8,
                     std::endian::big,
                     {1, pixels.channels, pixels.height, pixels.width},
                     {0, sample_bytes, pixels.row_bytes(), pixels.channels * sample_bytes},
                     pixels.samples.view().data(),
                     Scaling{is_deep ? 1.0 / 65535 : 1.0 / 255}};
  const auto flip = [&planes](std::size_t axis) {
    planes.first += (planes.shape[axis] - 1) * planes.strides[axis];
    planes.strides[axis] = -planes.strides[axis];
  };
  // Codes 1 to 4 are: as stored, mirrored, turned by half, upside down. Codes 5 to 8 are the same after a transpose.
  if (pixels.orientation > 4) {
    std::swap(planes.shape[2], planes.shape[3]);
    std::swap(planes.strides[2], planes.strides[3]);
  }
  const int flips = (pixels.orientation - 1) % 4;
  if (flips == 2 || flips == 3) flip(2);
  if (flips == 1 || flips == 2) flip(3);
  return planes;
}

Pixels quantize(const HostArray& image, bool may_deepen) {
  const Sizes& shape = image.shape;
  const std::size_t rank = shape.size();
  const std::int64_t channels = rank > 2 ? shape[rank - 3] : 1;
  if (rank < 2 || rank > 4 || (rank == 4 && shape[0] != 1) || channels < 1 || channels > 4) {
    reject("expected shape [1, C, H, W], [C, H, W] or [H, W] with 1 to 4 channels, got {}", shape);
  }
  if (is_signed_integer(image.dtype)) {
    reject("expected f32 or f64 from 0 to 1, u8 or boolean, got {}", image.dtype);
  }
  Pixels pixels{shape[rank - 2], shape[rank - 1], channels};
  check_image_size(pixels.height, pixels.width);
  if (may_deepen && image.dtype == DType::f32 && lies_on_levels(image, 65535) && !lies_on_levels(image, 255)) {
    pixels.bits = 16;
  }
  pixels.allocate();
  visit_dtype(image.dtype, [&]<class T>(T) { interleave(reinterpret_cast<const T*>(image.bytes.data()), pixels); });
  return pixels;
}

}  // namespace weft::detail::files
