#include "backends/gpu/tally.hpp"

#include <bit>

#include "backends/gpu/builder.hpp"
#include "core/text.hpp"

namespace weft::gpu {

Tallies add_tallies(Recipe& recipe, Slot places, DType dtype, std::int64_t count, std::int64_t terms) {
  const std::int64_t words = count * (dtype == DType::f64 ? 3 : 2);
  const Slot slot = recipe.add_scratch(words, DType::i64);
  recipe.cleared.push_back({slot, words * detail::size_of(DType::i64)});
  return {slot, places, dtype, count, 62 - static_cast<int>(std::bit_width(static_cast<std::uint64_t>(terms)))};
}

std::string tally_source(bool has_f64) {
  constexpr std::string_view source =
#include "kernels/tally.inc"
      ;
  return fmt::format("#define TALLIES_F64 {:d}\n{}", has_f64, source);
}

void add_settling(Recipe& recipe, const Tallies& tallies) {
  constexpr std::string_view source =
#include "kernels/settle.inc"
      ;
  KernelBuilder builder{tallies.count};
  builder.define("real", tallies.dtype);
  builder.add_input("tallies", tallies.slot, DType::i64);
  builder.add_output("places", tallies.places, tallies.dtype);
  builder.add_index("threads", tallies.count);
  builder.add_number("bits", tallies.bits, DType::i32);
  recipe.calls.push_back(builder.finish(tally_source(tallies.dtype == DType::f64).append(source), tallies.count));
}

}  // namespace weft::gpu
