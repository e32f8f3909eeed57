#include <fstream>

#include <nlohmann/json.hpp>

#include "workspace.hpp"

using namespace weft;
using namespace weft::test;

namespace {

Tensor matrix(std::initializer_list<double> entries) { return tensor(entries, {1, 3, 3}, DType::f64); }

Tensor seen_through(const Tensor& picture, const Tensor& theta, const Shape& size) {
  return grid_sample(picture, affine_grid(theta, size, {.coords = Coords::pixel}), {.coords = Coords::pixel});
}

// Aligns fixed.png with `moving`, and returns how far the worst-placed pixel is from where `truth` puts it.
double error_of(const Workspace& folder, const std::string& arguments, const Tensor& truth) {
  folder.run("weft-align fixed.png " + arguments + " --save-transform found.safetensors");
  const NamedTensors found = io::load_safetensors(folder / "found.safetensors");
  const Shape size = flip(found.at("fixed_size"), 0).to_vector<std::int64_t>();
  const auto grid = [&](const Tensor& theta) { return affine_grid(theta, size, {.coords = Coords::pixel}); };
  return max(sqrt(sum(square(grid(unsqueeze(found.at("matrix"), 0)) - grid(truth)), -1))).item();
}

// A transform as docs/align.md describes version 1: a 3 x 2 picture, from one pixel further right.
NamedTensors version_1() {
  return {{"format_version", tensor({1}, {1}, DType::i64)},
          {"fixed_size", tensor({3, 2}, {2}, DType::i64)},
          {"fixed_affine", eye(4, 4, DType::f64)},
          {"matrix", tensor({1, 0, 1, 0, 1, 0, 0, 0, 1}, {3, 3}, DType::f64)}};
}

}  // namespace

TEST_CASE("weft-align recovers an affine map with either metric and either form") {
  const Workspace folder;
  const Tensor truth = matrix({0.9, -0.2, 25, 0.15, 0.95, -12, 0, 0, 1});
  io::save_image(folder / "fixed.png", seen_through(photograph(), truth, {120, 180}));
  io::save_image(folder / "moving.png", photograph());
  CHECK(error_of(folder, "moving.png --metric mse --impl composed", truth) < 0.1);
  CHECK(error_of(folder, "moving.png --metric ncc --impl fused --preview preview.png", truth) < 0.1);
  CHECK(l1_loss(io::load_image(folder / "aligned.png"), io::load_image(folder / "fixed.png")).item() < 0.002);
  CHECK(io::load_image(folder / "preview.png").size(1) == 3);
}

TEST_CASE("weft-align finds a grey, turned, unevenly lit crop in a colour JPEG") {
  const Workspace folder;
  const Tensor truth = matrix({-0.5, -0.85, 150, 0.85, -0.5, 45, 0, 0, 1});
  const Tensor crop = mean(seen_through(photograph(), truth, {64, 72}), 1, true);
  io::save_image(folder / "fixed.png", crop * linspace(0.4, 1, 72) + 0.1);
  io::save_image(folder / "moving.jpg", photograph());
  CHECK(error_of(folder, "moving.jpg", truth) < 0.3);
  CHECK(io::load_image(folder / "aligned.png").shape() == Shape{1, 3, 64, 72});
}

TEST_CASE("weft-align enlarges a reduced copy with inverted contrast and a transparent hole") {
  const Workspace folder;
  const Tensor opaque = pad(zeros({1, 1, 20, 20}), {10, 50}, {30, 20}, Padding::zeros, 1);
  io::save_image(folder / "fixed.png", photograph());
  io::save_image(folder / "moving.png", concat({(1 - avg_pool(photograph(), 2)) * opaque, opaque}, 1));
  CHECK(error_of(folder, "moving.png -o aligned.jpg", matrix({0.5, 0, -0.25, 0, 0.5, -0.25, 0, 0, 1})) < 0.1);
}

