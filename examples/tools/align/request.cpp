#include "align/request.hpp"

#include <filesystem>

#include "align/report.hpp"
#include "support/flags.hpp"

namespace align {

using weft::Error;

namespace {

void declare_fitting_flags(CLI::App& app, Request& request, CLI::Option* apply) {
  Options& options = request.options;
  app.option_defaults()->group("Finding a transform");
  for (CLI::Option* fitting : {
           example::add_choice(app, "--model", options.model, model_names(), "The kind of transform"),
           example::add_choice(app, "--metric", options.metric, metric_names(),
                               "Local normalised cross-correlation, mean squared error, or mutual information"),
           app.add_option("--fixed-mask", request.fixed_mask, "Fit only where this file is above 0, in FIXED's world"),
           app.add_option("--moving-mask", request.moving_mask, "The same in MOVING's"),
           app.add_option("--initial", request.initial,
                          "Start from this file of --save-transform, in place of a search"),
           app.add_flag("!--no-search", options.search, "Start from the scans as they lie"),
           example::add_number(app, "--steps", options.steps, 1, 100'000, "Steps of descent at each level"),
           example::add_number(app, "--smoothness", options.smoothness, 0, 1e6, "The stiffness of a deformation"),
           example::add_number(app, "--max-pixels", options.max_pixels, 1, 1 << 30, "Leave out larger levels"),
           app.add_option("--preview", request.preview, "Write a before-and-after picture"),
           app.add_flag("--lenient,!--strict", request.is_lenient,
                        "Exit with 0, not 2, even if the fit is implausible"),
       }) {
    fitting->excludes(apply);
  }
}

void declare_point_flags(CLI::App& app, PointFormat& format) {
  app.add_option("--points-columns", format.columns, "The columns of x, y and z, from 1, as in 2,3,4")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1 << 20));
  example::add_choice<std::optional<PointUnit>>(app, "--points-unit", format.unit,
                                                {{"pixel", PointUnit::pixel},
                                                 {"voxel", PointUnit::pixel},
                                                 {"m", PointUnit::metre},
                                                 {"cm", PointUnit::centimetre},
                                                 {"mm", PointUnit::millimetre},
                                                 {"um", PointUnit::micron},
                                                 {"nm", PointUnit::nanometre}},
                                                "Their unit, whatever the file says");
  example::add_choice<std::optional<PointSystem>>(app, "--points-system", format.system,
                                                  {{"ras", PointSystem::ras}, {"lps", PointSystem::lps}},
                                                  "Their coordinate system, whatever the file says");
  example::add_choice<std::optional<char>>(app, "--points-decimal", format.decimal_mark,
                                           {{"point", '.'}, {"comma", ','}},
                                           "Their decimal mark; the other one groups thousands");
}

void declare_flags(CLI::App& app, Request& request) {
  app.add_option("FILES", request.scans, "FIXED and MOVING, or with --apply MOVING alone: PNG, JPEG or NIfTI");
  app.add_option("-o,--output", request.output, "MOVING on FIXED's grid [aligned.png, or aligned.nii.gz for NIfTI]");
  auto* labels = app.add_flag("--labels,--nearest", request.labels,
                              "MOVING is a label map: take the nearest pixel, never a blend");
  app.add_flag("--cubic", request.cubic, "Interpolate the output by cubic splines")->excludes(labels);
  app.add_flag("--json", request.json, "Print the result as JSON");
  example::add_choice(
      app, "--impl", request.options.impl,
      {{"automatic", weft::Impl::automatic}, {"fused", weft::Impl::fused}, {"composed", weft::Impl::composed}},
      "The sampler's form");

  app.option_defaults()->group("Using a transform");
  auto* apply = app.add_option("--apply", request.transform_to_apply, "Use this saved transform");
  auto* invert =
      app.add_flag("--invert", request.inverts, "Use its inverse: FIXED and MOVING change places")->needs(apply);
  app.add_option("--like", request.like, "The scan whose grid the inverse gets [MOVING's]")->needs(invert);
  app.add_option("--save-transform", request.transform_to_save, "Write the transform, as safetensors");
  app.add_option("--save-itk", request.itk_transform, "Write it for ITK, as a .tfm or .txt, if it is affine");
  app.add_option("--save-field", request.itk_field, "Write it for ITK, as a field of displacements in NIfTI");
  auto* fixed_points =
      app.add_option("--fixed-points", request.fixed_points, "Map this file of points from FIXED's world to MOVING's");
  app.add_option("--moving-points", request.moving_points, "Or from MOVING's world to FIXED's")->excludes(fixed_points);
  app.add_option("--points-output", request.mapped_points, "Where to write those [mapped.csv]");
  declare_point_flags(app, request.point_format);
  declare_fitting_flags(app, request, apply);
}

void check_outputs(const Request& request) {
  namespace fs = std::filesystem;
  std::vector<std::string> taken = request.scans;
  taken.insert(taken.end(), {request.transform_to_apply, request.initial, request.fixed_mask, request.moving_mask,
                             request.like, request.fixed_points, request.moving_points});
  std::erase(taken, "");
  for (const std::string& path : {request.output, request.transform_to_save, request.itk_transform, request.itk_field,
                                  request.preview, request.mapped_points}) {
    if (path.empty()) continue;
    check_folder(path);
    for (const std::string& other : taken) {
      // An input may be a pipe, which has no canonical name.
      std::error_code unresolved;
      if (fs::weakly_canonical(fs::absolute(path)) != fs::weakly_canonical(fs::absolute(other), unresolved)) continue;
      throw Error(path + ": expected a name of its own for each output, got that of another input or output");
    }
    taken.push_back(path);
  }
  if (const std::string& path = request.itk_transform; !path.empty()) {
    if (!path.ends_with(".tfm") && !path.ends_with(".txt"))
      throw Error(path + ": expected a name that ends in .tfm or .txt");
    if (request.options.model == Model::homography || request.options.model == Model::deformable)
      throw Error("--save-itk: expected a model up to affine; see --save-field");
  }
  if (!request.preview.empty() && !names_picture(request.preview))
    throw Error(request.preview + ": expected a name that ends in .png, .jpg or .jpeg");
  if (!request.itk_field.empty() && !names_nifti(request.itk_field))
    throw Error(request.itk_field + ": expected a name that ends in .nii or .nii.gz");
}

}  // namespace

