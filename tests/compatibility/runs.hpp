// The training runs whose checkpoints the releases stored. Changing one would part it from its files.
#pragma once

#include <weft/weft.hpp>

namespace weft::test {

struct ModelOf01 : nn::Module {
  nn::Conv conv = add("conv", nn::Conv(1, 2, {2, 2}));
  nn::LayerNorm norm = add("norm", nn::LayerNorm(8));
  nn::Linear head = add("head", nn::Linear(8, 3));
  Parameter gain = add("gain", Parameter(ones({}, DType::f64)));

  Tensor loss() const {
    return mean(square(gain * head(norm(flatten(conv(sin(reshape(arange(18), {2, 1, 3, 3}))), 1))) - 1));
  }
};

struct ModelOf02 : nn::Module {
  nn::Linear body = add("body", nn::Linear(4, 6, {.bias = false}));
  nn::BatchNorm norm = add("norm", nn::BatchNorm(6));
  nn::Linear head = add("head", nn::Linear(6, 2));
  nn::Buffer target = add("target", nn::Buffer(tensor({1, -1}, 2, DType::i32)));

  Tensor loss(const Tensor& x) const { return mean(square(head(tanh(norm(body(x)))) - target)); }
};

/// Calls visit(name, model, optimizer) for each optimiser of 0.2. The head is a group, with a rate of its own.
template <class Visit>
void for_each_optimizer_of_02(const Visit& visit) {
  const auto run = [&]<class Kind, class Options>(const char* name, std::type_identity<Kind>, const Options& options) {
    ModelOf02 model;
    Kind optimizer({model.body.weight, model.norm.weight, model.norm.bias}, options);
    optimizer.add_group(model.head.parameters(), {.learning_rate = 0.02, .weight_decay = 0.1});
    optimizer.set_schedule(warmup_schedule(8));
    visit(std::string(name), model, optimizer);
  };
  run("sgd", std::type_identity<Sgd>(), SgdOptions{.learning_rate = 0.1});
  run("nesterov", std::type_identity<Sgd>(), SgdOptions{.learning_rate = 0.1, .momentum = 0.9, .nesterov = true});
  run("adam", std::type_identity<Adam>(), AdamOptions{.learning_rate = 0.05, .weight_decay = 0.01});
  run("rmsprop", std::type_identity<RMSprop>(), RMSpropOptions{});
  run("centered", std::type_identity<RMSprop>(), RMSpropOptions{.momentum = 0.5, .centered = true});
}

inline void step_of_02(const ModelOf02& model, Optimizer& optimizer, MovingAverage& average) {
  optimizer.step(model.loss(rand({8, 4})));
  average.update();
}

inline constexpr LBFGSOptions lbfgs_options_of_02 = {.max_iter = 4, .line_search = true};

inline void step_of_02(const Parameter& x, LBFGS& lbfgs) {
  lbfgs.step([&] { return sum(square(1 - x)) + 10 * sum(square(slice(x, 0, 1) - square(slice(x, 0, 0, -1)))); });
}

}  // namespace weft::test
