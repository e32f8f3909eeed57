// NumPy's .npy: a signature, a version, the header's length, a Python dict literal, then the elements.
#include <charconv>

#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

constexpr std::size_t max_npy_header_bytes = 65535;

constexpr ElementCode<std::string_view> npy_codes[] = {
    {"b1", Element::boolean}, {"?", Element::boolean}, {"u1", Element::u8},  {"i1", Element::i8},  {"u2", Element::u16},
    {"i2", Element::i16},     {"u4", Element::u32},    {"i4", Element::i32}, {"u8", Element::u64}, {"i8", Element::i64},
    {"f2", Element::f16},     {"f4", Element::f32},    {"f8", Element::f64}};

/// Reads the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) reject_here(printable(token));
  }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) reject_here("nothing more");
  }

  /// Calls `read_item` for each item up to `closer`. A comma may follow the last.
  template <class ReadItem>
  void items(std::string_view closer, const ReadItem& read_item) {
    while (!take(closer)) {
      read_item();
      if (!take(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t length = rest_.find(quote);
    if (quote == '\0' || length == std::string_view::npos) reject_here("a string");
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) reject_here("True or False");
    return false;
  }

  Sizes sizes() {
    Sizes list;
    expect("(");
    items(")", [&] { list.push_back(integer()); });
    return list;
  }

 private:
  std::int64_t integer() {
    skip_spaces();
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc()) reject_here("a size that fits 64 bits");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    take("L");  // Python 2 marked long integers.
    return number;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  [[noreturn]] void reject_here(std::string_view expected) const {
    reject("expected {} in the header, got {}", expected, printable(rest_.substr(0, 24)));
  }

  std::string_view rest_;
};

struct NpyHeader {
  std::optional<std::string_view> descr;
  std::optional<bool> is_fortran_order;
  std::optional<Sizes> shape;
};

NpyHeader parse_header(std::string_view text) {
  Scanner scanner(text);
  NpyHeader header;
  scanner.expect("{");
  scanner.items("}", [&] {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr" && !header.descr) {
      if (scanner.take("[")) throw Unsupported("expected a boolean, integer or floating dtype, got a structured one");
      header.descr = scanner.string();
    } else if (key == "fortran_order" && !header.is_fortran_order.has_value()) {
      header.is_fortran_order = scanner.boolean();
    } else if (key == "shape" && !header.shape) {
      header.shape = scanner.sizes();
    } else {
      reject("expected descr, fortran_order and shape once each in the header, got {}", printable(key));
    }
  });
  scanner.expect_end();
  if (!header.descr || !header.is_fortran_order.has_value() || !header.shape) {
    reject("expected descr, fortran_order and shape in the header, got {}", printable(text));
  }
  return header;
}

StoredArray array_of(const NpyHeader& header) {
  const std::string_view descr = *header.descr;
  const bool has_order = descr.find_first_of("<>|=") == 0;
  const std::optional<Element> element = find_element(npy_codes, descr.substr(has_order ? 1 : 0));
  if (!element) {
    throw Unsupported(
        fmt::format("expected a boolean, integer or floating dtype of up to 64 bits, got {}", printable(descr)));
  }
  StoredArray array =
      checked_array(*element, descr.starts_with('>') ? std::endian::big : std::endian::little, *header.shape);
  if (*header.is_fortran_order) {
    std::int64_t stride = width_of(*element);
    for (std::size_t axis = 0; axis < array.shape.size(); stride *= array.shape[axis++]) array.strides[axis] = stride;
  }
  return array;
}

}  // namespace

StoredArray parse_npy(ByteView file) {
  if (format_of(file) != Format::npy) reject_format("a .npy file", file);
  const ByteView version = section(file, 6, 2, "version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    reject("expected version 1.0, 2.0 or 3.0, got {}.{}", version[0], version[1]);
  }
  const ByteView field = section(file, 8, version[0] == 1 ? 2 : 4, "header length");
  const std::size_t length = version[0] == 1 ? read_number<std::uint16_t>(field.data(), std::endian::little)
                                             : read_number<std::uint32_t>(field.data(), std::endian::little);
  if (length > max_npy_header_bytes) {
    reject("expected a header within the limit of {} bytes, got {}", max_npy_header_bytes, length);
  }
  const std::size_t start = 8 + field.size();
  StoredArray array = array_of(parse_header(as_text(section(file, start, length, "header"))));
  attach_rest(array, file, start + length);
  return array;
}

std::string npy_header(const HostArray& array) {
  const Element element = element_of(array.dtype);
  std::string header("\x93NUMPY\x01\x00\x00\x00", 10);
  header +=
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", width_of(element) == 1 ? "|" : "<",
                  find_code(npy_codes, element), fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  // With the newline, the elements start on a multiple of 64.
  header.append(63 - header.size() % 64, ' ');
  header += '\n';
  write_number(&header[8], static_cast<std::uint16_t>(header.size() - 10));
  return header;
}

}  // namespace weft::detail::files
