// NumPy's .npz: a zip archive of .npy files.
#include <zip.h>

#include <set>

#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

Archive open_archive(ByteView file) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> guard(&error, zip_error_fini);
  zip_source_t* source = zip_source_buffer_create(file.data(), file.size(), 0, &error);
  if (source == nullptr) throw std::bad_alloc();
  // ZIP_CHECKCONS is left off: it turns down the zip64 local headers that NumPy always writes.
  Archive archive(zip_open_from_source(source, ZIP_RDONLY, &error), zip_discard);
  if (!archive) {
    zip_source_free(source);  // Only an archive that opens takes its source over.
    if (zip_error_code_zip(&error) == ZIP_ER_NOZIP) reject("cut off: expected the zip directory at the end, got none");
    reject("cut off or damaged: expected an intact zip archive, got: {}", zip_error_strerror(&error));
  }
  return archive;
}

/// The directory, with its sizes checked against the file's.
std::vector<zip_stat_t> list_members(zip_t* archive, std::uint64_t file_size) {
  std::vector<zip_stat_t> members(static_cast<std::size_t>(zip_get_num_entries(archive, 0)));
  std::uint64_t packed = 0;
  std::uint64_t unpacked = 0;
  for (std::size_t i = 0; i < members.size(); ++i) {
    zip_stat_t& member = members[i];
    if (zip_stat_index(archive, i, 0, &member) != 0 || member.name == nullptr) {
      reject("expected an intact zip directory, got: {}", zip_strerror(archive));
    }
    const std::string name = printable(member.name);
    const bool is_stored = member.comp_method == ZIP_CM_STORE;
    if (!is_stored && member.comp_method != ZIP_CM_DEFLATE) {
      reject("expected {} stored or deflated, got zip method {}", name, member.comp_method);
    }
    if (member.comp_size > file_size - packed) {
      reject("expected at most {} packed bytes for {}, got {}", file_size - packed, name, member.comp_size);
    }
    if (member.size > max_bytes - unpacked) {
      reject("expected contents within the limit of {} bytes, got {} for {}", max_bytes, member.size, name);
    }
    if (member.size > member.comp_size * (is_stored ? 1 : max_deflate_ratio)) {
      reject("expected a size that {} packed bytes can hold, got {} for {}", member.comp_size, member.size, name);
    }
    packed += member.comp_size;
    unpacked += member.size;
  }
  return members;
}

Bytes unpack(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!stream) reject("expected a readable member, got: {}", zip_strerror(archive));
  // libzip checks the CRC only when a read meets the end, which the spare byte makes sure of.
  Bytes contents(member.size + 1);
  std::size_t used = 0;
  while (used < contents.size()) {
    const std::size_t portion = std::min<std::size_t>(contents.size() - used, 1U << 30);
    const zip_int64_t count = zip_fread(stream.get(), contents.data() + used, portion);
    if (count < 0) reject("expected an intact member, got: {}", zip_file_strerror(stream.get()));
    if (count == 0) break;
    used += static_cast<std::size_t>(count);
  }
  if (used != member.size) reject("expected {} bytes, got {}", member.size, used > member.size ? "more" : "fewer");
  contents.resize(used);
  return contents;
}

}  // namespace

void parse_npz(ByteView file, const io::NpzOptions& options,
               const std::function<void(const std::string&, const StoredArray&)>& visit) {
  if (format_of(file) != Format::zip) reject_format("a .npz file", file);
  const Archive archive = open_archive(file);
  std::set<std::string> names;
  std::uint64_t total = 0;
  const bool may_skip = options.skip_unsupported && options.names.empty();
  for (const zip_stat_t& member : list_members(archive.get(), file.size())) {
    std::string name = member.name;
    if (name.ends_with('/') && member.size == 0) continue;  // A folder.
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    if (!names.insert(name).second) reject("expected each name once, got {} twice", printable(name));
    if (!options.names.empty() && std::ranges::find(options.names, name) == options.names.end()) continue;
    try {
      const Bytes contents = unpack(archive.get(), member);
      const bool is_other_file = name == member.name && format_of(contents.view()) != Format::npy;
      if (is_other_file && may_skip) continue;
      const StoredArray array = parse_npy(contents.view());
      count_bytes(total, array);
      visit(name, array);
    } catch (const Unsupported& error) {
      if (may_skip) continue;
      if (!options.names.empty()) reject("member {}: {}", printable(member.name), error.what());
      reject("member {}: {}; {{.skip_unsupported = true}} loads the others", printable(member.name), error.what());
    } catch (const Error& error) {
      reject("member {}: {}", printable(member.name), error.what());
    }
  }
  for (const std::string& name : options.names) {
    if (!names.contains(name)) reject("expected a member {}, got none of that name", printable(name));
  }
}

}  // namespace weft::detail::files
