// Reading the tensors of a safetensors file in pieces, on all threads, so that the file is never in memory beside them.
#pragma once

#include <optional>

#include "core/io/file.hpp"
#include "core/io/formats.hpp"

namespace weft::detail::files {

class SafetensorsReader {
 public:
  explicit SafetensorsReader(const std::filesystem::path& path);

  std::vector<std::string> names() const;
  /// All of them if none is named.
  NamedTensors load(const std::vector<std::string>& wanted) const;

 private:
  /// They are read into `room`, unless the file is in memory.
  ByteView bytes_at(std::uint64_t offset, std::span<std::uint8_t> room) const;

  InputFile file_;
  std::optional<Bytes> whole_;  // Of a pipe or a gzip file.
  std::map<std::string, PlacedArray> arrays_;
};

}  // namespace weft::detail::files
