// Every public declaration of autodiff, training, backends and files, called once as a user would.
#include <algorithm>
#include <fstream>
#include <sstream>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

static_assert(!std::is_copy_constructible_v<BackendScope> && std::has_virtual_destructor_v<Optimizer>);

Tensor cube(const Tensors& x) { return x[0] * x[0] * x[0]; }

template <class T>
std::string printed(const T& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

struct Network : nn::Module {
  nn::Conv filter = add("filter", nn::Conv(1, 2, {3, 3}, {.same = true}));
  nn::LayerNorm norm = add("norm", nn::LayerNorm(8));
  nn::Dropout drop = add("drop", nn::Dropout(0.5));
  nn::Linear head = add("head", nn::Linear(8, 3));
  Parameter scale = add("scale", Parameter(ones({})));
  Tensor operator()(const Tensor& x) const { return scale * head(drop(norm(flatten(filter(x), 1)))); }
};

TEST_CASE("derivatives") {
  const Tensor x = track(tensor({2}, {}));
  CHECK((x.is_tracked() && !detach(x).is_tracked()));
  check_values(grad(cube({x}), {x})[0], {12});
  check_values(vjp(cube({x}), {x}, full({}, 2))[0], {24});
  check_values(jvp(cube, {x}, {full({}, 3)}), {36});

  const GradcheckReport report = gradcheck(cube, {x}, {.order = 1, .step = 1e-6, .tolerance = 1e-5});
  CHECK((report && report.ok && report.checked == 1 && report.kinks == 0 && report.worst_error < 1e-5));
  CHECK((report.input <= 0 && report.element <= 0 && report.analytic == Approx(report.numeric)));
  CHECK(!printed(report).empty());

  const CustomOp copy(
      OpDefinition{.name = "copy",
                   .composed = [](const Tensors& in) { return in[0] * 1; },
                   .backward = [](const Tensors&, const Tensor& cotangent) { return Tensors{cotangent}; },
                   .forward_kernel =
                       [](const ForwardArguments& arguments) {
                         std::ranges::copy(arguments.input<float>(0), arguments.output<float>().begin());
                       }});
  check_values(copy({x}, Impl::fused), {2});
  check_values(grad(copy({x}), {x})[0], {1});
}

TEST_CASE("parameters and optimisers") {
  Parameter p(zeros({}));
  p.assign(full({}, 3));
  CHECK((p.shape().empty() && p.dtype() == DType::f32 && Tensor(p).is_tracked() && !p.value().is_tracked()));
  check_values(grad(p * p, {p})[0], {6});
  check_values(clip_by_norm(grad(p * p, Parameters{p}), 2)[0], {2}, 1e-5);

  Sgd sgd({p}, {.learning_rate = 0.25, .momentum = 0, .weight_decay = 0});
  const Tensor doubled = p * 2;
  sgd.step(p * p, {doubled});
  CHECK((doubled.is_evaluated() && p.value().item() == 1.5));
  Adam adam({p}, {.learning_rate = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .weight_decay = 0});
  Optimizer& optimizer = adam;
  optimizer.load_state(optimizer.state());
  optimizer.set_learning_rate(0.5);
  optimizer.apply({ones({})});
  check_values(p, {1}, 1e-5);

  const Batches epoch = batches({arange(3)}, 2, false);
  Batches::Iterator at = epoch.begin();
  check_values((*++at)[0], {2});
  CHECK((epoch.size() == 2 && ++at == epoch.end()));
}

TEST_CASE("layers") {
  Network first;
  Network second;
  CHECK((first.is_training() && first.parameters().size() == 7 && first.state().contains("head.weight")));
  CHECK((first.filter.weight.shape() == Shape{2, 1, 3, 3} && first.filter.bias.shape() == Shape{2}));
  CHECK((first.norm.weight.shape() == Shape{8} && first.norm.bias.shape() == Shape{8}));
  CHECK((first.head.weight.shape() == Shape{3, 8} && first.head.bias.shape() == Shape{3}));
  second.load_state(first.state());
  first.set_training(false);
  second.set_training(false);
  const Tensor x = rand({1, 1, 2, 2});
  check_close(first(x), second(x));
}

TEST_CASE("backends and comparing") {
  CHECK((is_available(Backend::reference) && is_available(Backend::cpu)));
  const BackendScope use(Backend::cpu);
  set_num_threads(2);
  const Tensor y = exp(rand(1000));
  CHECK((!explain({y}).empty() && to_dot({y}).starts_with("digraph")));
  reset_peak_bytes();
  const Stats before = stats();
  eval({y});
  const Stats after = stats();
  CHECK((after.kernels > before.kernels && after.native_kernels == before.native_kernels && after.plans_built > 0));
  CHECK((after.live_bytes >= 4000 && after.peak_bytes >= after.live_bytes));

  const Comparison result =
      compare(cube, cube, {y},
              {.backward = true, .repeats = 1, .first_backend = Backend::reference, .second_backend = Backend::cpu});
  for (const Comparison::Side& side : {result.first, result.second}) {
    CHECK((side.forward_ms >= 0 && side.backward_ms >= 0 && side.kernels > 0 && side.peak_bytes > 0));
  }
  CHECK((result.results.at(0).closeness.largest_error < 1e-4 && result.results.at(1).closeness.largest_error < 1e-4 &&
         !printed(result).empty()));
}

TEST_CASE("files") {
  const io::Path folder = std::filesystem::temp_directory_path() / ("weft-api-" + printed(std::random_device()()));
  std::filesystem::create_directory(folder);
  const Tensor x = tensor({0, 1}, {1, 1, 1, 2});
  io::save_npy(folder / "x.npy", x);
  check_close(io::load_npy(folder / "x.npy"), x);
  check_error([&] { io::load_npz(folder / "absent.npz"); }, {"absent.npz"});
  io::save_safetensors(folder / "x.safetensors", NamedTensors{{"x", x}});
  check_close(io::load_safetensors(folder / "x.safetensors").at("x"), x);
  std::ofstream(folder / "x.idx") << std::string("\0\0\x08\x01\0\0\0\x01\x07", 9);
  check_values(io::load_idx(folder / "x.idx"), {7});
  io::save_image(folder / "x.png", x);
  check_close(io::load_image(folder / "x.png"), x);
  io::save_nifti(folder / "x.nii", io::Volume{.data = unsqueeze(x, 0), .affine = eye(4, 4, DType::f64)});
  check_close(io::load_nifti(folder / "x.nii").data, unsqueeze(x, 0));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace weft::test