TEST_CASE("weft-align recovers a homography, and its saved transform gives the same picture") {
  const Workspace folder;
  const Tensor truth = matrix({1.05, 0.1, 4, 0.02, 1.1, 2, 8e-4, 6e-4, 1});
  io::save_image(folder / "fixed.png", seen_through(photograph(), truth, {110, 160}));
  io::save_image(folder / "moving.png", photograph());
  CHECK(error_of(folder, "moving.png --model homography", truth) < 0.1);
  folder.run("weft-align --apply found.safetensors moving.png -o again.png");
  check_close(io::load_image(folder / "again.png"), io::load_image(folder / "aligned.png"));
}

TEST_CASE("weft-align recovers a homography that enlarges one side and shrinks the other") {
  const Workspace folder;
  const Tensor camera = io::load_image(WEFT_EXAMPLE_IMAGES "/camera.png");
  const Tensor crop = matrix({1, 0, 100, 0, 1, 80, 0, 0, 1}), truth = matrix({1.1, 0, 60, 0, 1.1, 0, 6e-4, 0, 1});
  io::save_image(folder / "fixed.png", seen_through(camera, crop, {240, 320}));
  io::save_image(folder / "moving.png", seen_through(camera, matmul(crop, inverse(truth)), {240, 320}));
  CHECK(error_of(folder, "moving.png --model homography", truth) < 0.5);
}

TEST_CASE("weft-align keeps to the model that it is given") {
  const Workspace folder;
  io::save_image(folder / "moving.png", photograph());
  for (const auto& [model, truth] : {std::pair{"translation", matrix({1, 0, 12.5, 0, 1, 8, 0, 0, 1})},
                                     {"rigid", matrix({0.96, -0.28, 30, 0.28, 0.96, -10, 0, 0, 1})},
                                     {"similarity", matrix({0.8, -0.2, 35, 0.2, 0.8, 0, 0, 0, 1})}}) {
    CAPTURE(model);
    io::save_image(folder / "fixed.png", seen_through(photograph(), truth, {100, 140}));
    CHECK(error_of(folder, std::string("moving.png --model ") + model, truth) < 0.1);
    const std::vector<double> found =
        io::load_safetensors(folder / "found.safetensors").at("matrix").to_vector<double>();
    CHECK(found[0] == Approx(found[4]).margin(1e-6));
    CHECK(found[1] == Approx(-found[3]).margin(1e-6));
  }
  folder.check_refused("weft-align fixed.png moving.png --model rigid --initial found.safetensors", "more general");
}

TEST_CASE("weft-align aligns photographs that overlap by a third") {
  const Workspace folder;
  const Tensor camera = io::load_image(WEFT_EXAMPLE_IMAGES "/camera.png");
  const Tensor truth = matrix({0.99, -0.1, -170, 0.1, 0.99, -30, 0, 0, 1});
  io::save_image(folder / "fixed.png", seen_through(camera, matrix({1, 0, 20, 0, 1, 100, 0, 0, 1}), {280, 280}));
  io::save_image(folder / "moving.png",
                 seen_through(camera, matmul(matrix({1, 0, 20, 0, 1, 100, 0, 0, 1}), inverse(truth)), {280, 280}));
  CHECK(error_of(folder, "moving.png", truth) < 0.5);
}

TEST_CASE("weft-align is not moved by an outlying pixel") {
  const Workspace folder;
  const Tensor grey = unsqueeze(mean(photograph(), 1, true), 2), world = eye(4, 4, DType::f64);
  const Tensor is_outlier = reshape(equal(arange(grey.numel()), 9000), grey.shape());
  io::save_nifti(folder / "fixed.nii", {slice(grey, 4, 7), world});
  io::save_nifti(folder / "moving.nii", {mask_fill(grey, is_outlier, -9999), world});
  folder.run("weft-align fixed.nii moving.nii --save-transform found");
  check_values(io::load_safetensors(folder / "found").at("matrix"), {1, 0, 7, 0, 1, 0, 0, 0, 1}, 0.005);
}

