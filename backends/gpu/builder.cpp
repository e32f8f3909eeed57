#include "backends/gpu/builder.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/error.hpp"

namespace weft::gpu {
namespace {

constexpr std::string_view common_source =
#include "kernels/common.inc"
    ;

/// The least that OpenCL 1.2 promises; CUDA allows four times as much.
constexpr std::size_t most_parameter_bytes = 1024;
/// Leaves room for a loop to step past its end.
constexpr std::int64_t most_narrow_count = std::int64_t{1} << 30;

DType passed_as(DType dtype) { return detail::promote(dtype, DType::i32); }

std::string pointer_type(DType dtype, bool is_written) {
  return fmt::format("GLOBAL {}{}*", is_written ? "" : "const ", type_name(dtype));
}

/// By its bits, which holds for NaN, the infinities and the least integer alike.
std::string literal(const Argument& value, DType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, value.bytes, value.size);
  switch (dtype) {
    case DType::f32: return fmt::format("F32_OF_BITS({}U)", bits);
    case DType::f64: return fmt::format("F64_OF_BITS({}UL)", bits);
    case DType::i64: return fmt::format("(i64){}UL", bits);
    case DType::boolean:
    case DType::u8:
    case DType::i32: break;
  }
  return fmt::format("(i32){}U", bits);
}

}  // namespace

Argument argument_of(detail::Word word, DType dtype) {
  if (dtype == DType::f32) return argument_of(static_cast<float>(std::bit_cast<double>(word)));
  return detail::size_of(dtype) == 8 ? argument_of(word) : argument_of(static_cast<std::int32_t>(word));
}

std::string_view type_name(DType dtype) { return detail::info_of(dtype == DType::boolean ? DType::u8 : dtype).name; }

KernelBuilder::KernelBuilder(std::span<const std::int64_t> counts)
    : is_wide_(std::ranges::any_of(counts, [](std::int64_t count) { return count > most_narrow_count; })) {
  define("IS_WIDE", std::int64_t{is_wide_});
}

void KernelBuilder::define(std::string_view name, std::string_view value) {
  definitions_ += fmt::format("#define {} {}\n", name, value);
}

std::string KernelBuilder::parameter(std::string_view type, const Parameter& value, std::size_t bytes) {
  std::string name = fmt::format("p{}", parameters_.size());
  signature_.push_back(fmt::format("{} {}", type, name));
  parameters_.push_back(value);
  parameter_bytes_ += parameter_bytes_ % bytes + bytes;  // Sizes are 4 or 8, and aligned.
  return name;
}

std::string KernelBuilder::pointer(Slot slot, DType dtype, bool is_written) {
  std::string& name = pointers_[{slot, dtype, is_written}];
  if (name.empty()) name = parameter(pointer_type(dtype, is_written) + " RESTRICT", slot, sizeof(Pointer));
  return name;
}

std::string KernelBuilder::launch_word(int index, DType dtype) {
  std::string& name = words_[{index, dtype}];
  if (name.empty())
    name = parameter(type_name(passed_as(dtype)), LaunchWord{index, dtype}, detail::size_of(passed_as(dtype)));
  return name;
}

std::string KernelBuilder::number(detail::Word value, DType dtype) {
  const Argument argument = argument_of(value, dtype);
  if (parameter_bytes_ + 2 * argument.size > most_parameter_bytes) return literal(argument, dtype);
  return parameter(type_name(passed_as(dtype)), argument, argument.size);
}

// GPUs have no instruction that divides integers. This is Granlund and Montgomery's multiplier: see take_digit.
std::string KernelBuilder::divisor(std::int64_t value) {
  const std::string size = index(value);
  if (is_wide_) return fmt::format("make_divisor({}, 0, 0)", size);
  const auto shift = static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(value - 1)));
  const std::int64_t multiplier = (((std::int64_t{1} << shift) - value) << 32) / value + 1;
  const std::string multiplier_text = number(multiplier, DType::i32);
  return fmt::format("make_divisor({}, {}, {})", size, multiplier_text, number(shift, DType::i32));
}

void KernelBuilder::add_member(std::string_view type, std::string_view name, std::string_view value) {
  members_ += fmt::format("  {} {};\n", type, name);
  initialisers_ += fmt::format("{}, ", value);
}

template <class T, class Print>
void KernelBuilder::add_array(std::string_view type, std::string_view name, std::span<const T> values, Print print) {
  std::vector<std::string> list;
  for (const T value : values) list.push_back(print(value));
  add_member(type, fmt::format("{}[{}]", name, values.size()), fmt::format("{{{}}}", fmt::join(list, ", ")));
}

void KernelBuilder::add_input(std::string_view name, Slot slot, DType dtype) {
  add_member(pointer_type(dtype, false), name, pointer(slot, dtype, false));
}
void KernelBuilder::add_output(std::string_view name, Slot slot, DType dtype) {
  add_member(pointer_type(dtype, true), name, pointer(slot, dtype, true));
}
void KernelBuilder::add_number(std::string_view name, detail::Word value, DType dtype) {
  add_member(type_name(passed_as(dtype)), name, number(value, dtype));
}
void KernelBuilder::add_index(std::string_view name, std::int64_t value) { add_member("index_t", name, index(value)); }
void KernelBuilder::add_divisor(std::string_view name, std::int64_t value) {
  add_member("Divisor", name, divisor(value));
}
void KernelBuilder::add_reals(std::string_view name, std::span<const double> values, DType dtype) {
  add_array(type_name(dtype), name, values,
            [&](double value) { return number(std::bit_cast<detail::Word>(value), dtype); });
}
void KernelBuilder::add_indices(std::string_view name, std::span<const std::int64_t> values) {
  add_array("index_t", name, values, [&](std::int64_t value) { return index(value); });
}
void KernelBuilder::add_divisors(std::string_view name, std::span<const std::int64_t> values) {
  add_array("Divisor", name, values, [&](std::int64_t value) { return divisor(value); });
}

KernelCall KernelBuilder::finish(std::string_view source, std::int64_t threads) {
  std::string text =
      fmt::format("{}{}#define PARAMETERS {}\n", definitions_, common_source, fmt::join(signature_, ", "));
  if (!members_.empty()) {
    text += fmt::format("typedef struct {{\n{}}} Arguments;\n#define ARGUMENTS {{{}}}\n", members_, initialisers_);
  }
  return {text.append(source), std::move(parameters_), threads};
}

}  // namespace weft::gpu
