#pragma once

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <new>
#include <string>

namespace example {

/// Returns what `body` returns. If it throws, prints "program: cause" as one line and returns a failure.
template <class Body>
int run_main(const char* program, const Body& body) {
  try {
    const int status = body();
    if (std::cout.flush()) return status;
    std::cerr << program << ": cannot write to standard output\n";
  } catch (const std::bad_alloc&) {
    std::cerr << program << ": out of memory\n";
  } catch (const std::exception& error) {
    std::string cause = error.what();
    std::replace(cause.begin(), cause.end(), '\n', ' ');
    std::cerr << std::string(program).append(": ").append(cause).append("\n");  // One write: ranks share the stream.
  }
  return EXIT_FAILURE;
}

}  // namespace example
