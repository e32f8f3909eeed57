// A picture's depth and palette, and a volume's header and digits, survive loading and saving.
#include "io/files.hpp"

namespace weft::test {
namespace {

constexpr std::size_t png_depth_at = 24, png_colour_type_at = 25;

TEST_CASE("a PNG's stored integers load exactly, and are saved as they were stored") {
  const Scratch scratch;
  for (const auto& [name, bits, has_palette] : {std::tuple{"one_bit.png", 1, false},
                                                {"four_bits_interlaced.png", 4, false},
                                                {"l.png", 8, false},
                                                {"grey16.png", 16, false},
                                                {"rgba16.png", 16, false},
                                                {"palette.png", 0, true},
                                                {"palette_alpha.png", 0, true}}) {
    CAPTURE(name);
    io::ImageInfo info, again;
    const Tensor stored = io::load_image_exactly(fixture(name), info);
    CHECK(stored.dtype() == (bits == 16 ? DType::i32 : DType::u8));
    CHECK(info.palette.empty() != has_palette);
    if (!has_palette) {
      CHECK(info.bits == bits);
      check_close(cast(stored, DType::f32) / ((1 << bits) - 1), io::load_image(fixture(name)));
    }
    io::save_image(scratch / name, stored, info);
    check_same(io::load_image_exactly(scratch / name, again), stored);
    check_same(io::load_image(scratch / name), io::load_image(fixture(name)));
    CHECK(again.palette == info.palette);
    for (const std::size_t at : {png_depth_at, png_colour_type_at})
      CHECK(read_bytes(scratch / name)[at] == read_bytes(fixture(name))[at]);
  }
}

TEST_CASE("indices are saved with their palette, even where two have one colour") {
  const Scratch scratch;
  const Tensor indices = tensor({0, 1, 2}, {1, 1, 1, 3}, DType::u8);
  io::save_image(scratch / "a.png", indices, {.palette = {{255, 0, 0, 255}, {255, 0, 0, 255}, {0, 0, 255, 255}}});
  check_values(io::load_image(scratch / "a.png"), {1, 1, 0, 0, 0, 0, 0, 0, 1});
  io::ImageInfo info;
  check_same(io::load_image_exactly(scratch / "a.png", info), indices);
}

TEST_CASE("a dim picture gets 16 bits, unless the depth is given") {
  const Scratch scratch;
  const auto depth_of = [&](const Tensor& image, const io::ImageInfo& info = {}) {
    io::save_image(scratch / "a.png", image, info);
    io::ImageInfo found;
    CHECK(max(abs(io::load_image(scratch / "a.png", found) - image)).item() < 0.51 / ((1 << found.bits) - 1));
    return found.bits;
  };
  const Tensor ramp = reshape(linspace(0, 1, 4000), {1, 1, 40, 100});
  CHECK(depth_of(ramp) == 8);
  CHECK(depth_of(ramp / 16) == 16);
  CHECK(depth_of(cast(ramp, DType::f64) / 16) == 16);
  CHECK(depth_of(0.5 + ramp / 16) == 16);
  CHECK(depth_of(full({1, 1, 4, 4}, 0.001)) == 16);
  CHECK(depth_of(0.25 + ramp / 2) == 8);
  CHECK(depth_of(ramp, {.bits = 16}) == 16);
  CHECK(depth_of(ramp / 16, {.bits = 8}) == 8);
}

TEST_CASE("what a picture's depth or palette cannot hold is an error") {
  const Scratch scratch;
  const auto check = [&](const char* name, const Tensor& image, const io::ImageInfo& info, const char* cause) {
    check_error([&] { io::save_image(scratch / name, image, info); }, {cause, "save_image", name});
  };
  const io::ImageInfo two_colours = {.palette = {{0, 0, 0, 255}, {9, 9, 9, 255}}};
  check("a.png", zeros({2, 2}), {.bits = 12}, "got 12");
  check("a.png", full({2, 2}, 256, DType::i32), {.bits = 8}, "0 to 255, got 256");
  check("a.png", full({2, 2}, -1, DType::i32), {.bits = 16}, "got -1");
  check("a.png", full({2, 2}, 2, DType::u8), two_colours, "0 to 1, got 2");
  check("a.png", zeros({2, 2}), two_colours, "integer indices");
  check("a.png", zeros({3, 2, 2}, DType::u8), {.bits = 4}, "one channel");
  check("a.jpg", zeros({2, 2}), {.bits = 16}, "save as .png");
  check("a.jpg", zeros({2, 2}, DType::u8), two_colours, "a palette");
  CHECK(scratch.file_count() == 0);
}

TEST_CASE("a plain load and save keeps a NIfTI file's header") {
  const Scratch scratch;
  for (const char* name : {"../special/field.nii", "half_turn.nii", "qform_big_endian.nii", "rgb.nii", "vectors.nii"}) {
    CAPTURE(name);
    const io::Volume first = io::load_nifti(fixture(name));
    io::save_nifti(scratch / "a.nii", first);
    const io::Volume second = io::load_nifti(scratch / "a.nii");
    check_same(second.data, first.data);
    const auto header_of = [](const io::NiftiInfo& info) {
      return std::tie(info.space_unit, info.time_unit, info.time_step, info.intent, info.placement.qform_code,
                      info.placement.sform_code, info.placement.qform);
    };
    CHECK(header_of(second.info) == header_of(first.info));
  }
  CHECK(io::load_nifti(fixture("../special/field.nii")).info.space_unit == io::SpaceUnit::micron);
  CHECK(io::load_nifti(fixture("half_turn.nii")).info.placement.qform_code > 0);
}

TEST_CASE("a plain load and save keeps every digit of a NIfTI file") {
  const Scratch scratch;
  for (const Tensor& stored : {arange(8, DType::i32) + (1 << 24), arange(8, DType::i64) + (std::int64_t{1} << 60),
                               arange(8, DType::f64) / 7, arange(8, DType::f64)}) {
    const Tensor voxels = reshape(stored, {1, 1, 2, 2, 2});
    io::save_nifti(scratch / "a.nii", {voxels, eye(4, 4, DType::f64)});
    io::save_nifti(scratch / "b.nii", io::load_nifti(scratch / "a.nii"));
    CHECK(read_bytes(scratch / "b.nii") == read_bytes(scratch / "a.nii"));
  }
}

TEST_CASE("a plain load and save keeps scaled integers") {
  const Scratch scratch;
  constexpr int int16_code = 4;
  constexpr std::size_t slope_at = 112;
  io::save_nifti(scratch / "a.nii", {reshape(arange(8) * 1001, {1, 1, 2, 2, 2}), eye(4, 4)}, {.datatype = int16_code});
  const std::string scaled = read_bytes(scratch / "a.nii").replace(slope_at, 8, bytes_of(0.37F) + bytes_of(-11.3F));
  io::save_nifti(scratch / "b.nii", io::load_nifti(scratch.write("a.nii", scaled)));
  CHECK(read_bytes(scratch / "b.nii") == scaled);
}

TEST_CASE("labels above 2^24 stay whole through an edit, and a blend of labels is not rounded") {
  const Scratch scratch;
  const Tensor labels = reshape(arange(8, DType::i32) + (1 << 24), {1, 1, 2, 2, 2});
  io::save_nifti(scratch / "a.nii", {labels, eye(4, 4, DType::f64)});
  const auto [data, affine] = io::load_nifti(scratch / "a.nii");
  check_same(data, cast(labels, DType::f64));
  check_same(affine, eye(4, 4, DType::f64));

  io::Volume volume = io::load_nifti(scratch / "a.nii");
  io::NiftiInfo info;
  volume.data = flip(volume.data, 2);
  io::save_nifti(scratch / "b.nii", volume);
  check_same(io::load_nifti_exactly(scratch / "b.nii", info).data, flip(labels, 2));
  volume.data = volume.data + 0.5;
  io::save_nifti(scratch / "b.nii", volume);
  check_same(io::load_nifti_exactly(scratch / "b.nii", info).data, volume.data);
}

}  // namespace
}  // namespace weft::test
