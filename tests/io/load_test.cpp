#include <sys/stat.h>

#include <cmath>
#include <fstream>
#include <thread>

#include "io/files.hpp"

namespace weft::test {
namespace {

NamedTensors expected_in(const std::string& file) {
  static const NamedTensors all = io::load_safetensors(fixture("../expected.safetensors"));
  NamedTensors expected;
  for (const auto& [key, tensor] : all) {
    if (key == file) expected[""] = tensor;
    if (key.starts_with(file + "/")) expected[key.substr(file.size() + 1)] = tensor;
  }
  return expected;
}

TEST_CASE("safetensors are picked by name, read in pieces, and apart from their file afterwards") {
  const Scratch scratch;
  const NamedTensors saved = {{"b", randn({300, 701})}, {"a", rand(200'001) > 0.5}, {"c", arange(3)}};
  for (const std::string name : {"plain.safetensors", "packed.safetensors.gz"}) {
    io::save_safetensors(scratch / name, saved);
    CHECK(io::safetensors_names(scratch / name) == std::vector<std::string>{"a", "b", "c"});
    check_same(io::load_safetensors(scratch / name, {.names = {"c", "b", "c"}}),
               {{"b", saved.at("b")}, {"c", saved.at("c")}});
    check_error([&] { io::load_safetensors(scratch / name, {.names = {"d"}}); }, {name, "named 'd'"});
    const NamedTensors loaded = io::load_safetensors(scratch / name);
    std::ofstream(scratch / name, std::ios::in) << std::string(1 << 20, 'x');
    check_same(loaded, saved);
  }
}

TEST_CASE("a tensor of another dtype does not keep the rest from loading") {
  const Scratch scratch;
  const auto path =
      scratch.write("mixed", safetensors_file(R"({"a":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},)"
                                              R"("b":{"dtype":"U8","shape":[1],"data_offsets":[2,3]}})",
                                              "xyA"));
  CHECK(io::safetensors_names(path).size() == 2);
  CHECK(io::load_safetensors(path, {.names = {"b"}}).at("b").item() == 65);
  check_error([&] { io::load_safetensors(path); }, {"'a'", "F8_E4M3"});
}

TEST_CASE("every f16 and bf16 widens to its own value") {
  const Scratch scratch;
  std::string patterns;
  for (int i = 0; i < 2 * 65536; ++i) patterns += bytes_of(static_cast<std::uint16_t>(i));
  const NamedTensors loaded = io::load_safetensors(scratch.write(
      "halves", safetensors_file(R"({"f":{"dtype":"F16","shape":[131072],"data_offsets":[0,262144]},)"
                                 R"("b":{"dtype":"BF16","shape":[131072],"data_offsets":[262144,524288]}})",
                                 patterns + patterns)));
  for (const auto& [name, digits] : {std::pair("f", 10), std::pair("b", 7)}) {
    const int top = 0x7fff >> digits;
    std::vector<double> expected;
    for (int i = 0; i < 2 * 65536; ++i) {
      const int exponent = (i & 0x7fff) >> digits, fraction = i & ((1 << digits) - 1);
      const double finite =
          std::ldexp(fraction + (exponent > 0 ? 1 << digits : 0), std::max(exponent, 1) - top / 2 - digits);
      expected.push_back(((i & 0x8000) != 0 ? -1 : 1) * (exponent < top ? finite : fraction == 0 ? HUGE_VAL : NAN));
    }
    check_values(loaded.at(name), expected);
  }
}

TEST_CASE("every fixture loads as NumPy, safetensors, Pillow or nibabel reads it") {
  const std::vector<std::string> names = fixture_names();
  REQUIRE(names.size() > 50);
  for (const std::string& name : names) {
    INFO(name);
    NamedTensors loaded = load_any(fixture(name));
    NamedTensors expected = expected_in(name);
    if (name.ends_with(".jpg")) {
      // The JPEG standard lets decoders differ by a level.
      check_close(loaded.at(""), expected.at(""), 1.01 / 255);
      continue;
    }
    if (expected.contains("affine")) {
      check_close(loaded.extract("affine").mapped(), expected.extract("affine").mapped(), 1e-12);
    }
    check_same(loaded, expected);
  }
}

TEST_CASE("a safetensors file written out by hand loads") {
  const Scratch scratch;
  const std::string header = R"({"b":{"dtype":"I16","shape":[1,2],"data_offsets":[1,5],"more":{"a":[1]}},)"
                             R"("__metadata__":null,"a":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]}}  )";
  const NamedTensors tensors =
      io::load_safetensors(scratch.write("a", safetensors_file(header, "\x07\x01\x02\xff\xff")));
  check_same(tensors, {{"a", ones({}, DType::boolean)}, {"b", from_data(std::vector{513, -1}, {1, 2})}});
}

TEST_CASE("a safetensors file whose length spells gzip's signature loads") {
  const Scratch scratch;
  std::string header = R"({"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]}})";
  header.resize(0x088b1f, ' ');
  CHECK(io::load_safetensors(scratch.write("a", safetensors_file(header, "\x09"))).at("a").item() == 9);
}

TEST_CASE("npy headers of other writers load") {
  const Scratch scratch;
  for (const std::string header : {R"({"shape":(1,2),"fortran_order":False,"descr":"u1"})",
                                   "{'descr': '<u1', 'fortran_order': True, 'shape': (1L, 2L), }   \n",
                                   " { 'descr' : '=u1' , 'fortran_order' : False , 'shape' : ( 1 , 2 , ) }"}) {
    INFO(header);
    check_same(io::load_npy(scratch.write("a", npy_file(header, "\x03\x04"))),
               from_data(std::vector<std::uint8_t>{3, 4}, {1, 2}));
  }
}

TEST_CASE("a Fortran-order array of many bands and runs loads") {
  const Scratch scratch;
  std::string data;
  for (int i = 0; i < 35 * 3 * 41; ++i) data += bytes_of(i);
  const std::string header = "{'descr':'<i4','fortran_order':True,'shape':(35,3,41)}";
  check_same(io::load_npy(scratch.write("a", npy_file(header, data))),
             permute(reshape(arange(35 * 3 * 41, DType::i32), {41, 3, 35}), {2, 1, 0}));
}

TEST_CASE("every f16 widens exactly") {
  const Scratch scratch;
  std::string data;
  for (int bits = 0; bits < 65536; ++bits) data += bytes_of(static_cast<std::uint16_t>(bits));
  const std::vector<double> values =
      io::load_npy(scratch.write("a", npy_file("{'descr':'<f2','fortran_order':False,'shape':(65536,)}", data)))
          .to_vector<double>();
  int wrong = 0;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    const bool is_right = exponent < 31   ? std::abs(values[bits]) == finite
                          : fraction == 0 ? std::isinf(values[bits])
                                          : std::isnan(values[bits]);
    wrong += !is_right || std::signbit(values[bits]) != (bits >= 32768);
  }
  CHECK(wrong == 0);
}

