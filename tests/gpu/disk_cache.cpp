#include "backends/gpu/disk_cache.hpp"

#include <unistd.h>

#include <fstream>

#include "support/catch.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("a kernel on disk serves later runs, unless it is damaged or the folder is too full") {
  const fs::path folder = fs::temp_directory_path() / ("weft-kernels-" + std::to_string(getpid()));
  const std::string image("\177ELF\0\n code", 11);
  const auto compiles = [&](const gpu::DiskCache& cache, const std::string& recipe) {
    bool has_compiled = false;
    const auto compile = [&] {
      has_compiled = true;
      return image + recipe;
    };
    CHECK(cache.get(recipe, compile) == image + recipe);
    return has_compiled;
  };
  CHECK(compiles(gpu::DiskCache(folder), "a"));
  CHECK_FALSE(compiles(gpu::DiskCache(folder), "a"));
  const fs::path file = fs::directory_iterator(folder)->path();
  for (const std::uintmax_t size : {fs::file_size(file) - 1, std::uintmax_t{0}}) {
    fs::resize_file(file, size);
    CHECK(compiles(gpu::DiskCache(folder), "a"));
  }
  CHECK(compiles(gpu::DiskCache(folder), "b"));

  std::ofstream(folder / "notes.txt") << "the user's own";
  CHECK(compiles(gpu::DiskCache(folder, 0), "a"));
  CHECK(fs::exists(folder / "notes.txt"));
  for (const fs::path& unusable : {fs::path(), folder / "notes.txt" / "below"}) {
    const gpu::DiskCache cache(unusable);
    CHECK((compiles(cache, "a") && compiles(cache, "a")));
  }
  fs::remove_all(folder);
}

}  // namespace
}  // namespace weft::test
