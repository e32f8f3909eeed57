#include <cstdio>  // jpeglib.h needs FILE and size_t declared.

#include <jpeglib.h>

#include <jerror.h>

#include "core/io/image.hpp"
#include "core/io/orientation.hpp"

namespace weft::detail::files {
namespace {

constexpr int quality = 95;
/// Each scan visits the whole image, so a small file of very many could run for hours. Real ones have about ten.
constexpr int max_scans = 500;
constexpr int exif_marker = JPEG_APP0 + 1;

ErrorTrap& trap_of(j_common_ptr state) { return *static_cast<ErrorTrap*>(state->client_data); }

[[noreturn]] void on_error(j_common_ptr state) {
  if (state->err->msg_code == JWRN_JPEG_EOF) trap_of(state).spring_at_end_of_file();
  char message[JMSG_LENGTH_MAX];
  state->err->format_message(state, message);
  trap_of(state).spring(message);
}

/// libjpeg only warns about missing or corrupt data, and makes up grey pixels. Quirks of real cameras pass.
void on_message(j_common_ptr state, int level) {
  const int code = state->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) on_error(state);
}

void on_progress(j_common_ptr state) {
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > max_scans) {
    trap_of(state).spring("more scans than the limit of 500");
  }
}

/// libjpeg's state for one file. Creating it keeps `err` and `client_data`; destroying it uncreated is allowed.
template <class State>
struct Codec {
  explicit Codec(const char* expected) : trap(expected) {
    state.err = jpeg_std_error(&errors);
    state.client_data = &trap;
    errors.error_exit = on_error;
    errors.emit_message = on_message;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(&state)); }

  ErrorTrap trap;
  jpeg_error_mgr errors{};
  State state{};
};

/// Huffman coding spends at least one bit on each block. Arithmetic coding makes up whatever data are missing, so a
/// few bytes could fill gigabytes.
void check_blocks_fit(const jpeg_decompress_struct& state, ByteView file) {
  if (state.arith_code) reject("expected a JPEG with Huffman coding, got arithmetic coding; jpegtran converts it");
  std::uint64_t blocks = 0;
  for (const auto& component : std::span(state.comp_info, static_cast<std::size_t>(state.num_components))) {
    blocks += std::uint64_t{component.width_in_blocks} * component.height_in_blocks;
  }
  if (blocks > 8 * file.size()) {
    reject("cut off: expected data for {} x {} pixels, got {} bytes", state.image_width, state.image_height,
           file.size());
  }
}

int orientation_of(const jpeg_decompress_struct& state) {
  Orientation orientation;
  for (const jpeg_marker_struct* marker = state.marker_list; marker != nullptr; marker = marker->next)
    orientation.read_segment({marker->data, marker->data_length});
  return orientation.code();
}

/// The files hold the inks inverted, as Photoshop writes them.
void cmyk_to_rgb(Pixels& pixels) {
  std::uint8_t* samples = pixels.samples.data();
  for (std::int64_t i = 0; i < pixels.height * pixels.width; ++i) {
    const int brightness = samples[4 * i + 3];
    for (int ink = 0; ink < 3; ++ink) {
      samples[3 * i + ink] = static_cast<std::uint8_t>((samples[4 * i + ink] * brightness + 127) / 255);
    }
  }
  pixels.channels = 3;
}

/// Collects a file in a string. jpeg_mem_dest will not do: after an error it leaves no way to free its buffer.
struct Destination : jpeg_destination_mgr {
  Destination() : jpeg_destination_mgr{nullptr, 0, start, extend, finish} {}

  static Destination& of(j_compress_ptr state) { return *static_cast<Destination*>(state->dest); }
  static void start(j_compress_ptr state) { extend(state); }
  static boolean extend(j_compress_ptr state) {
    if (!of(state).try_extend()) trap_of(reinterpret_cast<j_common_ptr>(state)).spring("out of memory");
    return TRUE;
  }
  static void finish(j_compress_ptr state) { of(state).file.resize(of(state).file.size() - of(state).free_in_buffer); }

  bool try_extend() try {
    const std::size_t used = file.size();
    file.resize(2 * used + 4096);
    next_output_byte = reinterpret_cast<JOCTET*>(&file[used]);
    free_in_buffer = file.size() - used;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  std::string file;
};

}  // namespace

Pixels decode_jpeg(ByteView file) {
  jpeg_progress_mgr progress{};
  progress.progress_monitor = on_progress;
  Codec<jpeg_decompress_struct> codec("an intact JPEG");
  jpeg_decompress_struct& state = codec.state;
  codec.trap.run([&] {
    jpeg_create_decompress(&state);
    state.progress = &progress;
    jpeg_mem_src(&state, file.data(), file.size());
    jpeg_save_markers(&state, exif_marker, 0xffff);
    jpeg_read_header(&state, TRUE);
  });

  Pixels pixels{state.image_height, state.image_width, state.num_components};
  check_image_size(pixels.height, pixels.width);
  check_blocks_fit(state, file);
  if (state.out_color_space == JCS_UNKNOWN) reject("expected 1, 3 or 4 colour components, got {}", pixels.channels);
  // The saved markers last only until decompression finishes.
  pixels.orientation = orientation_of(state);
  pixels.allocate();
  codec.trap.run([&] {
    jpeg_start_decompress(&state);
    while (state.output_scanline < state.output_height) {
      JSAMPROW row = pixels.row(state.output_scanline);
      jpeg_read_scanlines(&state, &row, 1);
    }
    jpeg_finish_decompress(&state);
  });
  if (pixels.channels == 4) cmyk_to_rgb(pixels);
  return pixels;
}

std::string encode_jpeg(const Pixels& pixels) {
  if (pixels.channels != 1 && pixels.channels != 3) {
    reject("expected 1 or 3 channels, since JPEG has no alpha, got {}", pixels.channels);
  }
  if (std::max(pixels.height, pixels.width) > JPEG_MAX_DIMENSION) {
    reject("expected at most {} pixels a side for JPEG, got {} x {}", JPEG_MAX_DIMENSION, pixels.width, pixels.height);
  }
  Destination destination;
  Codec<jpeg_compress_struct> codec("an image that JPEG can hold");
  jpeg_compress_struct& state = codec.state;
  codec.trap.run([&] {
    jpeg_create_compress(&state);
    state.dest = &destination;
    state.image_width = static_cast<JDIMENSION>(pixels.width);
    state.image_height = static_cast<JDIMENSION>(pixels.height);
    state.input_components = static_cast<int>(pixels.channels);
    state.in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&state);
    jpeg_set_quality(&state, quality, TRUE);
    // Colour keeps its full resolution.
    state.comp_info[0].h_samp_factor = 1;
    state.comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(&state, TRUE);
    while (state.next_scanline < state.image_height) {
      // libjpeg only reads the row, but its interface predates const.
      auto* row = const_cast<JSAMPLE*>(pixels.samples.view().data() + state.next_scanline * pixels.row_bytes());
      jpeg_write_scanlines(&state, &row, 1);
    }
    jpeg_finish_compress(&state);
  });
  return std::move(destination.file);
}

}  // namespace weft::detail::files
