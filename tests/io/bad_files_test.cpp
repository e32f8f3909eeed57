#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "io/files.hpp"

namespace weft::test {
namespace {

void check_rejected(const std::string& name, const std::string& bytes, const std::string& cause) {
  const Scratch scratch;
  const io::Path path = scratch.write(name, bytes);
  check_error([&] { load_any(path); }, {cause, "load_", path.string()});
}

std::string big_endian(std::uint32_t number) {
  std::string bytes = bytes_of(number);
  std::ranges::reverse(bytes);
  return bytes;
}

/// rgb.png with another size in its header, and a checksum to match.
std::string png_of_size(std::uint32_t width, std::uint32_t height) {
  std::string file = patched("rgb.png", 16, big_endian(width) + big_endian(height));
  std::uint32_t crc = ~0U;
  for (const char byte : file.substr(12, 17)) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xedb88320U;
  }
  return file.replace(29, 4, big_endian(~crc));
}

TEST_CASE("a file cut off at any byte is an error that names it") {
  const Scratch scratch;
  for (const std::string& name : fixture_names()) {
    const std::string whole = read_bytes(fixture(name));
    const std::size_t step = 1 + whole.size() / 1000;
    for (std::size_t size = whole.size() - 1; size < whole.size(); size -= step) {
      INFO(name << " cut to " << size);
      const io::Path path = scratch.write(name, whole.substr(0, size));
      check_error([&] { load_any(path); }, {size > 8 ? "cut off" : "expected", path.string()});
    }
  }
}

TEST_CASE("an empty, missing or mistaken file is an error that names it") {
  const Scratch scratch;
  for (const std::string name : {"a.npy", "a.npz", "a.safetensors", "a.idx", "a.png", "a.nii"}) {
    check_rejected(name, "", "empty file");
    check_rejected(name, "<!DOCTYPE html>", "<!DOCTYPE");
    check_error([&] { load_any(scratch / name); }, {name, "No such file"});
    std::filesystem::create_directory(scratch / name);
    check_error([&] { load_any(scratch / name); }, {name, "a folder"});
  }
  check_rejected("a.npy", read_bytes(fixture("stored.npz")), "got a zip archive");
  check_rejected("a.nii", read_bytes(fixture("rgb.png")), "got a PNG image");
  check_error([] { io::load_npy(""); }, {"load_npy", "a file's name"});
  check_error([] { io::load_npy(fixture("plain.npy").string() + '\0' + "x"); }, {"load_npy", "\\x00"});
}

TEST_CASE("a file of a format that no loader reads is named as such") {
  using namespace std::string_literals;
  const std::string padding(600, '\0');
  for (const auto& [start, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"II*\0"s, "a TIFF image; weft reads pictures as PNG or JPEG"},
           {"MM\0+"s, "a TIFF image"},
           {"NRRD0004\ntype: short\n", "an NRRD file"},
           {"ObjectType = Image\nNDims = 3\nElementDataFile = LOCAL\n", "a MetaImage file"},
           {std::string(128, '\0') + "DICM", "a DICOM file"},
           {"PK\x03\x04" + std::string(26, '\0') + "model/data.pkl", "st.save_file("},
           {R"({"metadata": {"total_size": 8}, "weight_map": {}})", "the index of a sharded checkpoint"}}) {
    for (const std::string name : {"a.npy", "a.npz", "a.safetensors", "a.idx", "a.png", "a.nii"})
      check_rejected(name, start + padding, cause);
  }
}

TEST_CASE("inconsistent npy files are errors") {
  const auto check = [](const std::string& descr, const std::string& shape, std::size_t size, const char* cause) {
    const std::string header = "{'descr': " + descr + ", 'fortran_order': True, 'shape': " + shape + "}";
    check_rejected("a.npy", npy_file(header, std::string(size, '\xff')), cause);
  };
  check("'<f4'", "(2,)", 12, "expected 8 bytes of data");
  check("'<f4'", "(1000000000,)", 4, "cut off");
  check("'<f4'", "(4294967296, 4294967296)", 0, "limit");
  check("'<f4'", "(0, 4294967296, 4294967296)", 0, "limit");
  check("'<f4'", "(99999999999999999999,)", 0, "fits 64 bits");
  check("'<f4'", "(-1,)", 0, "0 or more");
  check("'<f4'", "(1, 1, 1, 1, 1, 1, 1, 1, 1)", 4, "at most 8 axes");
  check("'<f4'", "(1,), 'shape': (1,)", 4, "once each");
  check("'<f4'", "(1,)} {", 4, "nothing more");
  check("'<c8'", "()", 8, "'<c8'");
  check("'|O'", "()", 8, "'|O'");
  check("[('a', '<f4')]", "()", 4, "structured");
  check("'<u8'", "()", 8, "18446744073709551615");
  check_rejected("a.npy", npy_file("{'descr': '<f4'}", ""), "fortran_order and shape");
  check_rejected("a.npy", npy_file("{'descr", ""), "a string");
  check_rejected("a.npy", patched("plain.npy", 6, "\x04"), "got 4.0");
  check_rejected("a.npy", patched("version2.npy", 8, bytes_of(-1)), "limit");
}

