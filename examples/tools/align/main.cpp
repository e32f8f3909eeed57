// weft-align: finds the transform between two pictures or volumes, or applies a saved one.
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "align/align.hpp"
#include "align/preview.hpp"
#include "support/flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace align;

constexpr double doubtful_similarity = 0.4;  // Unrelated photographs reach 0.2 to 0.3.

struct Request {
  std::vector<std::string> scans;
  std::string output, transform_to_save, transform_to_apply, preview;
  bool labels = false;
  Options options;
};

void declare_flags(CLI::App& app, Request& request) {
  using example::add_choice;
  Options& options = request.options;
  app.add_option("FILES", request.scans, "FIXED and MOVING, or with --apply MOVING alone: PNG, JPEG or NIfTI");
  app.add_option("-o,--output", request.output, "MOVING on FIXED's grid [aligned.png, or aligned.nii.gz for NIfTI]");
  auto* apply = app.add_option("--apply", request.transform_to_apply, "Apply this saved transform to MOVING");
  app.add_flag("--labels,--nearest", request.labels, "MOVING is a label map: take the nearest pixel, never a blend");
  add_choice(app, "--impl", options.impl,
             {{"automatic", weft::Impl::automatic}, {"fused", weft::Impl::fused}, {"composed", weft::Impl::composed}},
             "The sampler's form");
  for (CLI::Option* fitting : {
           add_choice(app, "--model", options.model,
                      {{"affine", Model::affine}, {"homography", Model::homography}, {"deformable", Model::deformable}},
                      "The kind of transform"),
           add_choice(app, "--metric", options.metric, {{"ncc", Metric::ncc}, {"mse", Metric::mse}},
                      "Local normalised cross-correlation, or mean squared error"),
           app.add_option("--save-transform", request.transform_to_save, "Write the transform, as safetensors"),
           app.add_option("--preview", request.preview, "Write a before-and-after picture"),
           example::add_number(app, "--steps", options.steps, 1, 100'000, "Steps of descent at each level"),
           example::add_number(app, "--smoothness", options.smoothness, 0, 1e6, "The stiffness of a deformation"),
           example::add_number(app, "--max-pixels", options.max_pixels, 1, 1 << 30, "Leave out larger levels"),
           app.add_flag("!--no-search", options.search, "Start from the scans as they lie"),
       }) {
    fitting->excludes(apply);
  }
}

void check_nothing_is_overwritten(const Request& request, const std::string& output) {
  namespace fs = std::filesystem;
  std::vector<std::string> taken = request.scans;
  if (!request.transform_to_apply.empty()) taken.push_back(request.transform_to_apply);
  for (const std::string& path : {output, request.transform_to_save, request.preview}) {
    if (path.empty()) continue;
    for (const std::string& other : taken) {
      // An input may be a pipe, which has no canonical name.
      std::error_code unresolved;
      if (fs::weakly_canonical(fs::absolute(path)) != fs::weakly_canonical(fs::absolute(other), unresolved)) continue;
      throw weft::Error(path + ": expected a name of its own for each output, got that of another input or output");
    }
    taken.push_back(path);
  }
}

std::string checked_output(const Request& request, const Scan& moving) {
  std::string path = request.output;
  if (path.empty()) path = names_nifti(request.scans.back()) ? "aligned.nii.gz" : "aligned.png";
  check_can_save(path, moving, request.labels);
  check_nothing_is_overwritten(request, path);
  return path;
}

void save_warped(const std::string& path, const Scan& moving, const Transform& transform, const Request& request) {
  save_scan(path,
            warp(moving, transform, request.labels ? weft::Mode::nearest : weft::Mode::linear, request.options.impl));
  std::cout << "wrote " << path << '\n';
}

void print(const Alignment& result, bool in_pixels) {
  const int dims = result.transform.fixed.dims();
  std::cout << "matrix, from FIXED to MOVING, in " << (in_pixels ? "pixels" : "world units") << ":\n" << std::fixed;
  int column = 0;
  for (const double entry : to_tensor({result.transform.matrix}, dims, weft::DType::f64).to_vector<double>()) {
    std::cout << ' ' << std::setw(15) << std::setprecision(9) << entry << (++column % (dims + 1) == 0 ? "\n" : "");
  }
  std::cout << "similarity: " << std::setprecision(3) << result.similarity
            << (result.similarity < doubtful_similarity ? " (low: the alignment may be wrong, see --preview)\n" : "\n");
  if (result.transform.displacement) std::cout << "folded pixels: " << count_folded(result.transform) << '\n';
}

void find_transform(const Request& request) {
  if (request.scans.size() != 2) throw weft::Error("expected two files, FIXED and MOVING; see --help");
  const Scan fixed = load_scan(request.scans[0]), moving = load_scan(request.scans[1], fixed.grid.unit);
  const std::string output = checked_output(request, moving);
  if (!request.transform_to_save.empty()) check_folder(request.transform_to_save);
  if (!request.preview.empty()) check_folder(request.preview);

  const Alignment result = align_scans(fixed, moving, request.options);
  print(result, !names_nifti(request.scans[0]) && !names_nifti(request.scans[1]));
  if (!request.transform_to_save.empty()) save_transform(request.transform_to_save, result.transform);
  save_warped(output, moving, result.transform, request);
  if (!request.preview.empty()) weft::io::save_image(request.preview, preview(fixed, moving, result.transform));
}

void apply_transform(const Request& request) {
  if (request.scans.size() != 1) throw weft::Error("expected one file, MOVING, with --apply; see --help");
  const Transform transform = load_transform(request.transform_to_apply);
  const Scan moving = load_scan(request.scans[0], transform.fixed.unit);
  if (moving.grid.dims() != transform.fixed.dims()) {
    throw weft::Error(request.scans[0] + ": expected a " + (transform.fixed.dims() == 2 ? "picture" : "volume") +
                      ", since the transform was found for one");
  }
  save_warped(checked_output(request, moving), moving, transform, request);
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("weft-align", [&] {
    CLI::App app("Aligns MOVING with FIXED, prints the matrix and writes the aligned picture or volume.", "weft-align");
    Request request;
    declare_flags(app, request);
    if (!example::parse(app, argc, argv)) return 0;
    if (app.count("--smoothness") > 0 && request.options.model != Model::deformable) {
      throw weft::Error("--smoothness: expected --model deformable with it");
    }
    app.count("--apply") == 0 ? find_transform(request) : apply_transform(request);
    return 0;
  });
}
