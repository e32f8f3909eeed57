#include "backends/gpu/runtime/nvrtc.hpp"

#include <nvrtc.h>

#include <iterator>
#include <vector>

#include "backends/gpu/runtime/dialect.hpp"
#include "backends/gpu/runtime/library.hpp"
#include "core/error.hpp"

namespace weft::gpu {

constexpr const char* no_contraction = "--fmad=false";

struct Nvrtc::Api {
  Library library;
  WEFT_IMPORT(nvrtcVersion);
  WEFT_IMPORT(nvrtcGetErrorString);
  WEFT_IMPORT(nvrtcGetNumSupportedArchs);
  WEFT_IMPORT(nvrtcGetSupportedArchs);
  WEFT_IMPORT(nvrtcCreateProgram);
  WEFT_IMPORT(nvrtcDestroyProgram);
  WEFT_IMPORT(nvrtcCompileProgram);
  WEFT_IMPORT(nvrtcGetProgramLogSize);
  WEFT_IMPORT(nvrtcGetProgramLog);
  WEFT_IMPORT(nvrtcGetCUBINSize);
  WEFT_IMPORT(nvrtcGetCUBIN);
  WEFT_IMPORT(nvrtcGetPTXSize);
  WEFT_IMPORT(nvrtcGetPTX);

  explicit Api(int major)
      : library("cuda", "NVRTC, from the CUDA toolkit, on the library path", fmt::format("libnvrtc.so.{}", major)) {}

  void check(nvrtcResult status) const {
    if (status != NVRTC_SUCCESS) detail::fail("cuda", "expected NVRTC to succeed, got {}", nvrtcGetErrorString(status));
  }

  /// The newest architecture that the compiler knows and `architecture` can run.
  int closest_to(int architecture) const {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> known(count);
    check(nvrtcGetSupportedArchs(known.data()));
    std::erase_if(known, [&](int each) { return each > architecture; });
    if (known.empty()) detail::fail("cuda", "expected a GPU that this NVRTC supports, got sm_{}", architecture);
    return known.back();  // The list ascends.
  }

  /// Sizes of text include the closing NUL, which the driver needs in PTX.
  std::string read(nvrtcProgram program, decltype(nvrtcGetPTXSize) get_size, decltype(nvrtcGetPTX) get) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  }
};

Nvrtc::Nvrtc(int architecture, int newest) {
  open_newest(newest, [&](int major) {
    api_ = std::make_unique<const Api>(major);
    const int closest = api_->closest_to(architecture);
    makes_machine_code_ = closest == architecture;
    target_ = fmt::format("--gpu-architecture={}{}", makes_machine_code_ ? "sm_" : "compute_", closest);
  });
}

Nvrtc::~Nvrtc() = default;

std::string Nvrtc::recipe_for(const std::string& source) const {
  int major = 0, minor = 0;
  api_->check(api_->nvrtcVersion(&major, &minor));
  return fmt::format("NVRTC {}.{} {} {}\n{}{}", major, minor, target_, no_contraction, prelude(Dialect::cuda), source);
}

std::string Nvrtc::compile(const std::string& source) const {
  const std::string text = prelude(Dialect::cuda) + source;
  nvrtcProgram program = nullptr;
  api_->check(api_->nvrtcCreateProgram(&program, text.c_str(), "weft.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(api_->nvrtcDestroyProgram)> owner(&program, api_->nvrtcDestroyProgram);

  // Division and square roots are rounded correctly, and denormals kept, by default.
  const char* options[] = {target_.c_str(), no_contraction, "--disable-warnings"};
  if (const nvrtcResult status = api_->nvrtcCompileProgram(program, std::size(options), options);
      status != NVRTC_SUCCESS) {
    const std::string log = api_->read(program, api_->nvrtcGetProgramLogSize, api_->nvrtcGetProgramLog);
    detail::fail("cuda", "expected a kernel to compile, got {}:\n{}", api_->nvrtcGetErrorString(status), log.c_str());
  }
  return makes_machine_code_ ? api_->read(program, api_->nvrtcGetCUBINSize, api_->nvrtcGetCUBIN)
                             : api_->read(program, api_->nvrtcGetPTXSize, api_->nvrtcGetPTX);
}

}  // namespace weft::gpu
