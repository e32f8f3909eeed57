/// @file
/// Training on several processes or machines. Outside the umbrella header, because it needs the target weft::mpi.
#pragma once

#include <cstdint>

#include <weft/module.hpp>
#include <weft/train.hpp>

/// The processes that mpirun has started. Every rank makes the same calls in the same order, apart from rank and size,
/// and from one thread at a time. If one makes another call, or its call fails, the call throws on all of them.
/// The first call starts MPI and the program's exit ends it, after which the other ranks' calls throw. A program that
/// has started MPI itself ends it too.
namespace weft::mpi {

/// This process's number, from 0.
int rank();
/// How many processes there are: 1 without mpirun.
int size();

/// Gives every rank the parameters and buffers that the module has on `root`. From then on, an optimiser's step and
/// accumulate average those parameters' gradients over the ranks.
void broadcast(nn::Module& module, int root = 0);
/// The same for parameters outside any module. A template, so that a braced list still means named tensors.
template <std::same_as<Parameters> P>
void broadcast(const P& parameters, int root = 0) {
  struct List : nn::Module {
    explicit List(const Parameters& all) {
      for (std::size_t i = 0; i < all.size(); ++i) add(std::to_string(i), all[i]);
    }
  } list(parameters);
  broadcast(list, root);
}
/// Returns the tensors of `root`, such as a checkpoint. What the other ranks pass is not looked at.
NamedTensors broadcast(const NamedTensors& tensors, int root = 0);

/// Each tensor's mean over the ranks, with the same bits on all of them, and off the tape. Integers give f32.
/// A rank counts by its `weight`, such as the rows in its share of a batch. With 0 its tensors are not even evaluated.
Tensors all_reduce_mean(const Tensors& tensors, double weight = 1);

/// Options of mpi::batches.
struct BatchOptions {
  bool shuffle = true;     ///< In the order of rank 0's generator.
  bool drop_last = false;  ///< Leaves out a last batch that is short.
};
/// This rank's share of every batch of `size` rows, from data that all ranks have. Each rank gets the same number of
/// batches, so a share may be empty, though never rank 0's. In a loop over it, an optimiser's step weighs this rank by
/// its share's rows, and throws for parameters that were never broadcast.
Batches batches(const Tensors& data, std::int64_t size, const BatchOptions& options = {});

}  // namespace weft::mpi
