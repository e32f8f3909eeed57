// Every rank runs every case. None uses REQUIRE, which would leave the others waiting.
#include <cmath>

#include <weft/mpi.hpp>

#include "support/tensors.hpp"

namespace weft::test {
namespace {

struct Network : nn::Module {
  nn::Linear hidden = add("hidden", nn::Linear(5, 7));
  nn::Linear head = add("head", nn::Linear(7, 1));
  nn::Buffer count = add("count", nn::Buffer(randint(0, 1000, 3)));
  Tensor loss(const Tensors& batch) const { return mse_loss(head(tanh(hidden(batch[0]))), batch[1]); }
};

void check_all_ranks_have(const NamedTensors& own) {
  const NamedTensors first = mpi::broadcast(own);
  CHECK(first.size() == own.size());
  for (const auto& [name, value] : first) {
    INFO(name);
    check_close(own.at(name), value);
  }
}

TEST_CASE("broadcast gives every rank the root's tensors, of any dtype and size") {
  const NamedTensors sent = {{"", tensor({1, 0, 1}, 3, DType::boolean)},
                             {"a scalar", full({}, 0.1, DType::f64)},
                             {std::string(200, 'n'), zeros({2, 0})},
                             {"positions", reshape(arange(60), {3, 4, 5})}};
  const int root = mpi::size() - 1;
  const NamedTensors got = mpi::broadcast(mpi::rank() == root ? sent : NamedTensors{{"other", Tensor()}}, root);
  CHECK(got.size() == sent.size());
  for (const auto& [name, value] : sent) check_close(got.at(name), value);
  CHECK(mpi::broadcast(NamedTensors()).empty());
  check_error([] { mpi::broadcast(NamedTensors(), mpi::size()); }, {"mpi::broadcast", "root"});
}

TEST_CASE("broadcast gives every rank the root's module") {
  manual_seed(0);
  const NamedTensors expected = Network().state();
  manual_seed(mpi::rank());
  Network network;
  mpi::broadcast(network);
  for (const auto& [name, value] : network.state()) check_close(value, expected.at(name));
}

TEST_CASE("all_reduce_mean weighs the ranks, and keeps each tensor's shape and precision") {
  const int own = mpi::rank(), ranks = mpi::size();
  const Tensors terms = {track(full({2, 3}, own)), full({}, 1 + own * 1e-12, DType::f64), zeros({0, 2}),
                         arange(100'001) * (own + 1)};
  const Tensors means = mpi::all_reduce_mean(terms);
  const double middle = (ranks - 1) / 2.0;
  check_close(means[0], full({2, 3}, middle), 2e-7);
  check_close(means[1], full({}, 1 + middle * 1e-12, DType::f64), 1e-15);
  check_close(means[2], zeros({0, 2}));
  check_close(means[3], arange(100'001, DType::f32) * (middle + 1), 3e-7);
  CHECK_FALSE(means[0].is_tracked());
  CHECK(mpi::all_reduce_mean({}).empty());

  // Rank r has the value r, r + 1 times.
  check_values(mpi::all_reduce_mean({full(1, own)}, own + 1)[0], {2 * (ranks - 1) / 3.0}, 2e-7);
  check_values(mpi::all_reduce_mean({full(1, own == 0 ? 5 : NAN)}, own == 0 ? 3 : 0)[0], {5});
  check_values(mpi::all_reduce_mean({full(1, 0x1p127)})[0] / 0x1p127, {1}, 2e-7);
  check_error([] { mpi::all_reduce_mean({ones(1)}, 0); }, {"all_reduce_mean", "weights"});
  check_error([] { mpi::all_reduce_mean({ones(1)}, -1); }, {"all_reduce_mean", "weight", "-1"});
  check_error([] { mpi::all_reduce_mean({Tensor()}); }, {"all_reduce_mean"});
}

TEST_CASE("the shares of an epoch hold every row once, whatever the ranks' seeds") {
  manual_seed(mpi::rank());
  for (const bool shuffle : {false, true}) {
    for (const int rows : {0, 1, 15, 23}) {
      const Batches epoch = mpi::batches({arange(rows)}, 7, {.shuffle = shuffle});
      CHECK(mpi::batches({arange(rows)}, 7, {.shuffle = shuffle, .drop_last = true}).size() == rows / 7);
      CHECK(epoch.size() == (rows + 6) / 7);
      Tensor seen = zeros(rows, DType::f64);
      for (const Tensors& share : epoch) {
        CHECK(share[0].size(0) <= (7 + mpi::size() - 1) / mpi::size());
        CHECK((mpi::rank() > 0 || share[0].size(0) > 0));
        seen = scatter_add(seen, 0, share[0], ones(share[0].shape(), DType::f64));
      }
      check_close(mpi::all_reduce_mean({seen * mpi::size()})[0], ones(rows, DType::f64), 1e-15);
    }
  }
}

TEST_CASE("ranks with a share of each batch match one process, and each other to the bit") {
  // The last batch has one row, so that all but one rank have nothing.
  manual_seed(1);
  const Tensors data = {evaluated(randn({65, 5})), evaluated(randn({65, 1}))};
  const int idiom = GENERATE(0, 1, 2);
  const auto trained = [&](bool is_shared) {
    manual_seed(is_shared ? 2 + mpi::rank() : 2);
    Network network;
    if (is_shared) mpi::broadcast(network);
    Sgd sgd(network.parameters(), {.learning_rate = 0.05, .momentum = 0.9});
    for (int epoch = 0; epoch < 4; ++epoch) {
      for (const Tensors& batch : is_shared ? mpi::batches(data, 16) : batches(data, 16)) {
        if (!is_shared || idiom == 0) {
          sgd.step(network.loss(batch));
        } else if (idiom == 1) {
          sgd.accumulate(network.loss(batch));
          sgd.step();
        } else {
          const Tensors gradients = grad(network.loss(batch), network.parameters());
          sgd.apply(mpi::all_reduce_mean(gradients, static_cast<double>(batch[0].size(0))));
        }
      }
    }
    return network.state();
  };
  const NamedTensors alone = trained(false), shared = trained(true);
  for (const auto& [name, value] : alone) {
    INFO(name);
    check_close(shared.at(name), value, 1e-5);
  }
  check_all_ranks_have(shared);
}

TEST_CASE("a step weighs each rank as the caller says, and skips what no rank uses") {
  const Parameter used(zeros(1)), idle(ones(1));
  mpi::broadcast(Parameters{used, idle});
  Sgd({used, idle}, {.learning_rate = 1, .weight_decay = 1})
      .step(sum(used * (3 + mpi::rank())), {}, mpi::rank() == 0 ? 2 : 0);
  check_values(concat({used.value(), idle.value()}), {-3, 1});
}

TEST_CASE("among mpi::batches, a step on parameters that were never broadcast throws") {
  const Parameter own(ones(1));
  Sgd sgd({own});
  for (const Tensors& share : mpi::batches({ones(4)}, 4))
    check_error([&] { sgd.step(sum(own * share[0])); }, {"step", "mpi::broadcast"});
  sgd.step(sum(own));
  CHECK(sgd.steps() == 1);
}

TEST_CASE("a launcher that MPI does not understand is refused", "[.][foreign]") {
  check_error([] { mpi::rank(); }, {"mpi", "launcher"});
}

TEST_CASE("an empty share passes through BatchNorm, and leaves its statistics alone") {
  const nn::BatchNorm norm(2);
  const Tensor images = evaluated(reshape(arange(8, DType::f32), {1, 2, 2, 2}));
  for (const Tensors& share : mpi::batches({images}, 4)) {
    const Tensor normal = evaluated(norm(share[0]));
    const Tensors gradients = grad(mean(normal), norm.parameters());
    check_values(mpi::all_reduce_mean(gradients, static_cast<double>(share[0].size(0)))[1], {0.5, 0.5}, 1e-6);
  }
  CHECK(norm.num_batches_tracked.value().item() == (mpi::rank() == 0 ? 1 : 0));
}

TEST_CASE("ranks that disagree all get an Error, and can go on", "[several]") {
  const bool is_odd_one = mpi::rank() == 1;
  check_error([&] { mpi::all_reduce_mean({ones(is_odd_one ? Shape{2, 3} : Shape{3, 2})}); }, {"same shapes"});
  check_error([&] { mpi::all_reduce_mean(Tensors(is_odd_one ? 1 : 2, ones(3))); }, {"same shapes"});
  check_error([&] { mpi::batches({ones(is_odd_one ? 9 : 10)}, 4); }, {"mpi::batches", "length of the data"});
  check_error([&] { mpi::broadcast(NamedTensors(), is_odd_one ? 1 : 0); }, {"same root"});
  check_error([&] { is_odd_one ? void(mpi::all_reduce_mean({})) : void(mpi::broadcast(NamedTensors())); },
              {"same call", "mpi::broadcast", "mpi::all_reduce_mean"});
  nn::Linear layer(4, is_odd_one ? 2 : 1);
  check_error([&] { mpi::broadcast(layer); }, {"mpi::broadcast", "shapes"});
  check_values(mpi::all_reduce_mean({ones(1)})[0], {1}, 2e-7);
}

TEST_CASE("a call that fails on one rank throws on all, so that they can skip a step together", "[several]") {
  const Tensor picked = gather(ones(3), 0, full(1, mpi::rank() == 1 ? 77 : 0, DType::i64));
  check_error([&] { mpi::all_reduce_mean({picked}); }, {mpi::rank() == 1 ? "77" : "rank 1, whose call has failed"});
  check_error([&] { mpi::broadcast({{"picked", picked}}, 1); }, {mpi::rank() == 1 ? "77" : "rank 1"});
  check_values(mpi::all_reduce_mean({full(1, 3)})[0], {3}, 2e-7);
}

}  // namespace
}  // namespace weft::test
