// NVIDIA's run-time compiler. It needs neither a GPU nor a driver.
#pragma once

#include <memory>
#include <string>

namespace weft::gpu {

class Nvrtc {
 public:
  /// Loads the newest NVRTC, up to the major version `newest`, that can serve `architecture` (90 for sm_90).
  Nvrtc(int architecture, int newest);
  Nvrtc(const Nvrtc&) = delete;
  Nvrtc& operator=(const Nvrtc&) = delete;
  ~Nvrtc();

  /// An image for cuModuleLoadData: machine code, or PTX if the GPU is newer than the compiler.
  std::string compile(const std::string& source) const;
  /// All that such an image depends on.
  std::string recipe_for(const std::string& source) const;

 private:
  struct Api;
  std::unique_ptr<const Api> api_;
  bool makes_machine_code_ = false;
  std::string target_;
};

}  // namespace weft::gpu
