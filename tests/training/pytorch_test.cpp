// Against the values that pytorch_values.py wrote.
#include <map>
#include <string>

#include "states.hpp"
#include "stn.hpp"
#include "support/tensors.hpp"

using namespace weft;
using namespace weft::test;

namespace {

/// The arrays whose names start with `prefix`, without it, and in `dtype` if they are floating.
NamedTensors expected_under(const std::string& prefix, DType dtype) {
  static const NamedTensors all = io::load_safetensors(WEFT_TEST_DATA "/training/pytorch.safetensors");
  NamedTensors part = under(prefix, all);
  for (auto& [name, x] : part) {
    if (x.dtype() >= DType::f32) x = cast(x, dtype);
  }
  return part;
}

double tolerance_of(DType dtype) { return dtype == DType::f64 ? 1e-9 : 1e-4; }

std::map<std::string, Function> functions() {
  using In = const Tensors&;
  std::map<std::string, Function> table = {
      {"mse_loss", [](In x) { return mse_loss(x[0], x[1]); }},
      {"l1_loss", [](In x) { return l1_loss(x[0], x[1]); }},
      {"masked_mean", [](In x) { return masked_mean(x[0], x[1]); }},
      {"layer_norm", [](In x) { return layer_norm(x[0], 1e-3); }},
      {"box_filter_even", [](In x) { return box_filter(x[0], 4, Padding::circular); }},
      {"gaussian_blur_border", [](In x) { return gaussian_blur(x[0], 1.3, Padding::border); }},
  };
  for (const std::string form : {"", "_one", "_map", "_soft"}) {
    table["cross_entropy" + form] = [](In x) { return cross_entropy(x[0], x[1]); };
  }
  for (const std::string rank : {"_1d", "_2d", "_3d"}) {
    table["box_filter" + rank] = [](In x) { return box_filter(x[0], 5); };
    table["gaussian_blur" + rank] = [](In x) { return gaussian_blur(x[0], 0.8); };
    table["local_ncc" + rank] = [](In x) { return local_ncc(x[0], x[1], 3); };
    table["ssim" + rank] = [](In x) { return ssim(x[0], x[1], 5); };
    table["smoothness" + rank] = [](In x) { return smoothness(x[0]); };
    table["jacobian_determinant" + rank] = [](In x) { return jacobian_determinant(x[0]); };
    if (rank != "_1d") table["integrate_velocity" + rank] = [](In x) { return integrate_velocity(x[0], 4); };
  }
  return table;
}

Tensors inputs_of(const NamedTensors& arrays) {
  Tensors inputs;
  for (const auto& [name, x] : arrays) {
    if (name.starts_with("in")) inputs.push_back(x.dtype() >= DType::f32 ? track(x) : x);
  }
  return inputs;
}

Optimizer optimizer_named(const std::string& name, const Parameters& parameters) {
  if (name == "sgd_momentum") return Sgd(parameters, {.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.05});
  if (name == "adam") return Adam(parameters, {.learning_rate = 0.1});
  if (name == "adam_decay") return Adam(parameters, {0.1, 0.8, 0.9, 1e-3, 0.2});
  return Sgd(parameters, {.learning_rate = 0.1});
}

}  // namespace

TEST_CASE("losses and filters give PyTorch's values and gradients") {
  const BackendScope scope(GENERATE(Backend::reference, Backend::cpu));
  const DType dtype = GENERATE(DType::f32, DType::f64);
  for (const auto& [name, f] : functions()) {
    INFO(name << (dtype == DType::f32 ? " in f32" : " in f64"));
    const NamedTensors arrays = expected_under(name + ".", dtype);
    const Tensors inputs = inputs_of(arrays);
    const Tensor output = f(inputs);
    check_close(output, arrays.at("out"), tolerance_of(dtype));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].is_tracked()) continue;
      check_close(vjp(output, {inputs[i]}, arrays.at("cot"))[0], arrays.at("grad" + std::to_string(i)),
                  tolerance_of(dtype));
    }
  }
}

TEST_CASE("losses pass gradcheck to order 2") {
  for (const auto& [name, f] : functions()) {
    if (name.ends_with("_3d") || name.starts_with("box") || name.starts_with("gaussian")) continue;
    const GradcheckReport report = gradcheck(f, inputs_of(expected_under(name + ".", DType::f64)), {.order = 2});
    INFO(name << ": " << report);
    CHECK(report.ok);
    CHECK(report.checked > 10 * report.kinks);
  }
}

TEST_CASE("ten steps of each optimiser end where PyTorch's do") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const NamedTensors fit = expected_under("fit.", dtype);
  for (const std::string name : {"sgd", "sgd_momentum", "sgd_clipped", "adam", "adam_decay"}) {
    INFO(name);
    const Parameter weight(fit.at("weight")), bias(fit.at("bias"));
    const Parameters parameters = {weight, bias};
    Optimizer optimizer = optimizer_named(name, parameters);
    for (int step = 0; step < 10; ++step) {
      if (step == 5) optimizer.set_learning_rate(0.05);
      const Tensor loss = mse_loss(tanh(matmul(fit.at("x"), weight) + bias), fit.at("y"));
      if (name == "sgd_clipped") {
        optimizer.apply(clip_by_norm(grad(loss, parameters), 0.1));
      } else {
        optimizer.step(loss);
      }
    }
    const NamedTensors expected = expected_under(name + ".", dtype);
    check_close(weight.value(), expected.at("weight"), tolerance_of(dtype));
    check_close(bias.value(), expected.at("bias"), tolerance_of(dtype));

    const NamedTensors state = optimizer.state(), moments = expected_under(name + ".state.", dtype);
    CHECK(under("0.", state).size() + under("1.", state).size() == moments.size());
    check_close(state.at("step"), full({}, 10, DType::i64));
    check_close(state.at("learning_rate"), full({}, 0.05, DType::f64));
    for (const auto& [key, moment] : moments) check_close(state.at(key), moment, tolerance_of(dtype));
  }
}

TEST_CASE("PyTorch's state dict of the spatial transformer gives the same logits and gradient") {
  example::SpatialTransformer network;
  network.load_state(expected_under("stn.state.", DType::f32));
  const NamedTensors expected = expected_under("stn.", DType::f32);
  const Tensor logits = network(expected.at("pixels") / 255);
  check_close(logits, expected.at("logits"), 1e-6);

  const Tensor gradient = grad(cross_entropy(logits, expected.at("labels")), network.parameters())[0];
  const Tensor largest = max(abs(expected.at("first_gradient")));
  check_close(gradient / largest, expected.at("first_gradient") / largest, 1e-4);
}