TEST_CASE("weft-align follows the part that a mask or a starting transform picks") {
  const Workspace folder;
  // The left third moves one way, and the rest another.
  const Tensor left = matrix({1, 0, 1, 0, 1, 14, 0, 0, 1}), right = matrix({1, 0, -2, 0, 1, -3, 0, 0, 1});
  const Tensor is_left = expand(arange(180) < 60, {1, 1, 120, 180});
  io::save_image(folder / "fixed.png", where(is_left, seen_through(photograph(), left, {120, 180}),
                                             seen_through(photograph(), right, {120, 180})));
  io::save_image(folder / "moving.png", photograph());
  io::save_image(folder / "left.png", cast(is_left, DType::f32));
  const std::string shift = "moving.png --model translation ";
  CHECK(error_of(folder, shift, right) < 0.1);
  CHECK(error_of(folder, shift + "--fixed-mask left.png", left) < 0.1);
  CHECK(error_of(folder, shift + "--moving-mask left.png", left) < 0.1);
  std::filesystem::rename(folder / "found.safetensors", folder / "start");
  CHECK(error_of(folder, shift + "--initial start --no-search", left) < 0.5);
  io::save_image(folder / "empty.png", zeros({1, 1, 120, 180}));
  folder.check_refused("weft-align fixed.png moving.png --fixed-mask empty.png", "empty.png");
}

TEST_CASE("weft-align's cubic output is closer to a smooth picture") {
  const Workspace folder;
  NamedTensors transform = version_1();
  transform["fixed_size"] = tensor({40, 2}, {2}, DType::i64);
  transform["matrix"] = tensor({1, 0, 10.5, 0, 1, 1, 0, 0, 1}, {3, 3}, DType::f64);
  io::save_safetensors(folder / "shift", transform);
  const auto wave = [](const Tensor& x) { return expand(0.5 + 0.4 * sin(x), {1, 1, 4, x.numel()}); };
  io::save_image(folder / "wave.png", wave(arange(64)));
  const auto error_with = [&](const std::string& flag) {
    folder.run("weft-align --apply shift wave.png " + flag);
    return max(abs(io::load_image(folder / "aligned.png") - slice(wave(arange(40) + 10.5), 2, 0, 2))).item();
  };
  CHECK(error_with("") > 0.04);
  CHECK(error_with("--cubic") < 0.008);
}

TEST_CASE("weft-align recovers a deformation of a picture") {
  const Workspace folder;
  io::save_image(folder / "moving.png", photograph());
  folder.run("known_warp make moving.png fixed.png");
  const std::string output = folder.run("weft-align fixed.png moving.png --model deformable --save-transform found");
  CHECK(number_after(output, "folded pixels:") == 0);
  CHECK(number_after(folder.run("known_warp score moving.png found"), "mean error after:") < 0.7);
  folder.run("weft-align --apply found moving.png -o again.png");
  check_close(io::load_image(folder / "again.png"), io::load_image(folder / "aligned.png"));
}

TEST_CASE("weft-align's deformation does not follow details that two pictures do not share") {
  const Workspace folder;
  manual_seed(0);
  const auto texture = [](double width) { return width * gaussian_blur(randn({1, 1, 240, 240}), width); };
  const Tensor shared = texture(1.5) + texture(4) + texture(10);
  for (const char* name : {"fixed.png", "moving.png"})
    io::save_image(folder / name, 0.5 + 0.1 * (shared + 1.5 * texture(0.7) + 0.5 * texture(2) + texture(8)));
  folder.run("weft-align fixed.png moving.png --model deformable --no-search --save-transform found");
  CHECK(mean(norm(io::load_safetensors(folder / "found").at("displacement"), 0)).item() < 1.1);
}

