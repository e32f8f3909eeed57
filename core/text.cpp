#include "core/text.hpp"

using TextFormatter = fmt::formatter<fmt::string_view>;

auto fmt::formatter<weft::DType>::format(weft::DType dtype, format_context& context) const -> format_context::iterator {
  const char* name = weft::detail::info_of(dtype).name;
  return TextFormatter::format(name != nullptr ? name : std::to_string(static_cast<int>(dtype)), context);
}

auto fmt::formatter<weft::Shape>::format(const weft::Shape& shape, format_context& context) const
    -> format_context::iterator {
  return TextFormatter::format(fmt::format("[{}]", fmt::join(shape, ", ")), context);
}

auto fmt::formatter<weft::detail::TensorType>::format(const weft::detail::TensorType& type,
                                                      format_context& context) const -> format_context::iterator {
  return TextFormatter::format(fmt::format("{}{}", type.dtype, type.shape), context);
}
