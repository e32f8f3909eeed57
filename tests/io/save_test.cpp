#include <sys/stat.h>

#include <atomic>
#include <cmath>
#include <csignal>
#include <thread>

#include "io/files.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

/// The inverse of load_any.
void save_any(const io::Path& path, const NamedTensors& tensors) {
  if (path.extension() == ".npy") return io::save_npy(path, tensors.at(""));
  if (path.extension() == ".safetensors") return io::save_safetensors(path, tensors);
  if (path.extension() == ".png" || path.extension() == ".jpg") return io::save_image(path, tensors.at(""));
  io::save_nifti(path, {tensors.at("data"), tensors.at("affine")});
}

TEST_CASE("loading, saving to the same path and loading again gives the same values") {
  const Scratch scratch;
  for (const std::string& name : fixture_names()) {
    const io::Path extension = io::Path(name).extension();
    if (extension != ".npy" && extension != ".safetensors" && extension != ".png" && name.find(".nii") == name.npos) {
      continue;
    }
    INFO(name);
    const io::Path path = scratch.write(name, read_bytes(fixture(name)));
    NamedTensors first = load_any(path);
    save_any(path, first);
    NamedTensors second = load_any(path);
    check_same(first, load_any(fixture(name)));
    if (first.contains("affine")) {
      // NIfTI-1 stores the affine as f32.
      check_close(second.extract("affine").mapped(), first.extract("affine").mapped(), 6e-8);
    }
    check_same(second, first);
  }
}

TEST_CASE("npy files are written byte for byte as NumPy writes them") {
  const Scratch scratch;
  for (const std::string name : {"plain.npy", "scalar.npy", "empty.npy"}) {
    io::save_npy(scratch / name, io::load_npy(fixture(name)));
    CHECK(read_bytes(scratch / name) == read_bytes(fixture(name)));
  }
}

TEST_CASE("a safetensors file is padded and puts wide elements first") {
  const Scratch scratch;
  io::save_safetensors(scratch / "a", {{"a", full({1}, 7, DType::u8)}, {"b", full({}, 2, DType::f64)}});
  const std::string header = R"({"b":{"dtype":"F64","shape":[],"data_offsets":[0,8]},)"
                             R"("a":{"dtype":"U8","shape":[1],"data_offsets":[8,9]}}       )";
  CHECK(read_bytes(scratch / "a") == safetensors_file(header, bytes_of(2.0) + "\x07"));
  io::save_safetensors(scratch / "a", {});
  CHECK(io::load_safetensors(scratch / "a").empty());
}

TEST_CASE("pending views of every dtype are saved as their values") {
  const Scratch scratch;
  for (const DType dtype : {DType::boolean, DType::u8, DType::i32, DType::i64, DType::f32, DType::f64}) {
    const Tensor view = permute(reshape(cast(arange(24), dtype), {1, 2, 2, 2, 3}), {0, 4, 2, 3, 1});
    io::save_npy(scratch / "a", view);
    check_same(io::load_npy(scratch / "a"), view);
    io::save_nifti(scratch / "a", {view, eye(4, 4, DType::f64)});
    check_same(io::load_nifti(scratch / "a").data, cast(view, DType::f32));
  }
}

TEST_CASE("NIfTI is gzipped by name, and version 2 where an axis is long") {
  const Scratch scratch;
  std::mt19937 random(0);
  const Tensor data = uniform(random, {1, 1, 1, 2, 32768});
  io::save_nifti(scratch / "a.nii", {data, eye(4, 4, DType::f64)});
  io::save_nifti(scratch / "a.nii.gz", {data, eye(4, 4, DType::f64)});
  CHECK(read_bytes(scratch / "a.nii").substr(4, 3) == "n+2");
  CHECK(read_bytes(scratch / "a.nii.gz").starts_with("\x1f\x8b"));
  for (const char* name : {"a.nii", "a.nii.gz"}) {
    check_same(load_any(scratch / name), {{"data", data}, {"affine", eye(4, 4, DType::f64)}});
  }
}

