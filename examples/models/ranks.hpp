// weft::mpi where it was built, and otherwise the same calls for a lone process.
#pragma once

#ifdef WEFT_HAS_MPI
#include <weft/mpi.hpp>

namespace example {
namespace ranks = weft::mpi;
}
#else
#include <weft/weft.hpp>

namespace example::ranks {

using weft::batches;
inline int rank() { return 0; }
inline int size() { return 1; }
inline void broadcast(weft::nn::Module&) {}
inline weft::NamedTensors broadcast(const weft::NamedTensors& tensors) { return tensors; }
inline weft::Tensors all_reduce_mean(const weft::Tensors& tensors, double) { return tensors; }

}  // namespace example::ranks
#endif
