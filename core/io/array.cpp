#include "core/io/array.hpp"

#include <functional>
#include <numeric>

#include "core/graph/types.hpp"

namespace weft::detail::files {
namespace {

// With no branch, so that a loop of them takes vectors.
float from_f16(std::uint16_t bits) {
  const std::int32_t magnitude = bits & 0x7fff;
  const std::int32_t normal = (magnitude << 13) + ((127 - 15) << 23), special = -(magnitude >= 0x7c00) & 0x7f800000;
  const auto subnormal = std::bit_cast<std::int32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const std::int32_t is_normal = -(magnitude >= 0x0400);
  return std::bit_cast<float>((bits & 0x8000U) << 16 | special | (normal & is_normal) | (subnormal & ~is_normal));
}

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::int64_t from_u64(std::uint64_t number) {
  if (!std::in_range<std::int64_t>(number)) reject("expected u64 values that fit i64, got {}", number);
  return static_cast<std::int64_t>(number);
}

/// Folds each axis that continues the one before into it, so that rows are long. Leaves at least one axis.
StoredArray with_merged_axes(const StoredArray& array) {
  StoredArray merged = array;
  merged.shape = {1};
  merged.strides = {width_of(array.element)};
  for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
    const std::int64_t size = array.shape[axis];
    if (size == 1) continue;
    if (merged.shape.back() == 1 || merged.strides.back() == size * array.strides[axis]) {
      merged.shape.back() *= size;
      merged.strides.back() = array.strides[axis];
    } else {
      merged.shape.push_back(size);
      merged.strides.push_back(array.strides[axis]);
    }
  }
  return merged;
}

const std::uint8_t* start_of_row(const StoredArray& array, std::int64_t row) {
  const std::uint8_t* start = array.first;
  for (std::size_t axis = array.shape.size() - 1; axis-- > 0; row /= array.shape[axis]) {
    start += row % array.shape[axis] * array.strides[axis];
  }
  return start;
}

template <class Stored, class Convert>
void convert_rows(const StoredArray& array, void* destination, Convert convert) {
  constexpr std::int64_t band = 32;
  auto* out = static_cast<std::invoke_result_t<Convert, Stored>*>(destination);
  const std::endian order = array.order;
  const std::int64_t length = array.shape.back();
  const std::int64_t step = array.strides.back();
  const std::int64_t rows = array.numel() / length;
  if (rows == 1 && step == sizeof(Stored) && order == std::endian::native) {
    const std::uint8_t* const in = array.first;
    for (std::int64_t x = 0; x < length; ++x)
      out[x] = convert(read_number<Stored>(in + x * sizeof(Stored), std::endian::native));
    return;
  }
  // Where a row runs across the stored ones, a band of rows shares each cache line if it advances in short runs.
  const std::int64_t run = std::abs(step) < 64 ? length : 16;
  std::array<const std::uint8_t*, band> starts = {};
  for (std::int64_t top = 0; top < rows; top += band) {
    const std::int64_t height = std::min(band, rows - top);
    for (std::int64_t y = 0; y < height; ++y) starts[y] = start_of_row(array, top + y);
    for (std::int64_t left = 0; left < length; left += run) {
      const std::int64_t right = std::min(left + run, length);
      for (std::int64_t y = 0; y < height; ++y) {
        const std::uint8_t* in = starts[y];
        auto* row = out + (top + y) * length;
        for (std::int64_t x = left; x < right; ++x) row[x] = convert(read_number<Stored>(in + x * step, order));
      }
    }
  }
}

template <class Stored, class Widen>
void decode_with(const StoredArray& array, void* destination, Widen widen) {
  if (!array.scaling) return convert_rows<Stored>(array, destination, widen);
  // Adding -0 changes nothing, whereas adding 0 would lose the sign of a stored -0.
  const double intercept = array.scaling->intercept == 0 ? -0.0 : array.scaling->intercept;
  convert_rows<Stored>(array, destination, [widen, intercept, slope = array.scaling->slope](Stored number) {
    return static_cast<float>(static_cast<double>(widen(number)) * slope + intercept);
  });
}

template <class Stored, class Wide = Stored>
void decode_as(const StoredArray& array, void* destination) {
  decode_with<Stored>(array, destination, [](Stored number) { return static_cast<Wide>(number); });
}

bool needs_no_conversion(const StoredArray& merged) {
  const bool is_unscaled = !merged.scaling || (merged.scaling->slope == 1 && merged.scaling->intercept == 0);
  // A stored boolean may be any byte, while a bool must be 0 or 1.
  return is_unscaled && merged.element == element_of(merged.dtype()) && merged.element != Element::boolean &&
         (merged.order == std::endian::native || merged.element == Element::u8) &&
         merged.strides == Sizes{width_of(merged.element)};
}

}  // namespace

