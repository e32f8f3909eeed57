// Whether two forms of one computation agree: what compare, check_op and gradcheck share.
#pragma once

#include <string_view>

#include <weft/compare.hpp>

namespace weft::detail {

double default_tolerance(DType a, DType b);
/// The median of the distinct finite magnitudes above 0, or 0. A mask's fill of -1e9 thus counts once.
double typical_size(const Tensor& x);
void check_tolerance(std::string_view op, const Tolerance& tolerance);

using MultiFunction = std::function<Tensors(const Tensors&)>;

struct Outcome {
  Tensors outputs;
  Tensors gradients;  ///< For each input, or nothing; none at all for a forward pass.
};

/// The same on every run, and for every dtype.
Tensor fixed_cotangent(const Tensor& output, std::uint64_t key);
/// Evaluates f with its gradients under fixed cotangents: those of every floating input, or of the `only` one.
Outcome outcome_of(const MultiFunction& f, const Tensors& inputs, bool backward, std::optional<std::size_t> only = {});
/// That in f64 on cpu, with every op composed. Nothing if f cannot run so.
std::optional<Outcome> exact_outcome_of(const MultiFunction& f, const Tensors& inputs, bool backward);
/// The floating ones, converted.
Tensors with_floats_as(DType dtype, Tensors inputs);

/// What the first of two forms is known to be.
enum class First : std::uint8_t {
  unknown,
  composition,  ///< So its distance from the run in f64 is rounding, and the second may be close to either.
};
/// One entry for each output, and for each gradient that `second` has.
std::vector<Comparison::Result> judged(const Outcome& first, const Outcome& second, const std::optional<Outcome>& exact,
                                       const Tolerance& tolerance, First first_is = First::unknown);
/// The first that is not close, or null.
const Comparison::Result* first_mismatch(const std::vector<Comparison::Result>& results);
/// How many elements differ, and the worst with each side's value under these names.
std::string mismatch_text(const Comparison::Result& result, std::string_view first, std::string_view second);

}  // namespace weft::detail
