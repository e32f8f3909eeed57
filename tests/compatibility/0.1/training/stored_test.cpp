// Files that releases wrote, which every later one must open whole. They are never written again: a new format gets
// a new file beside them. In each, "saved." is a checkpoint after two steps and "next." the state one step later.
#include "states.hpp"
#include "support/tensors.hpp"

using namespace weft;
using namespace weft::test;

namespace {

struct EveryLayer : nn::Module {
  nn::Conv conv = add("conv", nn::Conv(1, 2, {2, 2}));
  nn::LayerNorm norm = add("norm", nn::LayerNorm(8));
  nn::Linear head = add("head", nn::Linear(8, 3));
  Parameter gain = add("gain", Parameter(ones({}, DType::f64)));

  Tensor loss() const {
    return mean(square(gain * head(norm(flatten(conv(sin(reshape(arange(18), {2, 1, 3, 3}))), 1))) - 1));
  }
};

void check_resumes(const NamedTensors& stored, EveryLayer& model, Optimizer& optimizer) {
  model.load_state(under("saved.model.", stored));
  optimizer.load_state(under("saved.optimizer.", stored));
  check_same(model.state(), under("saved.model.", stored));
  check_same(optimizer.state(), under("saved.optimizer.", stored));
  optimizer.step(model.loss());
  check_same(model.state(), under("next.model.", stored), 1e-5);
  check_same(optimizer.state(), under("next.optimizer.", stored), 1e-5);
}

}  // namespace

TEST_CASE("checkpoints of release 0.1 open whole, and training goes on from them") {
  const NamedTensors stored = io::load_safetensors(WEFT_TEST_DATA "/training/stored-0.1.safetensors");
  EveryLayer model;
  Adam adam(model.parameters());
  check_resumes(under("adam.", stored), model, adam);
  Sgd sgd(model.parameters(), {.momentum = 0.9});
  check_resumes(under("sgd.", stored), model, sgd);
}
