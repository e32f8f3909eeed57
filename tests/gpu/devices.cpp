#include "gpu/devices.hpp"

#include <cstdlib>
#include <optional>
#include <set>

#include "backends/gpu/device.hpp"
#include "backends/gpu/runtime/nvrtc.hpp"

namespace weft::test {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

void compile_for_cuda() {
#ifdef WEFT_HAS_CUDA
  std::optional<gpu::Nvrtc> compiler;
  try {
    compiler.emplace(90, 13);
  } catch (const Error& error) {
    WARN("the sources were not compiled for CUDA: " << error.what());
    return;
  }
  static std::set<std::string> compiled;
  for (const std::string& source : gpu::cached_sources(Backend::opencl)) {
    if (compiled.insert(source).second) CHECK(compiler->compile(source).starts_with("\177ELF"));
  }
#endif
}

}  // namespace

bool runs_in_full() { return variable("WEFT_TEST_GPU") == "full"; }

void on_each_device(const std::function<void(Backend)>& test) {
  const std::string named = variable("WEFT_BACKEND");
  const bool is_named = named == "opencl" || named == "cuda";
  bool has_run = false;
  for (const auto& [backend, name] : {std::pair(Backend::opencl, "opencl"), std::pair(Backend::cuda, "cuda")}) {
    if (is_named ? named != name : !is_available(backend)) continue;
    INFO("on " << name);
    const BackendScope use(backend);
    test(backend);
    has_run = true;
    if (backend == Backend::opencl && !is_available(Backend::cuda)) compile_for_cuda();
  }
  if (has_run) return;
  if (!variable("CI").empty() || !variable("WEFT_TEST_GPU").empty()) FAIL("there is no OpenCL or CUDA device");
  WARN("skipped: there is no OpenCL or CUDA device");
}

void check_against_reference(const std::function<Tensors(Impl)>& build, double tolerance, Impl impl) {
  const Tensors actual = build(impl);
  eval(actual);
  const BackendScope use(Backend::reference);
  const Tensors expected = build(Impl::composed);
  eval(expected);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i);
    check_close(actual[i], expected[i], actual[i].dtype() >= DType::f32 ? tolerance : 0);
  }
}

void check_on_whole_numbers(const Function& f, const std::vector<Shape>& shapes, DType dtype) {
  const auto outputs = [&] {
    std::mt19937 random(1);
    const auto whole = [&](const Shape& shape) {
      const BackendScope use(Backend::cpu);
      return evaluated(cast(round(2 * uniform(random, shape)), dtype));
    };
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(dtype >= DType::f32 ? track(whole(shape)) : whole(shape));
    const Tensor result = f(inputs);
    Tensors all = result.is_tracked() ? vjp(result, inputs, whole(result.shape())) : Tensors();
    all.push_back(result);
    eval(all);
    return all;
  };
  const Tensors actual = outputs();
  const BackendScope use(Backend::cpu);
  const Tensors expected = outputs();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    INFO("output " << i << ", of the gradients and then the result");
    check_close(actual[i], expected[i]);
  }
}

Tensors with_gradients(const Function& f, const Tensors& inputs) {
  Tensors arguments, tracked;
  for (const Tensor& input : inputs) {
    const bool is_floating = input.dtype() >= DType::f32;
    arguments.push_back(is_floating ? track(input) : input);
    if (is_floating) tracked.push_back(arguments.back());
  }
  const Tensor result = f(arguments);
  if (!result.is_tracked()) return {result};
  std::mt19937 random(1);
  Tensors all = vjp(result, tracked, uniform(random, result.shape(), result.dtype()));
  all.insert(all.begin(), result);
  return all;
}

}  // namespace weft::test
