#include "core/error.hpp"

namespace weft::detail {

void throw_out_of_memory(const char* op, std::size_t bytes) {
  fail(op, "out of memory: cannot allocate {} bytes", bytes);
}

}  // namespace weft::detail
