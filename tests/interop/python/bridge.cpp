// What check.py calls through ctypes.
#include <string>

#include <weft/dlpack.hpp>
#include <weft/weft.hpp>

using namespace weft;

namespace {

std::string last_error;

template <class Action>
DLManagedTensor* exported(const Action& action) {
  try {
    return to_dlpack(action());
  } catch (const Error& error) {
    last_error = error.what();
    return nullptr;
  }
}

}  // namespace

extern "C" {
DLManagedTensor* pass_through(DLManagedTensor* x) {
  return exported([&] { return from_dlpack(x); });
}
DLManagedTensor* sample(DLManagedTensor* image, DLManagedTensor* grid) {
  return exported([&] { return grid_sample(from_dlpack(image), from_dlpack(grid)); });
}
const char* error_text() { return last_error.c_str(); }
std::int64_t live_bytes() { return stats().live_bytes; }
}
