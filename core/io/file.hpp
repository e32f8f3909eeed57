// Reading and replacing files.
#pragma once

#include <filesystem>
#include <vector>

#include "core/io/bytes.hpp"

namespace weft::detail::files {

class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  bool open(const std::filesystem::path& name, int flags, unsigned mode = 0);
  int number() const { return number_; }

 private:
  int number_ = -1;
};

/// A regular file or a pipe.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  /// 0 for a pipe, which can only be read whole.
  std::uint64_t size() const { return size_; }
  /// Several threads may read at once.
  void read(std::uint64_t offset, std::span<std::uint8_t> to) const;
  Bytes read_all() const;

 private:
  Descriptor file_;
  std::uint64_t size_;
};

/// Writes `pieces` beside `path`, syncs them and renames: `path` holds the old bytes or the new, whatever happens.
void replace_file(const std::filesystem::path& path, const std::vector<ByteView>& pieces);

}  // namespace weft::detail::files
