// weft's side of the benchmark. It prints a line a pass, in the form that timing.py describes.
#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>
#include <thread>

#include "bench/measure.hpp"
#include "bench/passes.hpp"

namespace weft::bench {
namespace {

struct Settings {
  std::string stem, results, pass, impl = "fused", backend = "cpu";
  std::vector<std::string> names;
  int threads = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  double pixels = 1;
  bool serve = false, floor = false, profile = false;
  Effort effort;
};

const std::map<std::string, Form>& forms() {
  static const std::map<std::string, Form> all{{"fused", Form::fused},
                                               {"composed", Form::composed},
                                               {"lesson", Form::lesson},
                                               {"layers", Form::layers},
                                               {"bf16", Form::bf16}};
  return all;
}

const std::map<std::string, Backend>& backends() {
  static const std::map<std::string, Backend> all{
      {"cpu", Backend::cpu}, {"reference", Backend::reference}, {"opencl", Backend::opencl}, {"cuda", Backend::cuda}};
  return all;
}

void save_results(const Pass& pass, const std::string& stem) {
  NamedTensors named;
  for (const Tensor& x : pass.results()) named.emplace(std::to_string(named.size()), x);
  io::save_safetensors(stem + "." + pass.name + ".safetensors", named);
}

void measure(const cases::Case& workload, const Pass& pass, const Settings& settings, bool first_visit) {
  // Of the least time for a median, since there are hundreds of them. timing.py has the same.
  constexpr double plain_op_share = 0.1;
  const bool on_host = settings.backend == "cpu" || settings.backend == "reference";
  const auto call = [&] {
    Tensors outputs = pass.run();
    eval(outputs);
    // Asking for the data makes sure that no output is left as a view.
    for (const Tensor& x : outputs) {
      if (on_host && x.dtype() == DType::f32) static_cast<void>(x.data<float>());
    }
    return outputs;
  };
  std::cout << workload.name << ' ' << pass.name;
  const bool is_loop = workload.op == "loop";
  if (first_visit && is_loop) std::cout << " first_ms=" << median_ms(call, {.warm_up = 0, .calls = 1, .seconds = 0});
  if (first_visit && !settings.results.empty()) save_results(pass, settings.results);
  Effort effort = settings.effort;
  if (!first_visit || is_loop) effort.warm_up = 1;
  if (workload.op == "plain" || workload.op == "camera") effort.seconds *= plain_op_share;
  std::cout << " ms=" << median_ms(call, effort);

  reset_peak_bytes();
  const Stats before = stats();
  const std::size_t written = bytes_of(call());
  const Stats after = stats();
  const std::size_t held = bytes_of(pass.held());
  std::cout << " kernels=" << after.kernels - before.kernels << " peak_bytes=" << after.peak_bytes - before.live_bytes
            << " held_bytes=" << held;
  if (settings.floor && written > 0) {
    effort.seconds /= 10;
    std::cout << " floor_ms=" << memory_floor_ms(held, written, settings.threads, effort);
  }
  std::cout << '\n' << std::flush;
  if (settings.profile) {
    const ProfileScope profile;
    median_ms(call, effort);
    std::cerr << profile;
  }
}

void run(const Settings& settings) {
  set_num_threads(settings.threads);
  const BackendScope use(backends().at(settings.backend));
  const std::vector<cases::Case> workloads = cases::read_cases(settings.stem);
  std::string previous;
  std::vector<Pass> passes;
  const auto visit = [&](const std::string& name) {
    const bool first_visit = name != previous;
    const auto found = std::ranges::find(workloads, name, &cases::Case::name);
    if (found == workloads.end()) throw Error(settings.stem + ".tsv: expected the name of a workload, got " + name);
    if (first_visit) {
      passes = passes_of(settings.pixels == 1 ? *found : enlarged(*found, settings.pixels), forms().at(settings.impl));
      previous = name;
    }
    for (const Pass& pass : passes) {
      if (settings.pass.empty() || settings.pass == pass.name) measure(*found, pass, settings, first_visit);
    }
  };
  if (settings.serve) {
    for (std::string name; std::cout << '\n' << std::flush && std::getline(std::cin, name);) visit(name);
  } else if (settings.names.empty()) {
    for (const cases::Case& workload : workloads) visit(workload.name);
  } else {
    std::ranges::for_each(settings.names, visit);
  }
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) try {
  using namespace weft::bench;
  Settings settings;
  CLI::App app("Times weft on the workloads that workloads.py wrote.");
  app.option_defaults()->always_capture_default();
  app.add_option("stem", settings.stem, "The inputs: STEM.tsv and STEM.safetensors")->required();
  app.add_option("names", settings.names, "Workloads to time; all of them if none is named");
  app.add_option("-t,--threads", settings.threads)->check(CLI::PositiveNumber);
  app.add_option("--impl", settings.impl, "The form of the ops, or of the models")->check(CLI::IsMember(forms()));
  app.add_option("--backend", settings.backend)->check(CLI::IsMember(backends()));
  app.add_option("--pass", settings.pass, "Only this pass")->check(CLI::IsMember({"forward", "backward", "step"}));
  app.add_option("--pixels", settings.pixels, "Enlarge op workloads by this factor")->check(CLI::PositiveNumber);
  app.add_option("--calls", settings.effort.calls, "Least calls for a median")->check(CLI::PositiveNumber);
  app.add_option("--seconds", settings.effort.seconds, "Least time for a median");
  app.add_option("--results", settings.results, "Save what each pass computes as RESULTS.PASS.safetensors");
  app.add_flag("--floor", settings.floor, "Also time reading the inputs and writing the outputs once");
  app.add_flag("--profile", settings.profile, "Also print where the time goes");
  app.add_flag("--serve", settings.serve, "Take names from standard input; an empty line asks for the next");
  CLI11_PARSE(app, argc, argv);
  run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "weft_bench: " << error.what() << '\n';
  return 1;
}
