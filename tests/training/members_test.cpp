// What a module computes with is what it lists, trains and saves.
#include <optional>
#include <utility>

#include "states.hpp"

namespace weft::test {
namespace {

struct Classifier : nn::Module {
  nn::Linear body = add("body", nn::Linear(4, 4)), head = add("head", nn::Linear(4, 1));
  nn::Dropout drop = add("drop", nn::Dropout(0));

  Tensor operator()(const Tensor& x) const { return head(drop(tanh(body(x)))); }
};

void check_lists_its_members(const Classifier& net) {
  check_same(net.state(), {{"body.weight", net.body.weight.value()},
                           {"body.bias", net.body.bias.value()},
                           {"head.weight", net.head.weight.value()},
                           {"head.bias", net.head.bias.value()}});
}

TEST_CASE("a weight or a layer that is assigned to a member takes its place") {
  Classifier net;
  const nn::Linear old = net.head;
  net.body.weight = Parameter(eye(4, 4));
  net.head = nn::Linear(4, 2);
  check_lists_its_members(net);
  CHECK(net.state().at("head.weight").shape() == Shape{2, 4});
  CHECK(old.state().at("weight").shape() == Shape{1, 4});

  Sgd(net.parameters(), {.learning_rate = 1}).step(sum(net.body.weight));
  check_close(net.body.weight.value(), eye(4, 4) - 1);
  std::swap(net.body, net.head);
  check_lists_its_members(net);
  const nn::Linear taken = std::exchange(net.head, nn::Linear(2, 3));
  check_lists_its_members(net);
}

TEST_CASE("members stay members in a module that was moved, assigned or cloned") {
  std::vector<Classifier> nets(1);
  nets.reserve(nets.capacity() + 1);
  nets.emplace_back() = Classifier();
  nets.push_back(nn::clone(nets[0]));
  std::swap(nets[0], nets[2]);
  for (Classifier& net : nets) {
    net.head = nn::Linear(4, 2);
    net.body.bias = Parameter(ones(4));
    check_lists_its_members(net);
  }
}

TEST_CASE("assigning to a copy of a member leaves the module alone") {
  const Classifier net;
  const NamedTensors before = net.state();
  nn::Linear layer = net.head;
  layer = nn::Linear(1, 1);
  std::optional<Parameter> weight = net.body.weight;
  weight = Parameter(ones(1));
  Parameters list = net.parameters();
  list.erase(list.begin());
  list[0] = *weight;
  std::ranges::reverse(list);
  check_same(net.state(), before);
}

TEST_CASE("members in a vector are members, however they got there") {
  struct Listed : nn::Module {
    std::vector<nn::Linear> layers = {add("0", nn::Linear(1, 1)), add("1", nn::Linear(1, 2))};
    Listed() {
      nn::Linear reused = add("2", nn::Linear(1, 3));
      layers.push_back(reused);
      reused = add("3", nn::Linear(1, 4));
      layers.reserve(5);
      layers.push_back(reused);
    }
    void prepend() { layers.insert(layers.begin(), add("first", nn::Linear(1, 9))); }
    std::int64_t width(const std::string& name) const { return state().at(name + ".bias").size(0); }
  };
  Listed made;
  Listed net = std::move(made);
  const nn::Linear old = std::exchange(net.layers[0], nn::Linear(1, 5));
  net.layers[2] = nn::Linear(1, 6);
  std::swap(net.layers[1], net.layers[3]);
  net.prepend();
  CHECK(Shape{net.width("first"), net.width("0"), net.width("1"), net.width("2"), net.width("3")} ==
        Shape{9, 5, 4, 6, 2});
}

TEST_CASE("a variable that is added, assigned to and added again throws") {
  struct Reusing : nn::Module {
    Parameters weights;
    Reusing() {
      Parameter weight(ones(1));
      add("a", weight);
      weights.push_back(weight);
      weight = Parameter(ones(2));
      add("b", weight);
    }
  };
  check_error([] { return Reusing(); }, {"add", "'a'"});
}

TEST_CASE("a replaced Dropout follows set_training, whichever comes first") {
  Classifier net;
  const Tensor x = evaluated(rand({64, 4}));
  net.drop = nn::Dropout(0.5);
  net.set_training(false);
  check_close(net(x), net(x));
  net.drop = nn::Dropout(0.25);
  check_close(net(x), net(x));
}

TEST_CASE("assigning one weight to another ties them") {
  struct Tied : nn::Module {
    nn::Embedding table = add("table", nn::Embedding(5, 3));
    nn::Linear head = add("head", nn::Linear(3, 5, {.bias = false}));
    Tied() { head.weight = table.weight; }
  };
  Tied retuned;
  Sgd early(retuned.parameters());
  retuned.head = nn::Linear(3, 2);
  check_error([&] { early.step(sum(retuned.head(retuned.table(arange(2))))); }, {"Sgd", "replaced"});

  const Tied original, twin = nn::clone(original);
  for (const Tied* net : {&original, &twin}) {
    REQUIRE(net->parameters().size() == 1);
    Sgd(net->parameters()).step(sum(net->head(net->table(arange(2)))));
    check_close(net->head.weight.value(), net->table.weight.value());
    check_close(net->state().at("head.weight"), net->table.weight.value());
  }
}

TEST_CASE("a replacement throws if a copy of the module or an optimiser would keep the old member") {
  Classifier net;
  {
    const Classifier copy = net;
    check_error([&] { net.head = nn::Linear(4, 2); }, {"'head'", "copies"});
    check_lists_its_members(net);
    check_lists_its_members(copy);
  }
  Adam adam(net.parameters());
  net.head = nn::Linear(4, 3);
  net.head = nn::Linear(4, 2);
  check_error([&] { adam.step(sum(net(ones({1, 4})))); }, {"Adam", "replaced", "add_group"});
  adam.add_group(net.head.parameters());
  adam.step(sum(net(ones({1, 4}))));
  CHECK(adam.steps() == 1);

  Classifier student;
  student.head = net.head;
  student.head = nn::Linear(4, 2);
  adam.step(sum(net(ones({1, 4}))));
  CHECK(adam.steps() == 2);
}

TEST_CASE("an optimiser throws once its whole module has been assigned another") {
  nn::Linear body(4, 4);
  const nn::Linear head(4, 1), best = nn::clone(body);
  Adam adam(body.parameters());
  adam.add_group(head.parameters());
  body = best;
  check_error([&] { adam.step(sum(head(body(ones({1, 4}))))); }, {"Adam", "replaced", "load_state"});
}

TEST_CASE("a layer that is appended outside training mode does not train") {
  nn::Sequential net(relu);
  net.set_training(false);
  net.append(nn::Dropout(0.5));
  check_close(net(ones(64)), ones(64));
}

TEST_CASE("a clone starts equal, and then goes its own way") {
  const nn::BatchNorm norm(4);
  const nn::Sequential net(nn::Linear(4, 4), norm, relu, Classifier());
  const Tensor x = evaluated(randn({8, 4}));
  eval({net(x)});
  nn::Sequential target = nn::clone(net);
  const NamedTensors start = net.state();
  target.set_training(false);
  const Tensor prediction = evaluated(target(x));

  Adam(net.parameters()).step(sum(net(x)));
  CHECK(net.is_training());
  check_same(target.state(), start);
  check_close(target(x), prediction);
  target.load_state(net.state());
  check_same(target.state(), net.state());
  CHECK(relative_error(target(x), prediction) > 0);
}

TEST_CASE("a ModuleList lists its layers by position, also those that come after it was added") {
  struct Stack : nn::Module {
    nn::ModuleList<nn::Linear> layers = add("layers", nn::ModuleList<nn::Linear>());
  } stack;
  for (int i = 1; i <= 3; ++i) stack.layers.push_back(nn::Linear(i, i + 1));
  stack.layers[2] = nn::Linear(3, 7);
  Tensor x = ones({1, 1});
  for (const nn::Linear& layer : stack.layers) x = layer(x);
  CHECK(x.shape() == Shape{1, 7});
  CHECK(stack.parameters().size() == 6);
  CHECK(stack.state().at("layers.2.weight").shape() == Shape{7, 3});
  check_same(nn::clone(stack).state(), stack.state());
  check_error([&] { stack.layers[3]; }, {"ModuleList", "3"});
}

TEST_CASE("a copy of a Sequential grows alone, and a member grows in its module") {
  const nn::Sequential body(nn::Linear(4, 4), relu);
  nn::Sequential whole(body);
  whole.append(nn::Linear(4, 2));
  CHECK(body.size() == 2);
  CHECK(body.parameters().size() == 2);
  CHECK(whole.parameters().size() == 4);

  struct Grown : nn::Module {
    nn::Sequential steps = add("steps", nn::Sequential());
    Grown() { steps.append(nn::Linear(1, 2)); }
  } grown;
  grown.steps.append(nn::Linear(2, 3));
  CHECK(grown.state().at("steps.1.weight").shape() == Shape{3, 2});
}

TEST_CASE("a Sequential's function may use only layers that the model lists") {
  const nn::Linear inner(4, 4);
  const auto residual = [=](const Tensor& x) { return x + inner(x); };
  check_error([&] { nn::Sequential(relu, residual)(ones({1, 4})); }, {"Sequential", "neither trained nor saved"});
  CHECK(nn::Sequential(inner, residual)(ones({1, 4})).shape() == Shape{1, 4});
}

}  // namespace
}  // namespace weft::test
