// Files that releases wrote, which every later one must open whole. They are never written again: a new format gets
// a new file beside them. In each, "saved." is a checkpoint after two steps and "next." the state one step later.
#include <string>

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

NamedTensors stored_under(const std::string& prefix) {
  NamedTensors found;
  for (const auto& [name, value] : io::load_safetensors(WEFT_TEST_DATA "/training/stored-0.1.safetensors")) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = value;
  }
  return found;
}

void check_state(const NamedTensors& actual, const std::string& prefix, double tolerance) {
  const NamedTensors expected = stored_under(prefix);
  REQUIRE(actual.size() == expected.size());
  for (const auto& [name, value] : expected) check_close(actual.at(name), value, tolerance);
}

void check_resumes(const std::string& kind, EveryLayer& model, Optimizer& optimizer) {
  model.load_state(stored_under(kind + ".saved.model."));
  optimizer.load_state(stored_under(kind + ".saved.optimizer."));
  check_state(model.state(), kind + ".saved.model.", 0);
  check_state(optimizer.state(), kind + ".saved.optimizer.", 0);
  optimizer.step(model.loss());
  check_state(model.state(), kind + ".next.model.", 1e-5);
  check_state(optimizer.state(), kind + ".next.optimizer.", 1e-5);
}

}  // namespace

TEST_CASE("checkpoints of release 0.1 open whole, and training goes on from them") {
  EveryLayer model;
  Adam adam(model.parameters());
  check_resumes("adam", model, adam);
  Sgd sgd(model.parameters(), {.momentum = 0.9});
  check_resumes("sgd", model, sgd);
}
