#include "io/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

namespace weft::test {
namespace {

std::string stored_bytes(const Tensor& tensor) {
  return detail::visit_dtype(tensor.dtype(), [&]<class T>(T) {
    const std::span<const T> elements = tensor.data<T>();
    return std::string(std::string_view(reinterpret_cast<const char*>(elements.data()), elements.size_bytes()));
  });
}

}  // namespace

io::Path fixture(const std::string& name) { return io::Path(WEFT_TEST_DATA) / "io" / "data" / name; }

std::vector<std::string> fixture_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(fixture(""))) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::string read_bytes(const io::Path& path) {
  std::string bytes(std::filesystem::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

NamedTensors load_any(const io::Path& path) {
  const io::Path extension = path.extension() == ".gz" ? path.stem().extension() : path.extension();
  if (extension == ".npy") return {{"", io::load_npy(path)}};
  if (extension == ".npz") return io::load_npz(path);
  if (extension == ".safetensors") return io::load_safetensors(path);
  if (extension == ".idx") return {{"", io::load_idx(path)}};
  if (extension != ".nii") return {{"", io::load_image(path)}};
  const io::Volume volume = io::load_nifti(path);
  return {{"data", volume.data}, {"affine", volume.affine}};
}

void check_same(const Tensor& actual, const Tensor& expected) {
  CHECK(actual.shape() == expected.shape());
  CHECK(actual.dtype() == expected.dtype());
  if (stored_bytes(actual) != stored_bytes(expected)) FAIL_CHECK("got\n" << actual << "\nexpected\n" << expected);
}

void check_same(const NamedTensors& actual, const NamedTensors& expected) {
  CHECK(actual.size() == expected.size());
  for (const auto& [name, tensor] : expected) {
    INFO("tensor " << name);
    REQUIRE(actual.contains(name));
    check_same(actual.at(name), tensor);
  }
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  folder_ = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

io::Path Scratch::write(const std::string& name, const std::string& bytes) const {
  // Truncating the old file instead would make some file systems sync the new one.
  std::filesystem::remove(folder_ / name);
  std::ofstream(folder_ / name, std::ios::binary) << bytes;
  return folder_ / name;
}

std::ptrdiff_t Scratch::file_count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

std::string patched(const std::string& name, std::size_t offset, const std::string& bytes) {
  return read_bytes(fixture(name)).replace(offset, bytes.size(), bytes);
}

std::string npy_file(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01\x00", 8) + bytes_of(static_cast<std::uint16_t>(header.size())) + header + data;
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  return bytes_of(std::uint64_t{header.size()}) + header + data;
}

}  // namespace weft::test
