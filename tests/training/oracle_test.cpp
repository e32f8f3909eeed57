// Against the values that tests/oracle/training_values.py wrote.
#include <cmath>

#include "states.hpp"

using namespace weft;
using namespace weft::test;

namespace {

const NamedTensors& recorded() {
  static const NamedTensors all = io::load_safetensors(WEFT_TEST_DATA "/oracle/training.safetensors");
  return all;
}

Tensor in_a_row(Tensors parts) {
  for (Tensor& part : parts) part = flatten(part);
  return concat(parts);
}
Tensor in_a_row(const nn::LSTMResult& result) { return in_a_row(Tensors{result.output, result.hidden, result.cell}); }
Tensor in_a_row(const nn::GRUResult& result) { return in_a_row(Tensors{result.output, result.hidden}); }

struct LayerCheck {
  DType dtype;

  template <class Layer, class Run>
  void operator()(const std::string& name, Layer layer, const Run& run) const {
    INFO(name << " in " << dtype);
    NamedTensors arrays = under(name + ".", recorded());
    for (auto& [key, array] : arrays) {
      if (array.dtype() == DType::f64) array = cast(array, dtype);
    }
    const double tolerance = dtype == DType::f64 ? 1e-9 : 1e-4;
    layer.load_state(under("state.", arrays));
    const Tensor x = track(arrays.at("in")), out = run(layer, x), loss = sum(out * arrays.at("cot"));
    check_close(out, arrays.at("out"), tolerance);
    check_close(grad(loss, {x})[0], arrays.at("grad_in"), tolerance);
    for (const auto& [key, parameter] : layer.named_parameters())
      check_close(grad(loss, {parameter})[0], arrays.at("grad." + key), tolerance);
    check_same(layer.state(), under("after.", arrays), tolerance);
    layer.set_training(false);
    check_close(run(layer, x), arrays.at("eval"), tolerance);
  }

  template <class Layer>
  void operator()(const std::string& name, const Layer& layer) const {
    (*this)(name, layer, [](const Layer& own, const Tensor& x) { return own(x); });
  }
};

TEST_CASE("layers load PyTorch's state, and give its results, gradients and statistics") {
  using namespace nn;
  using X = const Tensor&;
  const BackendScope use(GENERATE(Backend::cpu, Backend::reference));
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const LayerCheck check = {dtype};
  check("linear", Linear(3, 2, {.bias = false, .dtype = dtype}));
  check("conv", Conv(2, 3, {2, 2}, {}, {.bias = false, .dtype = dtype}));
  check("conv_transpose", ConvTranspose(4, 2, {3, 3}, {.stride = 2, .groups = 2}, {.dtype = dtype}));
  check("embedding", Embedding(4, 3, {.padding_idx = 1, .dtype = dtype}),
        [](auto& layer, X x) { return layer(cast(clamp(x, 0, 3), DType::i32)); });
  check("layer_norm", LayerNorm(5, {.epsilon = 1e-2, .bias = false, .dtype = dtype}));
  check("group_norm", GroupNorm(2, 4, {.dtype = dtype}));
  check("instance_norm", InstanceNorm(2));
  check("instance_norm_affine", InstanceNorm(2, {.affine = true, .dtype = dtype}));
  check("rms_norm", RMSNorm(5, {.dtype = dtype}));
  check("batch_norm_0d", BatchNorm(3, {.dtype = dtype}));
  check("batch_norm_1d", BatchNorm(3, {.affine = false, .dtype = dtype}));
  check("batch_norm_2d", BatchNorm(2, {.epsilon = 1e-3, .momentum = 0.3, .dtype = dtype}));
  check("batch_norm_3d", BatchNorm(2, {.dtype = dtype}));
  check("batch_norm_twice", BatchNorm(3, {.dtype = dtype}), [](auto& layer, X x) {
    const Tensor first = layer(x);
    return first * layer(x * x);
  });
  check("sequential",
        Sequential(Linear(3, 4, {.dtype = dtype}), weft::tanh, Sequential(Linear(4, 2, {.dtype = dtype}))));
  check("attention", MultiheadAttention(6, 2, {.dtype = dtype}));
  check("attention_causal", MultiheadAttention(6, 3, {.bias = false, .dtype = dtype}),
        [](auto& layer, X x) { return layer(x, {.causal = true}); });
  check("attention_cross", MultiheadAttention(6, 2, {.batch_first = true, .dtype = dtype}), [](auto& layer, X x) {
    return layer(x, slice(x, 1, 1), sin(slice(x, 1, 0, 3)),
                 {.attn_mask = triu(ones({4, 3}, DType::boolean), 1),
                  .key_padding_mask = tensor({0, 0, 1, 0, 1, 0}, {2, 3}, DType::boolean)});
  });
  const auto whole = [](auto& layer, X x) { return in_a_row(layer(x)); };
  const RecurrentOptions deep = {
      .num_layers = 2, .bias = false, .batch_first = true, .bidirectional = true, .dtype = dtype};
  check("lstm", LSTM(3, 2, {.dtype = dtype}), whole);
  check("gru", GRU(3, 2, {.dtype = dtype}), whole);
  check("lstm_deep", LSTM(3, 2, deep), whole);
  check("gru_deep", GRU(3, 2, deep), whole);
  check("lstm_state", LSTM(3, 3, {.dtype = dtype}),
        [](auto& layer, X x) { return in_a_row(layer(x, slice(x, 0, 0, 1), slice(x, 0, 1, 2))); });
  check("gru_state", GRU(3, 3, {.dtype = dtype}),
        [](auto& layer, X x) { return in_a_row(layer(x, slice(x, 0, 0, 1))); });
}

struct Bowl {
  Parameter a{tensor({-0.5, 0.3, 0.8}, 3, DType::f64)}, b{tensor({0.4, -0.2}, 2, DType::f64)};

