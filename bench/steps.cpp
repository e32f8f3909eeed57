#include <cmath>
#include <memory>

#include "bench/passes.hpp"
#include "examples/models/stn.hpp"

namespace weft::bench {
namespace {

struct Tiny : nn::Module {
  nn::Linear first = add("first", nn::Linear(16, 32));
  nn::Linear second = add("second", nn::Linear(32, 32));
  nn::Linear last = add("last", nn::Linear(32, 1));
  Tensor operator()(const Tensor& x) const { return last(tanh(second(tanh(first(x))))); }
};

}  // namespace

Tensor shared_weight(const Shape& shape, double offset) {
  std::vector<float> values(zeros(shape).numel());
  const double fan_in = static_cast<double>(values.size()) / static_cast<double>(shape[0]);
  const double scale = shape.size() == 1 ? 0.05 : 1 / std::sqrt(fan_in);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(offset + scale * std::sin(static_cast<double>(i * i + 1)));
  }
  return from_data(values, shape);
}

Parameters with_shared_weights(Parameters parameters) {
  for (Parameter& parameter : parameters) parameter.assign(shared_weight(parameter.shape()));
  return parameters;
}

Pass adam_step(const Tensors& data, const Parameters& parameters, const std::function<Tensor()>& loss, double rate) {
  const auto adam = std::make_shared<Adam>(parameters, AdamOptions{.learning_rate = rate});
  const auto held = [=] {
    Tensors all = data;
    for (const Parameter& parameter : parameters) all.push_back(parameter.value());
    for (const auto& entry : adam->state()) all.push_back(entry.second);
    return all;
  };
  const auto run = [=] {
    adam->step(loss());
    return Tensors{};
  };
  const auto results = [=] {
    const Tensor value = loss();
    Tensors outputs = grad(value, parameters);
    outputs.insert(outputs.begin(), value);
    eval(outputs);
    return outputs;
  };
  return {"step", held, run, results};
}

Pass training_step(const cases::Case& workload) {
  const Tensors in = workload.numbered("in");
  if (workload.name == "step_stn") {
    const example::SpatialTransformer net;
    return adam_step(in, with_shared_weights(net.parameters()), [=] { return cross_entropy(net(in[0]), in[1]); });
  }
  if (workload.name == "step_tiny") {
    const Tiny net;
    return adam_step(in, with_shared_weights(net.parameters()), [=] { return mse_loss(net(in[0]), in[1]); });
  }
  const Tensor& fixed = in.at(0);
  const Tensor& moving = in.at(1);
  const Parameter velocity(in.at(2));
  const Shape shape = fixed.shape();
  const Shape size = std::vector<std::int64_t>(shape.begin() + 2, shape.end());
  return adam_step({fixed, moving}, {velocity}, [=] {
    const Tensor flow = resize_flow(integrate_velocity(velocity), size);
    return smoothness(velocity) - mean(local_ncc(fixed, flow_sample(moving, flow)));
  });
}

}  // namespace weft::bench
