// weft-compare: one op in its three forms, side by side.
#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>

#include "compare/report.hpp"
#include "support/flags.hpp"
#include "support/run_main.hpp"

namespace {

using namespace weft;
using namespace comparing;
using example::add_choice;
using example::add_number;

constexpr const char* op_options = "Options of the op";
constexpr int reference_repeats = 3;  // It is slower by orders of magnitude.

const std::vector<std::pair<std::string, Backend>>& backends() {
  static const std::vector<std::pair<std::string, Backend>> all{
      {"cpu", Backend::cpu}, {"opencl", Backend::opencl}, {"cuda", Backend::cuda}};
  return all;
}

struct Request {
  const Op* op = &ops().front();
  Settings settings;
  Backend backend = Backend::cpu;
  int threads = 0, repeats = 20, seed = 0;
  bool backward = true, json = false, explain = false, check = false;
  double tolerance = -1;
  std::string dot_file;
};

// Reads sizes written as 1x3x64x64 or 1,3,64,64.
CLI::Option* add_shape(CLI::App& app, const std::string& flag, Shape& shape, const std::string& help) {
  const auto read = [flag, &shape](const std::string& given) {
    std::istringstream text(given);
    std::vector<std::int64_t> sizes;
    for (std::int64_t size = 0; text >> size && size >= 0 && sizes.size() < 5;) {
      sizes.push_back(size);
      if (text.eof()) {
        shape = sizes;
        return;
      }
      if (const int separator = text.get(); separator != 'x' && separator != ',') break;
    }
    throw CLI::ValidationError(flag, "expected up to five sizes such as 3x64x64, got " + given);
  };
  std::string initial;
  for (const std::int64_t size : shape) initial += (initial.empty() ? "" : "x") + std::to_string(size);
  return app.add_option_function<std::string>(flag, read, help)->type_name("SIZES")->default_str(initial);
}

void declare_flags(CLI::App& app, Request& request) {
  Settings& s = request.settings;
  std::vector<std::pair<std::string, const Op*>> names;
  for (const Op& op : ops()) names.emplace_back(op.name, &op);
  add_choice(app, "--op", request.op, names, "The op to compare");
  add_shape(app, "--shape", s.shape, "The image's N, C and one to three spatial sizes");
  add_choice(app, "--dtype", s.dtype, {{"f32", DType::f32}, {"f64", DType::f64}}, "Of all inputs");
  add_choice(app, "--backend", request.backend, backends(), "Runs the composed and fused forms")
      ->envname("WEFT_BACKEND");
  add_number(app, "--threads", request.threads, 0, 1024, "0 keeps the library's default");
  add_number(app, "--repeats", request.repeats, 1, 1'000'000, "Timed runs of each form");
  add_number(app, "--tolerance", request.tolerance, 0.0, 1e30, "Relative, for the verdict [1e-4 for f32, 1e-9 for f64]")
      ->default_str("");
  add_number(app, "--seed", request.seed, 0, 1 << 30, "Of the random inputs");
  app.add_flag("!--forward-only", request.backward, "Leave out the gradients");
  auto* json = app.add_flag("--json", request.json, "Print JSON in place of the table");
  auto* explain = app.add_flag("--explain", request.explain, "Show the composed and fused plans too");
  auto* check = app.add_flag("--check", request.check, "Exit with 1 if a form disagrees with the unfused one");
  app.add_option("--dot", request.dot_file, "Only write the composed plan for Graphviz, to FILE or standard output")
      ->expected(0, 1)
      ->type_name("[FILE]")
      ->excludes(json, explain, check);

  app.option_defaults()->group(op_options);
  add_shape(app, "--size", s.size, "The result's spatial sizes [the image's; three quarters of them for resize]");
  add_choice(app, "--layout", s.layout,
             {{"channels_first", Layout::channels_first}, {"channels_last", Layout::channels_last}}, "Of the image");
  add_choice(app, "--mode", s.mode,
             {{"nearest", Mode::nearest},
              {"linear", Mode::linear},
              {"cubic", Mode::cubic},
              {"bspline", Mode::bspline},
              {"spline", Mode::spline},
              {"lanczos", Mode::lanczos},
              {"area", Mode::area}},
             "The interpolation");
  add_choice(app, "--padding", s.padding,
             {{"zeros", Padding::zeros},
              {"border", Padding::border},
              {"reflection", Padding::reflection},
              {"circular", Padding::circular}},
             "What a sampler reads outside the image");
  add_number(app, "--fill", s.fill, -1e30, 1e30, "The value that zeros padding reads");
  app.add_flag("--align-corners", s.align_corners, "-1 and 1 are the centres of the outer pixels");
  add_choice(app, "--coords", s.coords, {{"normalized", Coords::normalized}, {"pixel", Coords::pixel}}, "Of the grid");
  add_choice(app, "--align", s.align,
             {{"half_pixel", Align::half_pixel}, {"corners", Align::corners}, {"asymmetric", Align::asymmetric}},
             "The convention of resize");
  app.add_flag("--antialias", s.antialias, "Widen the filter where the op shrinks");
  add_shape(app, "--window", s.window, "Of patches and conv");
  add_shape(app, "--stride", s.stride, "Between windows");
  add_shape(app, "--dilation", s.dilation, "Within a window");
  add_shape(app, "--pad", s.pad, "Zeros on both sides of the image");
  app.add_flag("--same", s.same, "Pad as TensorFlow's SAME does");
  add_number(app, "--filters", s.filters, 1, 1 << 20, "The output channels of conv");
  add_number(app, "--groups", s.groups, 1, 1 << 20, "The groups of conv");
}

void check(const CLI::App& app, const Request& request) {
  const Settings& s = request.settings;
  if (s.shape.size() < 3) throw Error("--shape: expected N, C and one to three spatial sizes, such as 1x3x64x64");
  if (!s.size.empty() && s.size.size() != s.shape.size() - 2) {
    throw Error("--size: expected as many sizes as --shape has after N and C");
  }
  const std::vector<std::string>& known = request.op->flags;
  for (const CLI::Option* flag : app.parse_order()) {
    if (flag->get_group() == op_options && std::find(known.begin(), known.end(), flag->get_name()) == known.end()) {
      throw Error(flag->get_name() + ": not an option of " + request.op->name);
    }
  }
}

// The result and, if asked for, its gradients: built but not run.
Tensors graph_of(const Workload& workload, Impl impl, bool backward) {
  if (!backward) return {workload.call(workload.inputs, impl)};
  Tensors leaves;
  for (const Tensor& input : workload.inputs) leaves.push_back(track(input));
  const Tensor output = workload.call(leaves, impl);
  const Tensor cotangent = rand(output.shape(), output.dtype());
  eval({cotangent});
  Tensors outputs = vjp(output, leaves, cotangent);
  outputs.insert(outputs.begin(), output);
  return outputs;
}

void write_dot(const std::string& file, const Tensors& outputs) {
  if (file.empty() || file == "-") {
    std::cout << to_dot(outputs);
  } else if (!(std::ofstream(file) << to_dot(outputs) << std::flush)) {
    throw Error(file + ": cannot be written");
  }
}

// The unfused form is the first of each comparison, and agrees with itself.
std::vector<Comparison::Result> as_reference(std::vector<Comparison::Result> results) {
  for (Comparison::Result& result : results) {
    result.closeness.ok = true;
    result.closeness.largest_error = 0;
    result.second_error = result.first_error;
  }
  return results;
}

Report measure(const Request& request, const Workload& workload) {
  const Function composed = workload.in_form(Impl::composed), fused = workload.in_form(Impl::fused);
  const Tolerance tolerance = request.tolerance < 0 ? Tolerance{} : Tolerance{request.tolerance};
  const auto against_unfused = [&](const Function& form, int repeats) {
    return compare(composed, form, workload.inputs,
                   {request.backward, repeats, Backend::reference, request.backend, tolerance});
  };
  const Comparison timed = compare(composed, fused, workload.inputs,
                                   {.backward = request.backward, .repeats = request.repeats, .against_f64 = false});
  const Comparison first = against_unfused(composed, std::min(request.repeats, reference_repeats));
  const Comparison second = against_unfused(fused, 1);

  const auto is_chosen = [&](const auto& named) { return named.second == request.backend; };
  const std::string backend = std::find_if(backends().begin(), backends().end(), is_chosen)->first;
  const auto plan = [&](Impl impl) {
    return request.explain ? explain(graph_of(workload, impl, request.backward)) : "";
  };
  return {request.op->name,
          workload,
          request.backward,
          {{"unfused", "reference", first.first, "", as_reference(first.results)},
           {"composed", backend, timed.first, plan(Impl::composed), first.results},
           {"fused", backend, timed.second, plan(Impl::fused), second.results}}};
}

}  // namespace

int main(int argc, char** argv) {
  return example::run_main("weft-compare", [&] {
    CLI::App app("Runs an op unfused, composed and fused, and compares results, time and memory.", "weft-compare");
    Request request;
    declare_flags(app, request);
    if (!example::parse(app, argc, argv)) return 0;
    check(app, request);

    const BackendScope scope(request.backend);
    if (request.threads != 0) set_num_threads(request.threads);
    manual_seed(request.seed);
    const Workload workload = request.op->make(request.settings);
    eval(workload.inputs);
    if (app.count("--dot") != 0) {
      write_dot(request.dot_file, graph_of(workload, Impl::composed, request.backward));
      return 0;
    }
    const Report report = measure(request, workload);
    (request.json ? print_json : print_table)(std::cout, report);
    return request.check && !report.agrees() ? 1 : 0;
  });
}
