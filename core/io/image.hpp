// PNG and JPEG, as functions between bytes and pixels.
#pragma once

#include <csetjmp>

#include <weft/io.hpp>

#include "core/io/array.hpp"

namespace weft::detail::files {

inline constexpr std::int64_t max_pixels = std::int64_t{1} << 30;
inline constexpr std::int64_t max_side = 1'000'000;

/// Rows from the top, with the channels interleaved. 16-bit samples are big-endian, as in a PNG, and those of
/// fewer than 8 bits have a byte each.
struct Pixels {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  int bits = 8;
  Bytes samples = {};
  /// EXIF's code, from 1 to 8, for how the rows must be turned to be upright.
  int orientation = 1;
  decltype(io::ImageInfo::palette) palette = {};

  std::int64_t sample_bytes() const { return bits == 16 ? 2 : 1; }
  std::int64_t row_bytes() const { return width * channels * sample_bytes(); }
  std::uint8_t* row(std::int64_t y) { return samples.data() + y * row_bytes(); }
  /// Makes room for the samples.
  void allocate() { samples.resize(static_cast<std::size_t>(height * row_bytes())); }
};

/// Throws unless an image of this size is within limits and not empty.
void check_image_size(std::int64_t height, std::int64_t width);

/// With `is_exact`, a palette and samples of fewer than 8 bits stay as they are.
Pixels decode_png(ByteView file, bool is_exact);
Pixels decode_jpeg(ByteView file);
/// Tells the two formats apart.
Pixels decode_image(ByteView file, bool is_exact = false);
/// A view of `pixels` as f32 [1, C, H, W] from 0 to 1.
StoredArray upright_planes(const Pixels& pixels);

/// From [1, C, H, W], [C, H, W] or [H, W]. Where `info` leaves it open, floats get 16 bits if `may_deepen` and 8 would
/// lose much.
Pixels quantize(const HostArray& image, const io::ImageInfo& info, bool may_deepen);
std::string encode_png(const Pixels& pixels);
std::string encode_jpeg(const Pixels& pixels);

/// libpng and libjpeg report an error by calling a handler that must not return, and no exception may cross them.
class ErrorTrap {
 public:
  /// `expected` completes the message "expected ..., got: " and the library's words.
  explicit ErrorTrap(const char* expected) : expected_(expected) {}

  /// Turns a spring during `calls` into an Error. A jump runs no destructors, so `calls` must own nothing.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(return_point_) != 0) {
      reject("{}expected {}, got: {}", is_cut_off_ ? "cut off: " : "", expected_, message_.data());
    }
    calls();
  }

  [[noreturn]] void spring(std::string_view message) {
    message.copy(message_.data(), message_.size() - 1);
    std::longjmp(return_point_, 1);
  }

  [[noreturn]] void spring_at_end_of_file() {
    is_cut_off_ = true;
    spring("the end of the file");
  }

 private:
  std::jmp_buf return_point_ = {};
  const char* expected_;
  std::array<char, 256> message_ = {};
  bool is_cut_off_ = false;
};

}  // namespace weft::detail::files
