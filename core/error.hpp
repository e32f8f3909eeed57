// Throwing weft::Error.
#pragma once

#include <string_view>

#include "core/text.hpp"

namespace weft::detail {

/// Elements were asked for in a type that they do not have. From a kernel, it means that it lacks this dtype.
struct WrongDType : Error {
  using Error::Error;
};

/// Throws "op: cause". The cause should say what was expected and what came.
template <class... Values>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view op, fmt::format_string<const Values&...> cause,
                                                 const Values&... values) {
  throw Error(fmt::format("{}: {}", op, fmt::format(cause, values...)));
}

}  // namespace weft::detail
