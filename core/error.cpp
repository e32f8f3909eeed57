#include "core/error.hpp"

#include <array>
#include <charconv>

namespace weft::detail {

std::string to_text(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string to_text(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) text += join_text(text.size() > 1 ? ", " : "", size);
  return text + "]";
}

std::string to_text(DType dtype) {
  constexpr std::array names = {"boolean", "u8", "i32", "i64", "f32", "f64"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < names.size() ? names[index] : std::to_string(static_cast<int>(dtype));
}

void throw_out_of_memory(const char* op, std::size_t bytes) {
  fail(op, "out of memory: cannot allocate ", bytes, " bytes");
}

}  // namespace weft::detail