std::optional<Request> parse_request(int argc, char** argv) {
  CLI::App app("Aligns MOVING with FIXED, prints the matrix and writes the aligned picture or volume.", "weft-align");
  Request request;
  declare_flags(app, request);
  if (!example::parse(app, argc, argv)) return {};
  // An unset shell variable must not drop a mask.
  for (const char* flag : {"--fixed-mask", "--moving-mask", "--initial", "--like", "--fixed-points", "--moving-points",
                           "--save-itk", "--save-field"}) {
    if (app.count(flag) > 0 && app[flag]->as<std::string>().empty())
      throw Error(std::string(flag) + ": expected the name of a file, got none");
  }
  request.applies = app.count("--apply") > 0;
  if (app.count("--smoothness") > 0 && request.options.model != Model::deformable)
    throw Error("--smoothness: expected --model deformable with it");
  const bool maps_points = !request.fixed_points.empty() || !request.moving_points.empty();
  for (const char* flag :
       {"--points-output", "--points-columns", "--points-unit", "--points-system", "--points-decimal"}) {
    if (!maps_points && app.count(flag) > 0)
      throw Error(std::string(flag) + ": expected --fixed-points or --moving-points with it");
  }
  if (maps_points && request.mapped_points.empty()) request.mapped_points = "mapped.csv";

  const bool needs_no_scan =
      request.output.empty() &&
      (maps_points || request.json || !(request.transform_to_save + request.itk_transform + request.itk_field).empty());
  if (!request.applies && request.scans.size() != 2) throw Error("expected two files, FIXED and MOVING; see --help");
  if (request.applies && request.scans.size() != 1 && !(request.scans.empty() && needs_no_scan))
    throw Error("expected one file, MOVING, with --apply; see --help");
  if (request.output.empty() && !request.scans.empty())
    request.output = names_nifti(request.scans.back()) ? "aligned.nii.gz" : "aligned.png";
  check_outputs(request);
  return request;
}

}  // namespace align