TEST_CASE("images are clamped and rounded to 8 bits") {
  const Scratch scratch;
  const auto saved = [&](const Tensor& image) {
    io::save_image(scratch / "a.PNG", image);
    CHECK(read_bytes(scratch / "a.PNG")[24] == 8);
    return io::load_image(scratch / "a.PNG");
  };
  const Tensor values = from_data(std::vector<float>{-1, NAN, 0.199F, 0.201F, 2, INFINITY}, {2, 3});
  const Tensor levels = from_data(std::vector<float>{0, 0, 0.2F, 0.2F, 1, 1}, {1, 1, 2, 3});
  check_same(saved(values), levels);
  check_same(saved(levels), levels);
  check_same(saved(cast(values, DType::f64)), levels);
  check_same(saved(from_data(std::vector<std::uint8_t>{0, 0, 51, 51, 255, 255}, {1, 2, 3})), levels);
  check_values(saved(values > 1), {0, 0, 0, 0, 1, 1});
}

TEST_CASE("every 16-bit level survives a PNG") {
  const Scratch scratch;
  std::vector<float> levels(65536);
  for (int level = 0; level < 65536; ++level) levels[level] = static_cast<float>(level) / 65535;
  const Tensor image = from_data(levels, {1, 4, 128, 128});
  io::save_image(scratch / "a.png", image);
  check_same(io::load_image(scratch / "a.png"), image);
}

TEST_CASE("JPEG keeps grey and colour images close") {
  const Scratch scratch;
  std::mt19937 random(0);
  for (const Tensor& image :
       {io::load_image(fixture("baseline.jpg")), uniform(random, {1, 1, 150, 200}, DType::f32, 0, 1)}) {
    io::save_image(scratch / "a.jpeg", image);
    CHECK(read_bytes(scratch / "a.jpeg").starts_with("\xff\xd8"));
    CHECK(mean(abs(io::load_image(scratch / "a.jpeg") - image)).item() < 3.0 / 255);
  }
}

