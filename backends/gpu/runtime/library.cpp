#include "backends/gpu/runtime/library.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace weft::gpu {

Library::Library(std::string_view backend, std::string_view what, const std::string& file)
    : backend_(backend), file_(file), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = dlerror();
  detail::fail(backend, "expected {}, got {}", what, reason != nullptr ? reason : file.c_str());
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) detail::fail(backend_, "expected {} in {}, got a version without it", symbol, file_);
  return address;
}

}  // namespace weft::gpu
