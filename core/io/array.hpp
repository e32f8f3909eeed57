// An array as a file stores it, and its conversion to a tensor's elements.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/io/bytes.hpp"

namespace weft::detail::files {

enum class Element { boolean, u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64 };

std::int64_t width_of(Element element);
Element element_of(DType dtype);

/// A row of a format's table of element types.
template <class Code>
struct ElementCode {
  Code code;
  Element element;
};

template <class Code, std::size_t Count>
std::optional<Element> find_element(const ElementCode<Code> (&table)[Count], std::type_identity_t<Code> code) {
  const auto row = std::ranges::find(table, code, &ElementCode<Code>::code);
  return row == std::end(table) ? std::nullopt : std::optional(row->element);
}

/// For elements that the table has.
template <class Code, std::size_t Count>
Code find_code(const ElementCode<Code> (&table)[Count], Element element) {
  return std::ranges::find(table, element, &ElementCode<Code>::element)->code;
}

using Sizes = std::vector<std::int64_t>;

/// Turns stored numbers into f32 values.
struct Scaling {
  double slope = 1;
  double intercept = 0;
};

/// A view of bytes that something else owns. Strides cover Fortran order, interleaved colours and turned pictures.
struct StoredArray {
  Element element = Element::u8;
  std::endian order = std::endian::little;
  Sizes shape;
  /// In bytes, and of either sign.
  Sizes strides;
  const std::uint8_t* first = nullptr;
  std::optional<Scaling> scaling;

  /// What `decode` writes: f32 if scaled, else the narrowest dtype of the same kind that holds the element.
  DType dtype() const;
  std::int64_t numel() const;
  std::int64_t stored_bytes() const { return numel() * width_of(element); }
  std::int64_t decoded_bytes() const;
  /// Writes the elements in row-major order.
  void decode(void* destination) const;
};

/// A row-major array that has no bytes yet. Throws unless its rank and its size, stored and decoded, are within limits.
StoredArray checked_array(Element element, std::endian order, const Sizes& shape,
                          std::optional<Scaling> scaling = std::nullopt);
/// Points `array` at `offset` in `file`; throws unless it ends exactly where the file does.
void attach_rest(StoredArray& array, ByteView file, std::size_t offset);
/// Adds the decoded size of `array` to a file's `total`; throws once that passes the limit.
void count_bytes(std::uint64_t& total, const StoredArray& array);

/// For a file that may be sound, but holds what no tensor can.
struct Unsupported : Error {
  using Error::Error;
};

/// Dense row-major elements on their way into a file.
struct HostArray {
  DType dtype = DType::f32;
  Sizes shape;
  ByteView bytes;
};

}  // namespace weft::detail::files
