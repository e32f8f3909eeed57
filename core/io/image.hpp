// PNG and JPEG, as functions between bytes and pixels.
#pragma once

#include <csetjmp>

#include "core/io/array.hpp"

namespace weft::detail::files {

inline constexpr std::int64_t max_pixels = std::int64_t{1} << 30;
inline constexpr std::int64_t max_side = 1'000'000;

/// Rows from the top, with the channels interleaved. 16-bit samples are big-endian, as in a PNG.
struct Pixels {
  std::int64_t height = 0;
  std::int64_t width = 0;
  std::int64_t channels = 0;
  int bits = 8;
  Bytes samples = {};
  /// EXIF's code, from 1 to 8, for how the rows must be turned to be upright.
  int orientation = 1;

  std::int64_t row_bytes() const { return width * channels * bits / 8; }
  std::uint8_t* row(std::int64_t y) { return samples.data() + y * row_bytes(); }
  /// Makes room for the samples.
  void allocate() { samples.resize(static_cast<std::size_t>(height * row_bytes())); }
};

/// Throws unless an image of this size is within limits and not empty.
void check_image_size(std::int64_t height, std::int64_t width);

Pixels decode_png(ByteView file);
Pixels decode_jpeg(ByteView file);
/// Tells the two formats apart.
Pixels decode_image(ByteView file);
/// A view of `pixels` as f32 [1, C, H, W] from 0 to 1.
StoredArray upright_planes(const Pixels& pixels);

/// From [1, C, H, W], [C, H, W] or [H, W]. Takes 16 bits where `may_deepen` and only they hold the values exactly.
Pixels quantize(const HostArray& image, bool may_deepen);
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
