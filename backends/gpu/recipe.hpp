// What one of the planner's launches becomes on a device: kernels' sources with their arguments. It is plain data,
// the same for both runtimes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/runtime/runtime.hpp"
#include "backends/plan/device.hpp"

namespace weft::gpu {

/// One of the buffers that a recipe's kernels can reach.
struct Slot {
  enum Kind : std::uint8_t { input, output, scratch, table, bad_index };
  Kind kind;
  int index = 0;
  auto operator<=>(const Slot&) const = default;
};

/// What the Slot of kind bad_index holds. All is 0 until the first thread to meet one sets `is_found`.
struct BadIndex {
  std::int64_t is_found;
  const detail::IndexCheck* check;  ///< The host's address, which the kernel only passes on.
  std::int64_t index, size;
};

/// One of the launch's Words, passed as `dtype`.
struct LaunchWord {
  int index;
  DType dtype;
};

using Parameter = std::variant<Argument, Slot, LaunchWord>;

template <class T>
Argument argument_of(T value) {
  Argument argument{{}, sizeof(T)};
  std::memcpy(argument.bytes, &value, sizeof(T));
  return argument;
}
/// Integers narrower than 32 bits are passed as i32.
Argument argument_of(detail::Word word, DType dtype);

struct KernelCall {
  std::string source;
  std::vector<Parameter> parameters;
  std::int64_t threads;
};

struct Recipe {
  struct Cleared {
    Slot slot;
    std::int64_t bytes;
  };
  std::vector<Cleared> cleared;  ///< Zeroed before the first call.
  std::vector<KernelCall> calls;
  std::optional<Gemm> gemm;  ///< In place of calls: of inputs 0 and 1, into output 0.
  std::vector<std::int64_t> scratch_bytes;
  std::vector<std::vector<std::byte>> tables;  ///< Uploaded once, when the plan is built.

  Slot add_scratch(std::int64_t count, DType dtype) {
    scratch_bytes.push_back(count * detail::size_of(dtype));
    return {Slot::scratch, static_cast<int>(scratch_bytes.size()) - 1};
  }
  template <class T>
  Slot add_table(const std::vector<T>& entries) {
    const auto bytes = std::as_bytes(std::span(entries));
    tables.emplace_back(bytes.begin(), bytes.end());
    return {Slot::table, static_cast<int>(tables.size()) - 1};
  }
};

}  // namespace weft::gpu