std::int64_t width_of(Element element) {
  using enum Element;
  if (element == boolean || element == u8 || element == i8) return 1;
  if (element == u16 || element == i16 || element == f16 || element == bf16) return 2;
  return element == u32 || element == i32 || element == f32 ? 4 : 8;
}

Element element_of(DType dtype) {
  switch (dtype) {
    case DType::boolean: return Element::boolean;
    case DType::u8: return Element::u8;
    case DType::i32: return Element::i32;
    case DType::i64: return Element::i64;
    case DType::f32: return Element::f32;
    case DType::f64: break;
  }
  return Element::f64;
}

DType StoredArray::dtype() const {
  using enum Element;
  if (scaling || element == f16 || element == bf16 || element == f32) return DType::f32;
  if (element == f64) return DType::f64;
  if (element == boolean) return DType::boolean;
  if (element == u8) return DType::u8;
  return element == u32 || element == u64 || element == i64 ? DType::i64 : DType::i32;
}

std::int64_t StoredArray::numel() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t StoredArray::decoded_bytes() const { return numel() * size_of(dtype()); }

void StoredArray::decode(void* destination) const {
  if (numel() == 0) return;
  const StoredArray array = with_merged_axes(*this);
  if (needs_no_conversion(array)) {
    std::memcpy(destination, first, static_cast<std::size_t>(stored_bytes()));
    return;
  }
  switch (element) {
    case Element::boolean: return decode_as<std::uint8_t, bool>(array, destination);
    case Element::u8: return decode_as<std::uint8_t>(array, destination);
    case Element::i8: return decode_as<std::int8_t, std::int32_t>(array, destination);
    case Element::u16: return decode_as<std::uint16_t, std::int32_t>(array, destination);
    case Element::i16: return decode_as<std::int16_t, std::int32_t>(array, destination);
    case Element::u32: return decode_as<std::uint32_t, std::int64_t>(array, destination);
    case Element::i32: return decode_as<std::int32_t>(array, destination);
    case Element::u64:
      if (scaling) return decode_as<std::uint64_t>(array, destination);
      return convert_rows<std::uint64_t>(array, destination, from_u64);
    case Element::i64: return decode_as<std::int64_t>(array, destination);
    case Element::f16:
      return decode_with<std::uint16_t>(array, destination, [](std::uint16_t bits) { return from_f16(bits); });
    case Element::bf16:
      return decode_with<std::uint16_t>(array, destination, [](std::uint16_t bits) { return from_bf16(bits); });
    case Element::f32: return decode_as<float>(array, destination);
    case Element::f64: return decode_as<double>(array, destination);
  }
}

StoredArray checked_array(Element element, std::endian order, const Sizes& shape, std::optional<Scaling> scaling) {
  if (shape.size() > max_rank) reject("expected at most {} axes, got {}", max_rank, shape.size());
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    reject("expected sizes of 0 or more, got {}", shape);
  }
  StoredArray array{element, order, shape, shape, nullptr, scaling};
  const bool is_empty = std::ranges::find(shape, 0) != shape.end();
  const std::int64_t widest = std::max(width_of(element), size_of(array.dtype()));
  const std::int64_t most = is_empty ? max_elements : static_cast<std::int64_t>(max_bytes) / widest;
  std::int64_t count = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    array.strides[axis] = count * width_of(element);
    if (shape[axis] > most / count) {
      reject("expected an array within the limit of {} bytes, got shape {}", max_bytes, shape);
    }
    count *= std::max<std::int64_t>(shape[axis], 1);
  }
  return array;
}

void attach_rest(StoredArray& array, ByteView file, std::size_t offset) {
  const ByteView data = section(file, offset, static_cast<std::uint64_t>(array.stored_bytes()), "data");
  if (offset + data.size() != file.size()) {
    reject("expected {} bytes of data for shape {}, got {}", data.size(), array.shape, file.size() - offset);
  }
  array.first = data.data();
}

void count_bytes(std::uint64_t& total, const StoredArray& array) {
  total += static_cast<std::uint64_t>(array.decoded_bytes());
  if (total > max_bytes) reject("expected arrays within the limit of {} bytes in all, got {}", max_bytes, total);
}

}  // namespace weft::detail::files