TEST_CASE("the format is told by content, and padded gzip members are joined") {
  const Scratch scratch;
  check_same(io::load_image(scratch.write("a.jpg", read_bytes(fixture("rgb.png")))), expected_in("rgb.png").at(""));
  const std::string empty_member("\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0", 20);
  const std::string file = empty_member + read_bytes(fixture("plain.npy.gz")) + std::string(5, '\0');
  check_same(io::load_npy(scratch.write("a.npy", file)), expected_in("plain.npy").at(""));
}

TEST_CASE("a JPEG with stray bytes between markers or after its end loads") {
  const Scratch scratch;
  std::string file = read_bytes(fixture("baseline.jpg")) + "trailer";
  file.insert(file.find("\xff\xda"), "stray");
  check_same(io::load_image(scratch.write("a", file)), io::load_image(fixture("baseline.jpg")));
}

TEST_CASE("a NIfTI file without a form is placed by its spacing") {
  const Scratch scratch;
  const io::Volume volume = io::load_nifti(scratch.write("a", patched("sform.nii", 252, bytes_of(0))));
  check_values(volume.affine, {0.5, 0, 0, 0, 0, 2, 0, 0, 0, 0, 3, 0, 0, 0, 0, 1});
}

TEST_CASE("a NIfTI file with an offset or a slope of zero loads unchanged") {
  const Scratch scratch;
  for (const std::string& file :
       {patched("sform.nii", 108, bytes_of(0.0F)), patched("sform.nii", 112, bytes_of(0.0F) + bytes_of(9.0F)),
        patched("sform.nii", 112, bytes_of(NAN) + bytes_of(NAN))}) {
    check_same(io::load_nifti(scratch.write("a", file)).data, expected_in("sform.nii").at("data"));
  }
}

