// safetensors: the header's length, a JSON object of dtypes, shapes and offsets, then little-endian elements.
#include <set>

#include <nlohmann/json.hpp>

#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t max_header_bytes = 100'000'000;
constexpr std::string_view metadata_key = "__metadata__";

constexpr ElementCode<std::string_view> safetensors_codes[] = {
    {"BOOL", Element::boolean}, {"U8", Element::u8},   {"I8", Element::i8},     {"U16", Element::u16},
    {"I16", Element::i16},      {"U32", Element::u32}, {"I32", Element::i32},   {"U64", Element::u64},
    {"I64", Element::i64},      {"F16", Element::f16}, {"BF16", Element::bf16}, {"F32", Element::f32},
    {"F64", Element::f64}};

struct Entry {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::string name;
  StoredArray array;
  std::string foreign_dtype;
};

const Json& field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) reject("expected the field {}, got {}", key, printable(object.dump()));
  return *found;
}

Sizes counts(const Json& object, const char* key) {
  const Json& list = field(object, key);
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && std::in_range<std::int64_t>(item.get<std::uint64_t>());
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count)) {
    reject("expected {} to list whole numbers from 0 to 2^63 - 1, got {}", key, printable(list.dump()));
  }
  return list.get<Sizes>();
}

Entry parse_entry(const std::string& name, const Json& object) try {
  const Json& dtype = field(object, "dtype");
  const std::string code = dtype.is_string() ? dtype.get<std::string>() : dtype.dump();
  const std::optional<Element> element = find_element(safetensors_codes, code);
  const Sizes offsets = counts(object, "data_offsets");
  // The file's other tensors can still be loaded.
  if (!element && offsets.size() == 2 && offsets[0] <= offsets[1])
    return {offsets[0], offsets[1], name, checked_array(Element::u8, std::endian::little, {offsets[1] - offsets[0]}),
            printable(code)};
  StoredArray array = checked_array(element.value_or(Element::u8), std::endian::little, counts(object, "shape"));
  if (offsets.size() != 2 || offsets[1] - offsets[0] != array.stored_bytes()) {
    reject("expected two data_offsets {} bytes apart, got {}", array.stored_bytes(), offsets);
  }
  return {offsets[0], offsets[1], name, std::move(array), {}};
} catch (const Error& error) {
  reject("tensor {}: {}", printable(name), error.what());
}

/// Takes each tensor's entry as the JSON parser completes it. So repeated keys, which a finished tree hides, are seen,
/// and no header can grow into a large or deep tree.
class HeaderReader {
 public:
  std::vector<Entry> read(std::string_view header) && {
    try {
      std::ignore = Json::parse(header.data(), header.data() + header.size(),
                                [this](int depth, Event event, Json& parsed) { return keep(depth, event, parsed); });
    } catch (const Json::exception& error) {
      reject("expected a JSON header, got {}", printable(error.what()));
    }
    return std::move(entries_);
  }

 private:
  using Event = Json::parse_event_t;
  static constexpr int max_events_per_tensor = 256;

  bool keep(int depth, Event event, const Json& parsed) {
    if (depth == 0) return true;
    if (depth == 1) return keep_member(event, parsed);
    if (name_ == metadata_key) {
      if (!parsed.is_string()) reject("expected only strings in {}, got another value", metadata_key);
    } else if (++events_ > max_events_per_tensor) {
      reject("expected a dtype, a shape and two offsets for {}, got far more", printable(name_));
    } else if (depth == 2 && event == Event::key && !fields_.insert(parsed.get<std::string>()).second) {
      reject("expected each field of {} once, got {} twice", printable(name_), printable(parsed.dump()));
    }
    return true;
  }

  bool keep_member(Event event, const Json& parsed) {
    if (event == Event::key) {
      name_ = parsed.get<std::string>();
      if (!names_.insert(name_).second) reject("expected each name once, got {} twice", printable(name_));
      fields_.clear();
      events_ = 0;
      return true;
    }
    if (event == Event::object_start || (name_ == metadata_key && parsed.is_null())) return true;
    if (event != Event::object_end) reject("expected an object for {}, got another value", printable(name_));
    if (name_ != metadata_key) entries_.push_back(parse_entry(name_, parsed));
    return false;
  }

  std::vector<Entry> entries_;
  std::set<std::string> names_;
  std::string name_;
  std::set<std::string> fields_;
  int events_ = 0;
};

std::string json_string(const std::string& name) try { return Json(name).dump(); } catch (const Json::type_error&) {
  reject("expected names in UTF-8, got {}", printable(name));
}

}  // namespace

std::map<std::string, PlacedArray> parse_safetensors(const std::function<ByteView(std::uint64_t)>& head,
                                                     std::uint64_t size) {
  constexpr std::uint64_t telling_bytes = 64 << 10;  // Enough to say what another file is.
  const ByteView file = head(telling_bytes);
  if (file.size() < 9 || file[8] != '{') reject_format("a safetensors file", file);
  const auto length = read_number<std::uint64_t>(file.data(), std::endian::little);
  if (length > max_header_bytes) {
    reject("expected a header within the limit of {} bytes, got {}", max_header_bytes, length);
  }
  const std::string_view header = as_text(section(head(8 + length), 8, length, "header"));
  // The JSON parser would take a zero byte for the end.
  if (header.find('\0') != std::string_view::npos) reject("expected a JSON header, got a zero byte in it");
  std::vector<Entry> entries = HeaderReader().read(header);
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });

  std::map<std::string, PlacedArray> arrays;
  std::uint64_t covered = 0;
  const std::uint64_t start = 8 + length;
  for (Entry& entry : entries) {
    if (std::cmp_not_equal(entry.begin, covered)) {
      reject("expected tensors without gaps or overlaps, got {} at offset {} instead of {}", printable(entry.name),
             entry.begin, covered);
    }
    const auto bytes = static_cast<std::uint64_t>(entry.array.stored_bytes());
    check_section(size, start + covered, bytes, "tensor " + printable(entry.name));
    arrays.emplace(std::move(entry.name),
                   PlacedArray{std::move(entry.array), start + covered, std::move(entry.foreign_dtype)});
    covered += bytes;
  }
  if (start + covered != size) reject("expected {} bytes of tensors, got {}", covered, size - start);
  return arrays;
}

SafetensorsLayout lay_out_safetensors(const std::map<std::string, HostArray>& arrays) {
  SafetensorsLayout layout;
  std::vector<std::string> members;
  std::size_t offset = 0;
  // Widest first, so that every tensor is aligned for readers that map the file.
  for (const std::int64_t width : {8, 4, 1}) {
    for (const auto& [name, array] : arrays) {
      const Element element = element_of(array.dtype);
      if (width_of(element) != width) continue;
      if (name == metadata_key) reject("expected a tensor's name, got the reserved {}", metadata_key);
      members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(name),
                                    find_code(safetensors_codes, element), array.shape, offset,
                                    offset + array.bytes.size()));
      offset += array.bytes.size();
      layout.data.push_back(array.bytes);
    }
  }
  layout.header = fmt::format("{}{{{}}}", std::string(8, '\0'), fmt::join(members, ","));
  layout.header.resize((layout.header.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = layout.header.size() - 8;
  if (length > max_header_bytes) {
    reject("expected a header within the limit of {} bytes, got {}", max_header_bytes, length);
  }
  write_number(layout.header.data(), length);
  return layout;
}

}  // namespace weft::detail::files
