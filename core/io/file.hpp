// Reading and replacing whole files.
#pragma once

#include <filesystem>
#include <vector>

#include "core/io/bytes.hpp"

namespace weft::detail::files {

/// The contents of a regular file or a pipe.
Bytes read_file(const std::filesystem::path& path);
/// Writes `pieces` beside `path`, syncs them and renames: `path` holds the old bytes or the new, whatever happens.
void replace_file(const std::filesystem::path& path, const std::vector<ByteView>& pieces);

}  // namespace weft::detail::files
