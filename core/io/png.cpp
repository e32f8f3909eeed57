#include <png.h>

#include "core/io/image.hpp"
#include "core/io/orientation.hpp"

namespace weft::detail::files {
namespace {

ErrorTrap& trap_of(png_struct* png) { return *static_cast<ErrorTrap*>(png_get_error_ptr(png)); }
[[noreturn]] void on_error(png_struct* png, const char* message) { trap_of(png).spring(message); }
/// Warnings are about chunks that do not change the pixels.
void on_warning(png_struct*, const char*) {}

/// Among the rows, surplus ones and a wrong checksum are only warnings too. Padding after the compressed data is
/// harmless.
void on_warning_among_rows(png_struct* png, const char* message) {
  if (!std::string_view(message).ends_with("Extra compressed data")) on_error(png, message);
}

int orientation_of(png_struct* png, png_info* info) {
  Orientation orientation;
  png_byte* exif = nullptr;
  png_uint_32 exif_size = 0;
  if (png_get_eXIf_1(png, info, &exif_size, &exif) != 0) orientation.read_exif({exif, exif_size});
  png_text* texts = nullptr;
  const int count = png_get_text(png, info, &texts, nullptr);
  for (const png_text& text : std::span(texts, static_cast<std::size_t>(count)))
    orientation.read_text(text.key, text.text);
  return orientation.code();
}

decltype(Pixels::palette) palette_of(png_struct* png, png_info* info) {
  png_color* colours = nullptr;
  png_byte* alphas = nullptr;
  int count = 0, translucent = 0;
  png_get_PLTE(png, info, &colours, &count);
  png_get_tRNS(png, info, &alphas, &translucent, nullptr);
  decltype(Pixels::palette) palette(count);
  for (int i = 0; i < count; ++i)
    palette[i] = {colours[i].red, colours[i].green, colours[i].blue, i < translucent ? alphas[i] : png_byte{255}};
  return palette;
}

void read_from_view(png_struct* png, png_byte* out, std::size_t count) {
  ByteView& rest = *static_cast<ByteView*>(png_get_io_ptr(png));
  if (count > rest.size()) trap_of(png).spring_at_end_of_file();
  std::copy_n(rest.begin(), count, out);
  rest = rest.subspan(count);
}

bool try_append(std::string& file, ByteView bytes) try {
  file += as_text(bytes);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void write_to_string(png_struct* png, png_byte* bytes, std::size_t count) {
  if (!try_append(*static_cast<std::string*>(png_get_io_ptr(png)), {bytes, count})) png_error(png, "out of memory");
}

/// libpng's state for one file. Its members are null until created, and `destroy` accepts that.
struct PngCodec {
  PngCodec(const char* expected, void (*destroy)(png_struct**, png_info**)) : trap(expected), destroy(destroy) {}
  PngCodec(const PngCodec&) = delete;
  PngCodec& operator=(const PngCodec&) = delete;
  ~PngCodec() { destroy(&png, &info); }

  void create(decltype(png_create_read_struct) create_struct) {
    trap.run([&] {
      png = create_struct(PNG_LIBPNG_VER_STRING, &trap, on_error, on_warning);
      info = png_create_info_struct(png);
    });
    if (info == nullptr) throw std::bad_alloc();
    // check_image_size does this job, with a message that gives the sizes.
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  }

  ErrorTrap trap;
  void (*destroy)(png_struct**, png_info**);
  png_struct* png = nullptr;
  png_info* info = nullptr;
};

}  // namespace

Pixels decode_png(ByteView file, bool is_exact) {
  PngCodec codec("an intact PNG",
                 [](png_struct** png, png_info** info) { png_destroy_read_struct(png, info, nullptr); });
  codec.create(png_create_read_struct);
  png_struct* png = codec.png;
  png_info* info = codec.info;
  ByteView rest = file;
  codec.trap.run([&] {
    png_set_read_fn(png, &rest, read_from_view);
    // Skips colour profiles, which would be unpacked for nothing.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT,
                                reinterpret_cast<const png_byte*>("eXIf\0tEXt\0zTXt\0iTXt"), 4);
    // Each text may unpack to 8 MB, and libpng would keep a thousand.
    png_set_chunk_cache_max(png, 128);
    png_read_info(png, info);
  });

  Pixels pixels{png_get_image_height(png, info), png_get_image_width(png, info)};
  check_image_size(pixels.height, pixels.width);
  const std::uint64_t packed_bytes = png_get_rowbytes(png, info) * png_get_image_height(png, info);
  if (packed_bytes > file.size() * max_deflate_ratio) {
    reject("cut off: expected data for {} x {} pixels, got {} bytes", pixels.width, pixels.height, file.size());
  }

  int passes = 0;
  const int stored_bits = png_get_bit_depth(png, info);
  const bool has_palette = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
  const bool stays = is_exact && (has_palette || stored_bits < 8);
  if (stays && has_palette) pixels.palette = palette_of(png, info);
  codec.trap.run([&] {
    // Expanding turns a palette to RGB, grey to at least 8 bits, and a transparent colour to alpha.
    stays ? png_set_packing(png) : png_set_expand(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  pixels.channels = png_get_channels(png, info);
  pixels.bits = stays ? stored_bits : png_get_bit_depth(png, info);
  pixels.allocate();
  codec.trap.run([&] {
    png_set_error_fn(png, &codec.trap, on_error, on_warning_among_rows);
    for (int pass = 0; pass < passes; ++pass) {
      for (std::int64_t y = 0; y < pixels.height; ++y) png_read_row(png, pixels.row(y), nullptr);
    }
    png_set_error_fn(png, &codec.trap, on_error, on_warning);
    png_read_end(png, info);
  });

  pixels.orientation = orientation_of(png, info);
  return pixels;
}

std::string encode_png(const Pixels& pixels) {
  constexpr int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                  PNG_COLOR_TYPE_RGB_ALPHA};
  std::vector<png_color> colours;
  std::vector<png_byte> alphas;
  for (const auto& [red, green, blue, alpha] : pixels.palette) {
    colours.push_back({red, green, blue});
    alphas.push_back(alpha);
  }
  while (!alphas.empty() && alphas.back() == 255) alphas.pop_back();
  std::string file;
  PngCodec codec("an image that PNG can hold", png_destroy_write_struct);
  codec.create(png_create_write_struct);
  codec.trap.run([&] {
    // Without a flush function libpng would take the string for a FILE.
    png_set_write_fn(codec.png, &file, write_to_string, [](png_struct*) {});
    png_set_IHDR(codec.png, codec.info, static_cast<png_uint_32>(pixels.width), static_cast<png_uint_32>(pixels.height),
                 pixels.bits, colours.empty() ? colour_types[pixels.channels - 1] : PNG_COLOR_TYPE_PALETTE,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (!colours.empty()) png_set_PLTE(codec.png, codec.info, colours.data(), static_cast<int>(colours.size()));
    if (!alphas.empty()) png_set_tRNS(codec.png, codec.info, alphas.data(), static_cast<int>(alphas.size()), nullptr);
    png_write_info(codec.png, codec.info);
    png_set_packing(codec.png);
    for (std::int64_t y = 0; y < pixels.height; ++y) {
      png_write_row(codec.png, pixels.samples.view().data() + y * pixels.row_bytes());
    }
    png_write_end(codec.png, nullptr);
  });
  return file;
}

}  // namespace weft::detail::files
