// What is known of each dtype.
#pragma once

#include <cstdint>

#include <weft/tensor.hpp>

namespace weft::detail {

enum class NumberKind : std::uint8_t { boolean, unsigned_integer, signed_integer, floating };

struct DTypeInfo {
  const char* name;  ///< Null for a value that is no enumerator.
  NumberKind kind;
  std::int64_t bytes;
  int precedence;  ///< Two dtypes promote to the one with the higher.
};

constexpr DTypeInfo info_of(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {"boolean", NumberKind::boolean, 1, 0};
    case DType::u8: return {"u8", NumberKind::unsigned_integer, 1, 1};
    case DType::i32: return {"i32", NumberKind::signed_integer, 4, 2};
    case DType::i64: return {"i64", NumberKind::signed_integer, 8, 3};
    case DType::f32: return {"f32", NumberKind::floating, 4, 4};
    case DType::f64: return {"f64", NumberKind::floating, 8, 5};
  }
  return {};
}

constexpr std::int64_t size_of(DType dtype) { return info_of(dtype).bytes; }
constexpr bool is_floating(DType dtype) { return info_of(dtype).kind == NumberKind::floating; }
constexpr bool is_signed_integer(DType dtype) { return info_of(dtype).kind == NumberKind::signed_integer; }
constexpr bool is_unsigned(DType dtype) { return !is_floating(dtype) && !is_signed_integer(dtype); }
constexpr DType promote(DType a, DType b) { return info_of(a).precedence < info_of(b).precedence ? b : a; }
/// The dtype itself if it is floating, else f32.
constexpr DType floating(DType dtype) { return is_floating(dtype) ? dtype : DType::f32; }

/// visit_dtype, for code that only floating dtypes reach.
template <class Visitor>
decltype(auto) visit_floating(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::f32: return visitor(float{});
    case DType::f64: return visitor(double{});
    case DType::boolean:
    case DType::u8:
    case DType::i32:
    case DType::i64: break;
  }
  throw Error("internal: expected a floating dtype");
}

}  // namespace weft::detail
