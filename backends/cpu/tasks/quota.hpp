// A container's share of the CPUs, which TBB 2021.8 does not read.
#pragma once

#include <filesystem>
#include <optional>

namespace weft::cpu {

/// The tightest limit of this process's control group and those above it, rounded up to whole cores. Versions 1 and 2
/// are read, from proc/ and sys/ under `root`.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace weft::cpu