TEST_CASE("a NIfTI file with a wrong bitpix or a last axis of size 0 loads unchanged") {
  const Scratch scratch;
  const auto sizes = [](std::initializer_list<std::int16_t> dim) {
    std::string bytes;
    for (const std::int16_t size : dim) bytes += bytes_of(size);
    return patched("sform.nii", 40, bytes);
  };
  for (const std::string& file :
       {patched("sform.nii", 72, bytes_of<std::int16_t>(8)), sizes({4, 4, 3, 2, 0}), sizes({5, 4, 3, 2, 0, 0})}) {
    check_same(io::load_nifti(scratch.write("a", file)).data, expected_in("sform.nii").at("data"));
  }
}

TEST_CASE("the units, times and intent of a NIfTI file are read, and written back") {
  const Scratch scratch;
  io::NiftiInfo info;
  const io::Volume volume = io::load_nifti(fixture("../special/field.nii"), info);
  check_same(volume.data, reshape(arange(48, DType::f32), {1, 6, 2, 2, 2}));
  io::save_nifti(scratch / "again.nii", volume, info);
  io::NiftiInfo again;
  check_same(io::load_nifti(scratch / "again.nii", again).data, volume.data);
  for (const io::NiftiInfo& read : {info, again}) {
    CHECK(read.space_unit == io::SpaceUnit::micron);
    CHECK(read.time_unit == io::TimeUnit::millisecond);
    CHECK(read.time_step == 40);
    CHECK(read.time_offset == 5);
    CHECK(read.intent == io::Intent::vector);
    CHECK(read.components == 3);
  }
}

TEST_CASE("a displacement field is saved on the fifth axis") {
  const Scratch scratch;
  const io::Volume field = {zeros({1, 3, 4, 5, 6}), eye(4, 4)};
  // With the header of a scan, which has no fifth axis.
  io::NiftiInfo info;
  io::save_nifti(scratch / "scan.nii", {zeros({1, 1, 4, 5, 6}), eye(4, 4)});
  io::load_nifti(scratch / "scan.nii", info);
  info.intent = io::Intent::displacement;
  io::save_nifti(scratch / "a.nii", field, info);
  std::string dim;
  for (const int size : {5, 6, 5, 4, 1, 3, 1, 1}) dim += bytes_of(static_cast<std::int16_t>(size));
  CHECK(read_bytes(scratch / "a.nii").substr(40, 16) == dim);
  CHECK(read_bytes(scratch / "a.nii").substr(68, 2) == bytes_of<std::int16_t>(1006));
  check_error([&] { io::save_nifti(scratch / "a.nii", field, {.components = 2}); }, {"a.nii", "divides the 3"});
  check_error([&] { io::save_nifti(scratch / "a.nii", field, {.time_step = NAN}); }, {"a.nii", "finite"});
}

TEST_CASE("the arrays of a .npz load without its strings and objects") {
  const io::Path path = fixture("../special/mixed.npz");
  check_error([&] { io::load_npz(path); }, {"names.npy", "skip_unsupported"});
  check_same(io::load_npz(path, {.skip_unsupported = true}), {{"x", arange(3)}, {"y", ones(2, DType::f64)}});
  check_same(io::load_npz(path, {.names = {"x"}}), {{"x", arange(3)}});
  check_error([&] { io::load_npz(path, {.names = {"x", "w"}}); }, {"mixed.npz", "member", "w"});
}

TEST_CASE("a pipe loads") {
  const Scratch scratch;
  const Tensor values = arange(50'000);
  io::save_npy(scratch / "a.npy", values);
  REQUIRE(mkfifo((scratch / "pipe").c_str(), 0600) == 0);
  const std::jthread writer([&] { std::ofstream(scratch / "pipe") << read_bytes(scratch / "a.npy"); });
  check_same(io::load_npy(scratch / "pipe"), values);
}

}  // namespace
}  // namespace weft::test
