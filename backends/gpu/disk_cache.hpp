// Compiled kernels, kept between runs. A folder that cannot be used, or a damaged file, only costs a compile.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace weft::gpu {

class DiskCache {
 public:
  /// With an empty path it keeps nothing. If the folder has more than `most_bytes` of files, those longest unused go.
  explicit DiskCache(std::filesystem::path folder = usual_folder(), std::uintmax_t most_bytes = 256 << 20);

  /// `recipe` is everything that the image depends on.
  std::string get(const std::string& recipe, const std::function<std::string()>& compile) const;

  /// By WEFT_KERNEL_CACHE, or else in the user's cache folder.
  static std::filesystem::path usual_folder();

 private:
  std::filesystem::path folder_;
};

}  // namespace weft::gpu