TEST_CASE("what a format cannot hold is an error, and no file appears") {
  const Scratch scratch;
  const auto check_image = [&](const char* name, const Tensor& image, const char* cause) {
    check_error([&] { io::save_image(scratch / name, image); }, {cause, "save_image", name});
  };
  check_image("a.png", Tensor(), "holds nothing");
  check_image("a.bmp", zeros({2, 2}), "'.bmp'");
  check_image("a.png", zeros({2, 3, 4, 4}), "[2, 3, 4, 4]");
  check_image("a.png", zeros({8, 8, 3}), "1 to 4 channels");
  check_image("a.png", zeros({4}), "[4]");
  check_image("a.png", zeros({0, 4}), "at least one pixel");
  check_image("a.png", zeros({2, 2}, DType::i64), "i64");
  check_image("a.png", zeros({1, 1'000'001}, DType::u8), "limit");
  check_image("a.jpg", zeros({1, 70'000}), "65500");
  check_image("a.jpg", zeros({4, 2, 2}), "alpha");

  const auto check_volume = [&](const Tensor& data, const Tensor& affine, const char* cause) {
    check_error([&] { io::save_nifti(scratch / "a.nii", {data, affine}); }, {cause, "save_nifti", "a.nii"});
  };
  const Tensor voxels = zeros({1, 1, 2, 2, 2});
  check_volume(voxels, Tensor(), "'affine'");
  check_volume(zeros({2, 2, 2}), eye(4, 4, DType::f64), "[1, C, D, H, W]");
  check_volume(zeros({1, 1, 0, 2, 2}), eye(4, 4, DType::f64), "no empty axis");
  check_volume(voxels, zeros({3, 4}), "[3, 4]");
  check_volume(voxels, ones({4, 4}), "last row");
  check_volume(voxels, eye(4, 4, DType::f64) * NAN, "finite");

  check_error([&] { io::save_npy(scratch / "a", Tensor()); }, {"save_npy", "holds nothing"});
  check_error([&] { io::save_npy(scratch / "a", zeros({1 << 20, 1 << 20})); }, {"save_npy", "limit"});
  check_error([&] { io::save_safetensors(scratch / "a", {{"w", Tensor()}}); }, {"save_safetensors", "'w'"});
  check_error([&] { io::save_safetensors(scratch / "a", {{"__metadata__", voxels}}); }, {"reserved"});
  check_error([&] { io::save_safetensors(scratch / "a", {{"\xff", voxels}}); }, {"UTF-8"});
  check_error([&] { io::save_npy(scratch / "no/a", voxels); }, {"no/a", "No such file"});
  CHECK(scratch.file_count() == 0);
}

TEST_CASE("a failed save leaves the old file whole and nothing beside it") {
  // With the signal ignored, a write past the size limit fails as it does on a full disk.
  const auto old_handler = std::signal(SIGXFSZ, SIG_IGN);
  const Tensor image = ones({1, 1, 4, 4});
  const NamedTensors tensors = {
      {"", image}, {"data", reshape(image, {1, 1, 1, 4, 4})}, {"affine", eye(4, 4, DType::f64)}};
  for (const std::string name : {"a.npy", "a.safetensors", "a.png", "a.jpg", "a.nii", "a.nii.gz"}) {
    const Scratch scratch;
    const io::Path path = scratch.write(name, "old");
    check_error(
        [&] {
          const ResourceLimit limit(RLIMIT_FSIZE, 40);
          save_any(path, tensors);
        },
        {"cannot write", name});
    CHECK(read_bytes(path) == "old");
    CHECK(scratch.file_count() == 1);
  }
  std::signal(SIGXFSZ, old_handler);
}

TEST_CASE("saving keeps links and permissions, and spares what is no regular file") {
  const Scratch scratch;
  const fs::perms private_to_group = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(scratch.write("target", "old"), private_to_group);
  fs::create_symlink("target", scratch / "link");
  io::save_npy(scratch / "link", full({}, 3));
  CHECK(fs::is_symlink(scratch / "link"));
  CHECK(fs::status(scratch / "target").permissions() == private_to_group);
  CHECK(io::load_npy(scratch / "target").item() == 3);

  const std::string longest_name(255, 'a');
  io::save_npy(scratch / longest_name, full({}, 3));
  CHECK(fs::status(scratch / longest_name).permissions() == fs::status(scratch.write("plain", "")).permissions());

  fs::create_symlink("loop", scratch / "loop");
  check_error([&] { io::save_npy(scratch / "loop", full({}, 3)); }, {"follow the link"});
  check_error([&] { io::save_npy(scratch / "", full({}, 3)); }, {"a folder"});
  REQUIRE(mkfifo((scratch / "pipe").c_str(), 0600) == 0);
  check_error([&] { io::save_npy(scratch / "pipe", full({}, 3)); }, {"special file"});
  CHECK(fs::is_fifo(scratch / "pipe"));
}

TEST_CASE("threads that save and load one path only ever see whole files") {
  const Scratch scratch;
  std::atomic<int> faults = 0;
  const auto work = [&](int size) {
    for (int round = 0; round < 10; ++round) {
      try {
        io::save_npy(scratch / "a", full({size}, size));
        const std::vector<double> values = io::load_npy(scratch / "a").to_vector<double>();
        faults += values != std::vector<double>(values.size(), static_cast<double>(values.size()));
      } catch (const Error&) {
        ++faults;
      }
    }
  };
  {
    const std::jthread threads[] = {std::jthread(work, 10), std::jthread(work, 5000), std::jthread(work, 20000)};
  }
  CHECK(faults == 0);
  CHECK(scratch.file_count() == 1);
}

TEST_CASE("npy and safetensors are gzipped by name") {
  const Scratch scratch;
  io::save_npy(scratch / "a.npy.gz", arange(5));
  io::save_safetensors(scratch / "a.safetensors.gz", {{"a", arange(5)}});
  for (const char* name : {"a.npy.gz", "a.safetensors.gz"}) CHECK(read_bytes(scratch / name).starts_with("\x1f\x8b"));
  CHECK(io::load_npy(scratch / "a.npy.gz").to_vector<int>() == std::vector{0, 1, 2, 3, 4});
  CHECK(io::load_safetensors(scratch / "a.safetensors.gz").at("a").to_vector<int>() == std::vector{0, 1, 2, 3, 4});
}

}  // namespace
}  // namespace weft::test