TEST_CASE("weft-align exits with 2 when it finds no match, and still writes its files") {
  const Workspace folder;
  manual_seed(0);
  io::save_image(folder / "cat.png", photograph());
  io::save_image(folder / "noise.png", rand({1, 1, 120, 180}));
  io::save_image(folder / "man.png", resize(io::load_image(WEFT_EXAMPLE_IMAGES "/camera.png"), {128, 128}));
  for (const auto& [arguments, status] : {std::pair<std::string, int>{"noise.png", 2},
                                          {"man.png --model homography --strict", 2},
                                          {"man.png --lenient", 0}}) {
    CAPTURE(arguments);
    const Workspace::Outcome outcome = folder.execute("weft-align --json cat.png " + arguments);
    CHECK(outcome.status == status);
    CHECK(outcome.errors.starts_with("warning: few regions match"));
    const nlohmann::json result = nlohmann::json::parse(outcome.output);
    CHECK(result.at("plausible") == false);
    CHECK(!result.at("warnings").empty());
    CHECK(std::filesystem::remove(folder / "aligned.png"));
  }
  const std::string output = folder.run("weft-align cat.png cat.png --no-search");
  CHECK(number_after(output, "similarity:") == 1);
  CHECK(number_after(output, "agreement:") > 0.95);
}

TEST_CASE("weft-align fits and trusts a label picture that has only straight edges, and alpha") {
  const Workspace folder;
  const auto box = [](int top, int left) {
    return pad(ones({1, 1, 50, 80}, DType::u8), {top, left}, {100 - top, 70 - left});
  };
  io::save_image(folder / "fixed.png", box(40, 30));
  io::save_image(folder / "moving.png", concat({box(45, 37), full({1, 1, 150, 150}, 255, DType::u8)}, 1));
  CHECK(error_of(folder, "moving.png --labels --model translation", matrix({1, 0, 7, 0, 1, 5, 0, 0, 1})) < 0.1);
}

TEST_CASE("weft-align trusts a right pose between pictures that are little alike") {
  const Workspace folder;
  manual_seed(0);
  const Tensor truth = matrix({0.98, -0.1, 12, 0.1, 0.98, -6, 0, 0, 1});
  const Tensor grey = mean(io::load_image(WEFT_EXAMPLE_IMAGES "/chelsea.png"), 1, true);
  io::save_image(folder / "fixed.png", seen_through(grey, truth, {280, 400}));
  io::save_image(folder / "moving.png", 0.2 + 2 * abs(grey - 0.45) + 0.25 * randn(grey.shape()));
  CHECK(error_of(folder, "moving.png", truth) < 1.5);
  CHECK(number_after(text_of(folder / "stdout"), "similarity:") < 0.4);
}

TEST_CASE("version 1 of the transform format keeps its meaning") {
  const Workspace folder;
  io::save_image(folder / "labels.png", tensor({10, 20, 40, 80, 11, 21, 41, 81}, {1, 1, 2, 4}) / 255);
  const auto applied = [&](const NamedTensors& transform, const std::string& flags) {
    io::save_safetensors(folder / "transform", transform);
    folder.run("weft-align --apply transform labels.png " + flags);
    return round(io::load_image(folder / "aligned.png") * 255);
  };
  NamedTensors transform = version_1();
  check_values(applied(transform, ""), {20, 40, 80, 21, 41, 81});
  transform["displacement"] = tensor({-0.2, 1}, {2, 1, 1});
  check_values(applied(transform, ""), {19, 37, 73, 0, 0, 0});
  check_values(applied(transform, "--labels"), {21, 41, 81, 0, 0, 0});

  io::save_image(folder / "labels.png", tensor({0, 0, 0, 0, 0, 1, 300, 65534}, {1, 1, 2, 4}) / 65535);
  applied(transform, "--labels");
  check_values(round(io::load_image(folder / "aligned.png") * 65535), {1, 300, 65534, 0, 0, 0});
}

TEST_CASE("a transform that release 0.1 saved gives the picture that it gave then") {
  const Workspace folder;
  const std::string stored = WEFT_TEST_DATA "/compatibility/0.1/align/";
  folder.run("weft-align --apply '" + stored + "transform.safetensors' '" + stored + "moving.png'");
  // Another CPU may round a pixel to the next of the 256 levels.
  check_close(io::load_image(folder / "aligned.png"), io::load_image(stored + "aligned.png"), 1.01 / 255);
}

