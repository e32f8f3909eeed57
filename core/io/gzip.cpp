#define ZLIB_CONST
#include <zlib.h>

#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

/// Asks zlib for gzip's wrapper instead of its own.
constexpr int gzip_window_bits = MAX_WBITS + 16;

using StreamGuard = std::unique_ptr<z_stream, int (*)(z_stream*)>;

/// zlib counts in 32 bits.
uInt portion(std::size_t size) { return static_cast<uInt>(std::min<std::size_t>(size, 1U << 30)); }

/// One call of inflate or deflate, which takes from the front of `input` and adds to the `used` bytes of `output`.
int advance(int (*step)(z_stream*, int), z_stream& stream, int flush, ByteView& input, Bytes& output,
            std::size_t& used) {
  if (used == output.size()) output.grow();
  stream.next_in = input.data();
  stream.avail_in = portion(input.size());
  stream.next_out = output.data() + used;
  stream.avail_out = portion(output.size() - used);
  const int status = step(&stream, flush);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  input = input.subspan(static_cast<std::size_t>(stream.next_in - input.data()));
  used = static_cast<std::size_t>(stream.next_out - output.data());
  return status;
}

}  // namespace

Bytes gunzip(ByteView file) {
  z_stream stream{};
  if (inflateInit2(&stream, gzip_window_bits) != Z_OK) throw std::bad_alloc();
  const StreamGuard guard(&stream, inflateEnd);
  // The length in the trailer is not trusted: the output grows with what really unpacks.
  Bytes contents;
  std::size_t used = 0;
  while (true) {
    const int status = advance(inflate, stream, Z_NO_FLUSH, file, contents, used);
    if (status == Z_STREAM_END) {
      // Zeros may pad the file; anything else must be another member.
      if (std::ranges::all_of(file, [](std::uint8_t byte) { return byte == 0; })) break;
      inflateReset(&stream);
    } else if (status == Z_BUF_ERROR) {
      reject("cut off: expected more gzip data, got the end of the file after unpacking {} bytes", used);
    } else if (status != Z_OK) {
      reject("expected intact gzip data, got: {}", stream.msg != nullptr ? stream.msg : zError(status));
    }
  }
  contents.resize(used);
  return contents;
}

Bytes gzip(const std::vector<ByteView>& pieces) {
  constexpr int default_memory_level = 8;
  z_stream stream{};
  // Measured values hardly shrink further at the slower levels.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, default_memory_level, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  const StreamGuard guard(&stream, deflateEnd);
  Bytes file;
  std::size_t used = 0;
  for (ByteView piece : pieces) {
    while (!piece.empty()) advance(deflate, stream, Z_NO_FLUSH, piece, file, used);
  }
  ByteView nothing;
  while (advance(deflate, stream, Z_FINISH, nothing, file, used) != Z_STREAM_END) {
  }
  file.resize(used);
  return file;
}

}  // namespace weft::detail::files
