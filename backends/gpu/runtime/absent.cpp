// What stands in for a runtime whose headers the build did not find.
#include "backends/gpu/runtime/runtime.hpp"
#include "core/error.hpp"

namespace weft::gpu {

#ifndef WEFT_HAS_OPENCL
std::unique_ptr<Runtime> open_opencl() {
  detail::fail("opencl", "expected a weft built with the OpenCL headers (Debian: opencl-c-headers), got one without");
}
#endif

#ifndef WEFT_HAS_CUDA
std::unique_ptr<Runtime> open_cuda() {
  detail::fail("cuda", "expected a weft built with the CUDA toolkit's headers, got one without");
}
#endif

}  // namespace weft::gpu