TEST_CASE("inconsistent safetensors files are errors") {
  const auto entry = [](const std::string& name, const std::string& shape, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const auto check = [](const std::string& members, const char* cause) {
    check_rejected("a.safetensors", safetensors_file("{" + members + "}", "1234"), cause);
  };
  check(entry("a", "[3]", "[0,4]"), "3 bytes apart");
  check(entry("a", "[4]", "[4,0]"), "4 bytes apart");
  check(entry("a", "[4]", "[0]"), "two data_offsets");
  check(entry("a", "[3]", "[0,3]"), "expected 3 bytes of tensors, got 4");
  check(entry("a", "[3]", "[1,4]"), "gaps or overlaps");
  check(entry("a", "[4]", "[0,4]") + "," + entry("b", "[4]", "[0,4]"), "gaps or overlaps");
  check(entry("a", "[2]", "[0,2]") + "," + entry("a", "[2]", "[2,4]"), "'a' twice");
  check(entry("a", R"([2,2],"shape":[4])", "[0,4]"), "twice");
  check(entry("a", "[4294967296,4294967296]", "[0,0]"), "limit");
  for (const char* shape : {"[-4]", "[4.0]", "4", "[[4]]", "[18446744073709551615]"}) {
    check(entry("a", shape, "[0,4]"), "whole numbers");
  }
  check(entry("a", std::string(100'000, '['), "[0,4]"), "far more");
  check(R"("a":{"dtype":"F8_E4M3","shape":[4],"data_offsets":[0,4]})", "F8_E4M3");
  check(R"("a":{"dtype":"U8","data_offsets":[0,4]})", "the field shape");
  check(R"("a":[])", "an object for 'a'");
  check(R"("__metadata__":{"epoch":3})", "only strings");
  check("'a'", "JSON");
  check(entry("a", "[4]", "[0,4]") + std::string("}\0{", 3), "zero byte");
  check_rejected("a.safetensors", patched("bf16.safetensors", 0, bytes_of(std::int64_t{-1})), "limit");
}

TEST_CASE("inconsistent IDX, gzip and npz files are errors") {
  check_rejected("a.idx", patched("u1.idx", 2, "\x0a"), "got 10");
  check_rejected("a.idx", patched("u1.idx", 4, std::string(12, '\xff')), "limit");
  check_rejected("a.idx", read_bytes(fixture("u1.idx")) + "x", "expected 6 bytes of data");

  const std::string gzip = read_bytes(fixture("plain.npy.gz"));
  check_rejected("a.npy", patched("plain.npy.gz", gzip.size() - 8, "crc!"), "incorrect data check");
  check_rejected("a.npy", gzip + "junk", "intact gzip");

  const auto in_directory = [](const std::string& name, std::size_t offset, const std::string& bytes) {
    return patched(name, read_bytes(fixture(name)).find("PK\x01\x02") + offset, bytes);
  };
  const std::size_t first_element = read_bytes(fixture("stored.npz")).find("\x93NUMPY") + 128;
  check_rejected("a.npz", patched("stored.npz", first_element, "flip"), "CRC");
  check_rejected("a.npz", in_directory("deflated.npz", 10, "\x0c"), "zip method 12");
  check_rejected("a.npz", in_directory("deflated.npz", 20, bytes_of(1 << 30)), "packed bytes for 'b1.npy'");
  check_rejected("a.npz", in_directory("deflated.npz", 24, bytes_of(1 << 30)), "packed bytes can hold");
  check_rejected("a.npz", in_directory("deflated.npz", 24, bytes_of(200)), "member 'b1.npy'");
  check_rejected("a.npz", in_directory("deflated.npz", 46, "u1"), "'u1' twice");
}

TEST_CASE("inconsistent images are errors") {
  check_rejected("a.png", png_of_size(2'000'000, 1), "limit");
  check_rejected("a.png", png_of_size(40'000, 40'000), "limit");
  check_rejected("a.png", png_of_size(30'000, 30'000), "30000 x 30000 pixels");
  check_rejected("a.png", png_of_size(5, 4), "Not enough image data");
  check_rejected("a.png", png_of_size(5, 2), "Too much image data");
  check_rejected("a.png", png_of_size(0, 3), "IHDR");
  check_rejected("a.png", patched("rgb.png", 60, "flip"), "IDAT");

  const std::string jpeg = read_bytes(fixture("baseline.jpg"));
  const std::size_t sizes = jpeg.find("\xff\xc0") + 5;
  check_rejected("a.jpg", patched("baseline.jpg", sizes, "\xf0\x01\xf0\x01"), "limit");
  check_rejected("a.jpg", patched("baseline.jpg", sizes, "\x70\x01\x70\x01"), "28673 x 28673 pixels");
  check_rejected("a.jpg", jpeg.substr(0, jpeg.size() - 30) + "\xff\xd9", "premature end");

  std::string scans = read_bytes(fixture("progressive.jpg"));
  const std::size_t first_scan = scans.find("\xff\xda");
  const std::string scan = scans.substr(first_scan, scans.find("\xff\xc4", first_scan) - first_scan);
  scans.resize(first_scan);
  // Without point transform, a scan may repeat.
  for (int i = 0; i < 600; ++i) scans += std::string(scan).replace(13, 1, 1, '\0');
  check_rejected("a.jpg", scans + "\xff\xd9", "more scans than the limit");
}

TEST_CASE("inconsistent NIfTI files are errors") {
  const auto check = [](const char* name, std::size_t offset, const std::string& bytes, const char* cause) {
    check_rejected("a.nii", patched(name, offset, bytes), cause);
  };
  check("sform.nii", 40, bytes_of<std::int16_t>(8), "1 to 7 axes");
  check("sform.nii", 44, bytes_of<std::int16_t>(-3), "dim[2] = -3");
  check("sform.nii", 42, std::string(6, '\x7f'), "limit");
  check("sform.nii", 70, bytes_of<std::int16_t>(32), "code 32");
  check("sform.nii", 108, bytes_of(NAN), "vox_offset");
  check("sform.nii", 108, bytes_of(3e38F), "cut off");
  check("sform.nii", 112, bytes_of(2.0F) + bytes_of(INFINITY), "scl_inter");
  check("sform.nii", 280, bytes_of(NAN), "finite affine");
  check("sform.nii", 344, "ni1", ".hdr and .img");
  check("sform.nii", 344, "abc", "magic");
  check("half_turn.nii", 256, bytes_of(2.0F), "unit quaternion");
  check("two.nii", 24, std::string(24, '\x7f'), "limit");
  check("two.nii", 168, bytes_of(std::int64_t{-1}), "vox_offset");
}

TEST_CASE("a file past the size limit or the memory available is an error") {
  const Scratch scratch;
  const io::Path sparse = scratch.write("a.npy", "");
  std::filesystem::resize_file(sparse, (std::uint64_t{1} << 35) + 1);
  check_error([&] { io::load_npy(sparse); }, {"limit of 34359738368 bytes", "a.npy"});

  const rlim_t in_use = address_space_in_use();
  if (in_use == 0) return;
  std::filesystem::resize_file(sparse, 1 << 30);
  const io::Path image = scratch.write("a.png", png_of_size(18'000, 18'000) + std::string(1 << 20, '\0'));
  const std::string header = npy_file("{'descr':'i1','fortran_order':False,'shape':(100000000,)}", "");
  const io::Path widening = scratch.write("b.npy", header);
  std::filesystem::resize_file(widening, header.size() + 100'000'000);

  const ResourceLimit limit(RLIMIT_AS, in_use + 200'000'000);
  for (const io::Path& path : {sparse, image, widening}) {
    check_error([&] { load_any(path); }, {"memory", path.string()});
  }
  CHECK(io::load_npy(fixture("scalar.npy")).item() == -7);
}

TEST_CASE("a few bytes of arithmetic-coded JPEG do not become a huge picture") {
  const Scratch scratch;
  std::string file = read_bytes(fixture("grey.jpg"));
  // The frame's marker, length and depth, then 30720 x 17669 pixels.
  file.replace(file.find("\xff\xc0"), 9, std::string("\xff\xc9\x00\x0b\x08\x78\x00\x45\x05", 9));
  check_error([&] { io::load_image(scratch.write("huge.jpg", file)); }, {"arithmetic coding", "huge.jpg"});
}

}  // namespace
}  // namespace weft::test
