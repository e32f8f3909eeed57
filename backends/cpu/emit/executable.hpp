#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace weft::cpu::jit {

/// A copy in pages of its own, which are made executable only once they are no longer writable. Null if the system
/// refuses.
std::shared_ptr<const std::uint8_t> make_executable(std::span<const std::uint8_t> code);
std::int64_t in_whole_pages(std::size_t bytes);

/// Adds a line to /tmp/perf-PID.map, where perf looks for the names of generated code.
void name_for_perf(std::span<const std::uint8_t> code, std::string_view name);

}  // namespace weft::cpu::jit
