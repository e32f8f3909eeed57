// Drivers are loaded at run time, so that one binary starts on machines without them.
#pragma once

#include <string>
#include <string_view>

#include "core/error.hpp"

namespace weft::gpu {

/// A shared library. It is never unloaded, since drivers leave threads running.
class Library {
 public:
  /// Throws, naming `backend` and saying that `what` was expected, if the loader cannot open `file`.
  Library(std::string_view backend, std::string_view what, const std::string& file);

  /// Throws if the library lacks the symbol.
  void* find(const char* symbol) const;

 private:
  std::string backend_, file_;
  void* handle_;
};

/// What `open` gives for the first major version of CUDA, from `newest` down, for which it does not throw.
template <class Open>
auto open_newest(int newest, const Open& open) {
  constexpr int oldest = 12;
  if (newest < oldest) detail::fail("cuda", "expected a driver for CUDA {} or later, got CUDA {}", oldest, newest);
  std::string first_failure;
  for (int major = newest; major >= oldest; --major) {
    try {
      return open(major);
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  throw Error(first_failure);
}

}  // namespace weft::gpu

#define WEFT_QUOTE(text) #text
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
/// Declares a member that points to `function` in the member `library`. Macros are expanded first, as they are in a
/// direct call: cuda.h turns cuMemAlloc into cuMemAlloc_v2, and the plain symbol has another signature.
#define WEFT_IMPORT(function) \
  decltype(&::function) function = reinterpret_cast<decltype(&::function)>(library.find(WEFT_QUOTE(function)))
// NOLINTEND(bugprone-macro-parentheses)
