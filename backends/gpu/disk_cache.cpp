#include "backends/gpu/disk_cache.hpp"

#include <unistd.h>

#include <fstream>
#include <map>
#include <sstream>

#include "core/setting.hpp"

namespace weft::gpu {
namespace {

namespace fs = std::filesystem;

constexpr const char* kernel_extension = ".weft-kernel";

std::string digest_of(std::string_view text) { return fmt::format("{:016x}", std::hash<std::string_view>()(text)); }

}  // namespace

fs::path DiskCache::usual_folder() {
  if (const std::string_view chosen = detail::setting("WEFT_KERNEL_CACHE"); !chosen.empty())
    return chosen == "off" ? "" : chosen;
  if (const fs::path caches = detail::setting("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "weft";
  const fs::path home = detail::setting("HOME");
  return home.is_absolute() ? home / ".cache/weft" : "";
}

DiskCache::DiskCache(fs::path folder, std::uintmax_t most_bytes) : folder_(std::move(folder)) {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (fs::directory_iterator file(folder_, ignored); file != fs::directory_iterator(); file.increment(ignored)) {
    if (file->path().extension() == kernel_extension) newest_first.emplace(file->last_write_time(ignored), *file);
  }
  std::uintmax_t bytes = 0;
  for (const auto& [time, file] : newest_first) {
    if ((bytes += file.file_size(ignored)) > most_bytes) fs::remove(file, ignored);
  }
}

// A file has the recipe, the image, and the image's digest.
std::string DiskCache::get(const std::string& recipe, const std::function<std::string()>& compile) const {
  if (folder_.empty()) return compile();
  const fs::path path = folder_ / (digest_of(recipe) + kernel_extension);
  const std::string stored = (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  std::error_code ignored;
  const std::size_t frame = recipe.size() + 1 + digest_of("").size();
  if (stored.size() >= frame && stored.starts_with(recipe + '\0')) {
    std::string image = stored.substr(recipe.size() + 1, stored.size() - frame);
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    if (stored.ends_with(digest_of(image))) return image;
  }
  std::string image = compile();
  const fs::path draft = folder_ / fmt::format("{}-{}{}", digest_of(recipe), getpid(), kernel_extension);
  std::ofstream(draft, std::ios::binary) << recipe << '\0' << image << digest_of(image);
  fs::rename(draft, path, ignored);
  return image;
}

}  // namespace weft::gpu
