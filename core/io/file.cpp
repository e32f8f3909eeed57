#include "core/io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>
#include <tuple>

namespace weft::detail::files {
namespace {

using std::filesystem::path;

/// Some systems refuse larger reads and writes.
constexpr std::size_t max_transfer = std::size_t{1} << 30;

[[noreturn]] void reject_errno(const char* action, int code = errno) {
  reject("cannot {}: {}", action, std::generic_category().message(code));
}

/// Repeats a system call that a signal interrupts.
template <class Call>
auto uninterrupted(const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

/// A new file that is removed again unless it is renamed.
class TemporaryFile {
 public:
  TemporaryFile(const path& folder, mode_t mode) {
    static std::atomic<std::uint64_t> count = 0;
    while (true) {
      name_ = folder / fmt::format(".weft-{}-{}.tmp", ::getpid(), count++);
      if (file_.open(name_, O_WRONLY | O_CREAT | O_EXCL, mode)) return;
      if (errno != EEXIST) reject_errno("create a file in its folder");
    }
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    if (!name_.empty()) ::unlink(name_.c_str());
  }

  /// As far as the file system and the caller's rights allow.
  void inherit(const struct stat& old) {
    std::ignore = ::fchown(file_.number(), static_cast<uid_t>(-1), old.st_gid);
    std::ignore = ::fchown(file_.number(), old.st_uid, static_cast<gid_t>(-1));
    ::fchmod(file_.number(), old.st_mode & 0777);
  }

  void write(ByteView bytes) {
    while (!bytes.empty()) {
      const ssize_t count =
          uninterrupted([&] { return ::write(file_.number(), bytes.data(), std::min(bytes.size(), max_transfer)); });
      if (count < 0) reject_errno("write");
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
  }

  void rename_to(const path& target) {
    // Unsynced, a power cut could leave the new name on an empty file. A full disk may also show only here.
    if (uninterrupted([&] { return ::fsync(file_.number()); }) != 0 && errno != EINVAL) reject_errno("write");
    if (::rename(name_.c_str(), target.c_str()) != 0) reject_errno("replace it");
    name_.clear();
  }

 private:
  path name_;
  Descriptor file_;
};

/// The system would stop at a zero byte, and use another file than the one named.
void check_name(const path& name) {
  if (name.empty() || name.native().find('\0') != std::string::npos) {
    reject("expected a file's name, got {}", printable(name.native()));
  }
}

const char* kind_of(const struct stat& status) { return S_ISDIR(status.st_mode) ? "a folder" : "a special file"; }

/// Saving through a link replaces the file that it points to, which need not exist yet.
path follow_links(path name) {
  constexpr int max_links = 40;
  for (int links = 0; links <= max_links; ++links) {
    std::error_code not_a_link;
    const path target = std::filesystem::read_symlink(name, not_a_link);
    if (not_a_link) return name;
    name = name.parent_path() / target;
  }
  reject_errno("follow the link", ELOOP);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

bool Descriptor::open(const path& name, int flags, unsigned mode) {
  number_ = uninterrupted([&] { return ::open(name.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode); });
  return number_ >= 0;
}

InputFile::InputFile(const path& path) {
  check_name(path);
  struct stat status = {};
  if (!file_.open(path, O_RDONLY) || ::fstat(file_.number(), &status) != 0) reject_errno("open it");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) reject("expected a file, got {}", kind_of(status));
  if (std::cmp_greater(status.st_size, max_bytes)) {
    reject("expected a file within the limit of {} bytes, got {}", max_bytes, status.st_size);
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

void InputFile::read(std::uint64_t offset, std::span<std::uint8_t> to) const {
  while (!to.empty()) {
    const ssize_t count = uninterrupted([&] {
      return ::pread(file_.number(), to.data(), std::min(to.size(), max_transfer), static_cast<off_t>(offset));
    });
    if (count < 0) reject_errno("read");
    if (count == 0) reject("cut off while it was read: expected {} bytes, got {}", size_, offset);
    to = to.subspan(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
}

Bytes InputFile::read_all() const {
  // The spare byte lets the read that finds the end do so without growing the block.
  Bytes contents(size_ + 1);
  std::size_t used = 0;
  while (true) {
    if (used == contents.size()) contents.grow();
    const ssize_t count = uninterrupted(
        [&] { return ::read(file_.number(), contents.data() + used, std::min(contents.size() - used, max_transfer)); });
    if (count < 0) reject_errno("read");
    if (count == 0) break;
    used += static_cast<std::size_t>(count);
  }
  contents.resize(used);
  return contents;
}

void replace_file(const path& path, const std::vector<ByteView>& pieces) {
  check_name(path);
  struct stat old = {};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) reject("expected a regular file, got {}", kind_of(old));
  // Renaming needs no right to the file itself, and would override its write protection.
  if (exists && ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) reject_errno("replace it");

  const auto target = follow_links(path);
  const auto folder = target.has_parent_path() ? target.parent_path() : ".";
  TemporaryFile temporary(folder, exists ? 0600 : 0666);
  if (exists) temporary.inherit(old);
  for (const ByteView piece : pieces) temporary.write(piece);
  temporary.rename_to(target);
  // Makes the rename durable where the system allows. The save has succeeded either way.
  Descriptor listing;
  if (listing.open(folder, O_RDONLY | O_DIRECTORY)) ::fsync(listing.number());
}

}  // namespace weft::detail::files