  Tensor loss() const {
    return sum(square(slice(a, 0, 1) - square(slice(a, 0, 0, -1)))) + sum(square(1 - a)) * (1 + sum(square(b))) +
           sum(sin(b));
  }
  Tensor position() const { return concat({a.value(), b.value()}); }
};

Tensor recorded_point(const std::string& path, int step) { return select(recorded().at("path." + path), 0, step); }

/// Each step is taken by a new optimiser, which has loaded the state of the last.
template <class Make>
void check_path(const std::string& name, const Make& make, int thaws_at = 0) {
  INFO(name);
  Bowl bowl;
  NamedTensors state = make(bowl).state();
  for (int step = 0; step < 8; ++step) {
    auto optimizer = make(bowl);
    optimizer.load_state(state);
    bowl.b.set_frozen(step < thaws_at);
    if constexpr (std::is_same_v<decltype(optimizer), LBFGS>) {
      optimizer.step([&] { return bowl.loss(); });
    } else {
      optimizer.step(bowl.loss());
    }
    check_close(bowl.position(), recorded_point(name, step), 1e-9);
    state = optimizer.state();
  }
}

TEST_CASE("optimisers, groups and schedules follow PyTorch's paths, through a checkpoint at every step") {
  check_path("nesterov", [](Bowl& p) {
    return Sgd({p.a, p.b}, {.learning_rate = 0.02, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
  });
  check_path("rmsprop", [](Bowl& p) { return RMSprop({p.a, p.b}); });
  check_path("rmsprop_all", [](Bowl& p) {
    return RMSprop(
        {p.a, p.b},
        {.learning_rate = 0.02, .alpha = 0.9, .epsilon = 1e-3, .weight_decay = 0.1, .momentum = 0.5, .centered = true});
  });
  check_path("groups", [](Bowl& p) {
    Adam adam({p.a}, {.learning_rate = 0.05, .weight_decay = 0.3});
    adam.add_group({p.b}, {.learning_rate = 0.2, .weight_decay = 0});
    adam.set_schedule(step_schedule(3, 0.5));
    return adam;
  });
  check_path("thawed", [](Bowl& p) { return Adam({p.a, p.b}, {.learning_rate = 0.05, .weight_decay = 0.3}); }, 3);
  const auto scheduled = [](const RateSchedule& schedule) {
    return [=](Bowl& p) {
      Sgd sgd({p.a, p.b}, {.learning_rate = 0.05});
      sgd.set_schedule(schedule);
      return sgd;
    };
  };
  check_path("cosine", scheduled(cosine_schedule(8, 0.1)));
  check_path("warmup", scheduled(warmup_schedule(3, cosine_schedule(5))));
  check_path("lbfgs",
             [](Bowl& p) { return LBFGS({p.a, p.b}, {.learning_rate = 0.5, .max_iter = 4, .history_size = 3}); });
}

TEST_CASE("L-BFGS with a line search finds PyTorch's minimum") {
  const Bowl bowl;
  const double before = bowl.loss().item();
  LBFGS lbfgs({bowl.a, bowl.b}, {.line_search = true});
  check_values(lbfgs.step([&] { return bowl.loss(); }), {before}, 1e-12);
  lbfgs.step([&] { return bowl.loss(); });
  check_close(bowl.position(), recorded_point("lbfgs_search", 7), 1e-4);
}

TEST_CASE("the moving average is PyTorch's, and swaps in and out") {
  const Bowl bowl;
  Sgd sgd({bowl.a, bowl.b}, {.learning_rate = 0.05});
  MovingAverage average({bowl.a, bowl.b}, 0.8);
  for (int step = 0; step < 8; ++step) {
    sgd.step(bowl.loss());
    const NamedTensors state = average.state();
    average = MovingAverage({bowl.a, bowl.b}, 0.8);
    average.load_state(state);
    average.update();
    check_close(concat(average.values()), recorded_point("average", step), 1e-12);
  }
  const Tensor own = bowl.position();
  average.swap();
  check_close(bowl.position(), concat(average.values()));
  check_error([&] { average.update(); }, {"MovingAverage:", "swap"});
  average.swap();
  check_close(bowl.position(), own);
}

}  // namespace
