// Kernels are written in the C that OpenCL C 1.2 and CUDA share. A prelude spells out the words in which they differ.
#pragma once

#include <string>

namespace weft::gpu {

enum class Dialect { opencl, cuda };

/// The definitions that go before every source.
std::string prelude(Dialect dialect);

}  // namespace weft::gpu
