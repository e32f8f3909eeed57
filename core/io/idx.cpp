// IDX: two zero bytes, the element type, the rank, then big-endian sizes and elements.
#include "core/io/formats.hpp"

namespace weft::detail::files {
namespace {

constexpr ElementCode<int> element_codes[] = {{0x08, Element::u8},  {0x09, Element::i8},  {0x0b, Element::i16},
                                              {0x0c, Element::i32}, {0x0d, Element::f32}, {0x0e, Element::f64}};

}  // namespace

StoredArray parse_idx(ByteView file) {
  if (file.size() < 4 || file[0] != 0 || file[1] != 0 || file[2] == 0) reject_format("an IDX file", file);
  const std::optional<Element> element = find_element(element_codes, file[2]);
  if (!element) reject("expected an element type of 8, 9 or 11 to 14, got {}", file[2]);
  Sizes shape(file[3]);
  const ByteView sizes = section(file, 4, 4 * shape.size(), "sizes");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = read_number<std::uint32_t>(&sizes[4 * axis], std::endian::big);
  }
  StoredArray array = checked_array(*element, std::endian::big, shape);
  attach_rest(array, file, 4 + sizes.size());
  return array;
}

}  // namespace weft::detail::files
