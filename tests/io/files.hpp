// Fixtures, scratch folders and exact comparison for the tests of weft::io.
#pragma once

#include <cstring>
#include <string>

#include <weft/io.hpp>

#include "support/limits.hpp"
#include "support/tensors.hpp"

namespace weft::test {

/// A file that make_fixtures.py wrote.
io::Path fixture(const std::string& name);
/// The names of all of them.
std::vector<std::string> fixture_names();

std::string read_bytes(const io::Path& path);

/// Loads a file with the function that suits its extension. A lone tensor is named "".
NamedTensors load_any(const io::Path& path);

/// Checks the shape, the dtype and every bit.
void check_same(const Tensor& actual, const Tensor& expected);
void check_same(const NamedTensors& actual, const NamedTensors& expected);

/// A folder that is removed with all it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  io::Path operator/(const std::string& name) const { return folder_ / name; }
  io::Path write(const std::string& name, const std::string& bytes) const;
  std::ptrdiff_t file_count() const;

 private:
  io::Path folder_;
};

/// The little-endian bytes of a number.
template <class T>
std::string bytes_of(T number) {
  std::string bytes(sizeof(T), '\0');
  std::memcpy(bytes.data(), &number, sizeof(T));
  return bytes;
}

/// A fixture's bytes with some of them overwritten.
std::string patched(const std::string& name, std::size_t offset, const std::string& bytes);
std::string npy_file(const std::string& header, const std::string& data);
std::string safetensors_file(const std::string& header, const std::string& data);

}  // namespace weft::test
