// Checkpoints that releases wrote, which every later one must open whole. In each, "saved." is the state after a few
// steps, and "next." the state one step later.
#include "compatibility/runs.hpp"
#include "training/states.hpp"

namespace weft::test {
namespace {

/// A later release may save more.
void check_holds(const NamedTensors& state, const NamedTensors& stored, double tolerance = 0) {
  REQUIRE(!stored.empty());
  for (const auto& [name, value] : stored) check_close(state.at(name), value, tolerance);
}

/// One run's part of a file.
struct Stored {
  NamedTensors tensors;

  void load(const std::string& name, auto& holder) const {
    holder.load_state(under("saved." + name + ".", tensors));
    check_holds(holder.state(), under("saved." + name + ".", tensors));
  }
  void check_next(const std::string& name, const auto& holder) const {
    check_holds(holder.state(), under("next." + name + ".", tensors), 1e-5);
  }
};

Stored stored_by(const std::string& release, const std::string& run) {
  const std::string folder = WEFT_TEST_DATA "/compatibility/" + release + "/training/";
  return {under(run + ".", io::load_safetensors(folder + "stored-" + release + ".safetensors"))};
}

TEST_CASE("checkpoints of release 0.1 open whole, and training goes on from them") {
  ModelOf01 model;
  const auto check_resumes = [&](const std::string& run, Optimizer&& optimizer) {
    const Stored stored = stored_by("0.1", run);
    stored.load("model", model);
    stored.load("optimizer", optimizer);
    optimizer.step(model.loss());
    stored.check_next("model", model);
    stored.check_next("optimizer", optimizer);
  };
  check_resumes("adam", Adam(model.parameters()));
  check_resumes("sgd", Sgd(model.parameters(), {.momentum = 0.9}));
}

TEST_CASE("checkpoints of release 0.2 open whole, with groups, BatchNorm, a moving average and the generator") {
  for_each_optimizer_of_02([](const std::string& run, ModelOf02& model, Optimizer& optimizer) {
    CAPTURE(run);
    const Stored stored = stored_by("0.2", run);
    MovingAverage average(model.parameters(), 0.9);
    stored.load("model", model);
    stored.load("optimizer", optimizer);
    stored.load("average", average);
    set_random_state(stored.tensors.at("saved.generator"));
    step_of_02(model, optimizer, average);
    stored.check_next("model", model);
    stored.check_next("optimizer", optimizer);
    stored.check_next("average", average);
    check_close(random_state(), stored.tensors.at("next.generator"));
  });
}

TEST_CASE("L-BFGS goes on from a history that release 0.2 stored") {
  const Stored stored = stored_by("0.2", "lbfgs");
  const Parameter x(stored.tensors.at("saved.x"));
  LBFGS lbfgs({x}, lbfgs_options_of_02);
  stored.load("optimizer", lbfgs);
  step_of_02(x, lbfgs);
  check_close(x.value(), stored.tensors.at("next.x"), 1e-5);
  stored.check_next("optimizer", lbfgs);
}

}  // namespace
}  // namespace weft::test
