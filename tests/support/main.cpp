#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

int main(int argc, char** argv) {
  // Every plan is verified, also those of the programs that a test starts.
  setenv("WEFT_VERIFY", "on", 0);
#if defined(__x86_64__)
  // PoCL then compiles the same code on every CPU. Left to choose, it aborts on some kernels for AVX-512.
  setenv("POCL_KERNELLIB_NAME", "sse2", 0);
#endif
  return Catch::Session().run(argc, argv);
}
