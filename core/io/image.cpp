// What PNG and JPEG share: limits, and the way between pixels and planes.
#include "core/io/image.hpp"

namespace weft::detail::files {
namespace {

/// For a float or a boolean, the nearest of the levels from 0 to `top`. NaN gives 0.
template <class T>
int level_of(T value, int top) {
  const double clamped = value > 0 ? std::min(static_cast<double>(value), 1.0) : 0.0;
  return (static_cast<int>(clamped * top * 2) + 1) / 2;
}

/// Whether only 16 bits hold the values exactly, or they are so dim or faint that 8 would leave few levels.
template <class T>
bool needs_16_bits(std::span<const T> values) {
  constexpr std::ptrdiff_t enough_levels = 100, least_gain = 2;
  constexpr T dim = 1.0 / 16;
  const auto lies_on_levels = [&](int top) {
    return std::ranges::all_of(values, [top](T value) { return value == static_cast<T>(level_of(value, top)) / top; });
  };
  if (lies_on_levels(255)) return false;
  if (lies_on_levels(65535)) return true;
  const auto levels_used = [&](int top) {
    std::vector<bool> is_used(top + 1);
    for (const T value : values) is_used[level_of(value, top)] = true;
    return std::count(is_used.begin(), is_used.end(), true);
  };
  const std::ptrdiff_t coarse = levels_used(255);
  return coarse < enough_levels && (levels_used(65535) >= least_gain * coarse ||
                                    std::ranges::none_of(values, [](T value) { return value > dim; }));
}

template <class T>
void interleave(const T* planes, Pixels& pixels) {
  const std::int64_t area = pixels.height * pixels.width;
  const std::int64_t channels = pixels.channels;
  const bool is_deep = pixels.bits == 16;
  const int top = pixels.palette.empty() ? (1 << pixels.bits) - 1 : static_cast<int>(pixels.palette.size()) - 1;
  std::uint8_t* out = pixels.samples.data();
  for (std::int64_t i = 0; i < area; ++i) {
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const T value = planes[channel * area + i];
      int level = 0;
      if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
        level = level_of(value, top);
      } else {
        if (std::cmp_less(value, 0) || std::cmp_greater(value, top))
          reject("expected integers from 0 to {}, got {}", top, value);
        level = static_cast<int>(value);
      }
      if (is_deep) *out++ = static_cast<std::uint8_t>(level >> 8);
      *out++ = static_cast<std::uint8_t>(level);
    }
  }
}

void check_storage(const io::ImageInfo& info, int bits, DType dtype, std::int64_t channels) {
  if (bits < 1 || bits > 16 || !std::has_single_bit(static_cast<unsigned>(bits)))
    reject("expected 1, 2, 4, 8 or 16 bits, got {}", bits);
  if (is_signed_integer(dtype) && info.bits == 0 && info.palette.empty())
    reject("expected f32 or f64 from 0 to 1, u8 or boolean, got {}; give the bits to store its integers", dtype);
  if ((bits < 8 || !info.palette.empty()) && channels != 1)
    reject("expected one channel with a palette or fewer than 8 bits, got {}", channels);
  if (info.palette.empty()) return;
  if (is_floating(dtype) || dtype == DType::boolean) reject("expected integer indices with a palette, got {}", dtype);
  if (bits > 8 || std::ssize(info.palette) > 1 << bits)
    reject("expected a palette for indices of at most 8 bits, got {} colours and {} bits", info.palette.size(), bits);
}

}  // namespace

void check_image_size(std::int64_t height, std::int64_t width) {
  if (height < 1 || width < 1) reject("expected at least one pixel, got {} x {}", width, height);
  if (std::max(height, width) > max_side || height * width > max_pixels) {
    reject("expected an image within the limit of {} pixels and {} a side, got {} x {}", max_pixels, max_side, width,
           height);
  }
}

Pixels decode_image(ByteView file, bool is_exact) {
  if (format_of(file) == Format::png) return decode_png(file, is_exact);
  if (format_of(file) == Format::jpeg) return decode_jpeg(file);
  reject_format("a PNG or JPEG image", file);
}

StoredArray upright_planes(const Pixels& pixels) {
  const bool is_deep = pixels.bits == 16;
  const std::int64_t sample_bytes = pixels.sample_bytes();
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

Pixels quantize(const HostArray& image, const io::ImageInfo& info, bool may_deepen) {
  const Sizes& shape = image.shape;
  const std::size_t rank = shape.size();
  const std::int64_t channels = rank > 2 ? shape[rank - 3] : 1;
  if (rank < 2 || rank > 4 || (rank == 4 && shape[0] != 1) || channels < 1 || channels > 4) {
    reject("expected shape [1, C, H, W], [C, H, W] or [H, W] with 1 to 4 channels, got {}", shape);
  }
  Pixels pixels{shape[rank - 2], shape[rank - 1], channels, info.bits != 0 ? info.bits : 8};
  check_storage(info, pixels.bits, image.dtype, channels);
  check_image_size(pixels.height, pixels.width);
  pixels.palette = info.palette;
  if (may_deepen && info.bits == 0 && is_floating(image.dtype)) {
    visit_floating(image.dtype, [&]<class T>(T) {
      if (needs_16_bits<T>({reinterpret_cast<const T*>(image.bytes.data()), image.bytes.size() / sizeof(T)}))
        pixels.bits = 16;
    });
  }
  pixels.allocate();
  visit_dtype(image.dtype, [&]<class T>(T) { interleave(reinterpret_cast<const T*>(image.bytes.data()), pixels); });
  return pixels;
}

}  // namespace weft::detail::files