TEST_CASE("a deformation that release 0.2 saved gives the scans that it gave then, also inverted") {
  const Workspace folder;
  const std::string stored = WEFT_TEST_DATA "/compatibility/0.2/align/";
  const auto check_gives = [&](const std::string& flags, const std::string& from, const std::string& to) {
    folder.run("weft-align --apply '" + stored + "transform.safetensors' '" + stored + from + "' " + flags);
    const io::Volume actual = io::load_nifti(folder / "aligned.nii.gz"), expected = io::load_nifti(stored + to);
    check_close(actual.data, expected.data, 1e-4);
    check_close(actual.affine, expected.affine);
  };
  check_gives("", "moving.nii.gz", "aligned.nii.gz");
  check_gives("--invert", "aligned.nii.gz", "inverted.nii.gz");
}

TEST_CASE("weft-align refuses a damaged transform") {
  const Workspace folder;
  io::save_image(folder / "moving.png", photograph());
  const auto check = [&](const std::string& name, const Tensor& value, const std::string& words) {
    NamedTensors transform = version_1();
    transform[name] = value;
    io::save_safetensors(folder / "transform", transform);
    folder.check_refused("weft-align --apply transform moving.png", words);
  };
  check("format_version", tensor({2}, {1}, DType::i64), "format version 1, got 2");
  check("fixed_size", tensor({3}, {1}, DType::i64), "fixed_size");
  check("fixed_size", tensor({-3, -2}, {2}, DType::i64), "fixed_size");
  check("fixed_size", tensor({1e15, 1e15}, {2}, DType::i64), "fixed_size");
  check("fixed_affine", zeros({4, 4}), "fixed_affine");
  check("matrix", eye(4, 4), "'matrix' of shape");
  check("matrix", zeros({3, 3}), "inverted");
  check("matrix", log(eye(3, 3)), "finite");
  check("displacement", zeros({3, 2, 2}), "displacement");
  io::save_safetensors(folder / "weights", {{"weight", ones({2})}});
  folder.check_refused("weft-align --apply weights moving.png", "format_version");
  folder.check_refused("weft-align --apply moving.png moving.png", "moving.png");
  CHECK(!std::filesystem::exists(folder / "aligned.png"));
}

TEST_CASE("weft-align refuses bad input in one line") {
  const Workspace folder;
  io::save_image(folder / "a.png", photograph());
  io::save_image(folder / "flat.png", ones({1, 1, 20, 20}));
  io::save_image(folder / "thin.png", rand({1, 1, 2, 50}));
  io::save_nifti(folder / "volume.nii", {rand({1, 1, 9, 9, 9}), eye(4, 4, DType::f64)});
  std::ofstream(folder / "text.png") << "not a picture";
  for (const auto& [arguments, words] : std::initializer_list<std::pair<std::string, std::string>>{
           {"", "expected two files"},
           {"a.png missing.png", "missing.png"},
           {"text.png a.png", "text.png"},
           {"a.png flat.png", "contrast"},
           {"thin.png a.png", "8 pixels a side"},
           {"a.png volume.nii", "two pictures or two volumes"},
           {"a.png a.png -o nowhere/out.png", "folder does not exist"},
           {"a.png a.png -o out.bmp", "out.bmp"},
           {"a.png a.png -o out.jpg --labels", "JPEG would change the labels"},
           {"volume.nii volume.nii -o out.png", "a volume needs"},
           {"a.png a.png --model elastic", "affine|homography|deformable"},
           {"a.png a.png --save-transform ./a.png", "a name of its own"},
           {"a.png a.png --preview preview.txt", "preview.txt"},
           {"a.png a.png --fixed-mask ''", "--fixed-mask"},
           {"a.png a.png -o out.png --preview out.png", "a name of its own"},
           {"a.png a.png --smoothness 2", "--model deformable"},
           {"a.png a.png --steps 0", "--steps"},
           {"a.png a.png --smoothness nan", "--smoothness"},
           {"a.png --apply transform --model affine", "--model"},
       }) {
    folder.check_refused("weft-align " + arguments, words);
  }
  CHECK(folder.run("weft-align --version").starts_with("weft "));
  CHECK(folder.run("weft-align --help").find("--save-transform") != std::string::npos);
}
