// Runs of bytes, the numbers in them, and complaints about them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/error.hpp"

namespace weft::detail::files {

static_assert(std::endian::native == std::endian::little, "the writers store the host's bytes as little-endian");

/// The most that a file, its unpacked contents or the tensors made from it may take.
inline constexpr std::uint64_t max_bytes = std::uint64_t{1} << 35;
/// No deflate stream unpacks to more than this many times its length.
inline constexpr std::uint64_t max_deflate_ratio = 1032;

using ByteView = std::span<const std::uint8_t>;

/// Growable bytes. Unlike a vector's they start uninitialised, so memory is only touched once a file fills it.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t size) { resize(size); }
  Bytes(Bytes&& other) noexcept : data_(std::move(other.data_)), size_(std::exchange(other.size_, 0)) {}

  void resize(std::size_t size);
  /// Makes room for more, up to one byte past max_bytes; throws once that is used up.
  void grow();

  std::uint8_t* data() { return data_.get(); }
  std::size_t size() const { return size_; }
  ByteView view() const { return {data_.get(), size_}; }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  std::unique_ptr<std::uint8_t, Free> data_;
  std::size_t size_ = 0;
};

inline std::string_view as_text(ByteView bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline ByteView as_bytes(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

template <class T>
T read_number(const std::uint8_t* at, std::endian order) {
  std::array<std::uint8_t, sizeof(T)> bytes;
  std::memcpy(bytes.data(), at, sizeof(T));
  if (order != std::endian::native) std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

template <class T>
void write_number(void* at, T number) {
  std::memcpy(at, &number, sizeof(T));
}

/// Throws the cause alone: the public function puts its own name and the file's in front.
template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void reject(fmt::format_string<const Values&...> cause,
                                                   const Values&... values) {
  throw Error(fmt::format(cause, values...));
}

/// Says which `format` was expected and what the file looks like instead.
[[noreturn]] void reject_format(std::string_view format, ByteView file);
/// The `count` bytes at `offset`; throws, naming `what` they hold, if the file ends sooner.
ByteView section(ByteView file, std::uint64_t offset, std::uint64_t count, std::string_view what);
/// Only the check, for a file of that size.
void check_section(std::uint64_t size, std::uint64_t offset, std::uint64_t count, std::string_view what);
/// Text from a file, made short and printable for a message.
std::string printable(std::string_view text);

enum class Format { unknown, gzip, zip, npy, png, jpeg };
/// The format that the first bytes announce.
Format format_of(ByteView file);

}  // namespace weft::detail::files
