#include "backends/reference/arrays.hpp"

namespace weft::reference {

using plan::Opcode;

namespace {

template <class T>
T modulo(T a, T b) {
  T rest = 0;
  if constexpr (std::is_integral_v<T>) {
    if (b != 0 && b != -1) rest = a % b;
  } else {
    rest = std::fmod(a, b);
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

double of_reals(Opcode opcode, double a, double b) {
  switch (opcode) {
    case Opcode::floor: return std::floor(a);
    case Opcode::ceil: return std::ceil(a);
    case Opcode::round: return std::nearbyint(a);
    case Opcode::sqrt: return std::sqrt(a);
    case Opcode::exp: return std::exp(a);
    case Opcode::log: return std::log(a);
    case Opcode::log1p: return std::log1p(a);
    case Opcode::sin: return std::sin(a);
    case Opcode::cos: return std::cos(a);
    case Opcode::tanh: return std::tanh(a);
    case Opcode::sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
    case Opcode::erf: return std::erf(a);
    case Opcode::divide: return a / b;
    default: return std::pow(a, b);
  }
}

template <class T>
T apply(Opcode opcode, T a, T b, T c) {
  const auto wrapping_a = static_cast<Wrapping<T>>(a);
  const auto wrapping_b = static_cast<Wrapping<T>>(b);
  switch (opcode) {
    case Opcode::cast: return a;
    case Opcode::logical_not: return a == 0;
    case Opcode::negate: return static_cast<T>(-wrapping_a);
    case Opcode::abs: return std::signbit(a) ? static_cast<T>(-wrapping_a) : a;
    case Opcode::add: return plus(a, b);
    case Opcode::subtract: return static_cast<T>(wrapping_a - wrapping_b);
    case Opcode::multiply: return static_cast<T>(wrapping_a * wrapping_b);
    case Opcode::remainder: return modulo(a, b);
    case Opcode::minimum: return smaller(a, b);
    case Opcode::maximum: return larger(a, b);
    case Opcode::less: return a < b;
    case Opcode::less_equal: return a <= b;
    case Opcode::equal: return a == b;
    case Opcode::not_equal: return a != b;
    case Opcode::logical_and: return a != 0 && b != 0;
    case Opcode::logical_or: return a != 0 || b != 0;
    case Opcode::select: return a != 0 ? b : c;
    case Opcode::clamp: return smaller(larger(a, b), c);
    default: return static_cast<T>(of_reals(opcode, static_cast<double>(a), static_cast<double>(b)));
  }
}

template <class Wide>
void run_widened_map(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings) {
  const Opcode opcode = primitive.value.as<plan::prim::Map>()->opcode;
  std::vector<xt::xarray<Wide>> operands;
  for (std::size_t i = 0; i < primitive.inputs.size(); ++i) {
    operands.push_back(load<Wide>(*bindings.inputs[i], primitive.inputs[i].dtype, primitive.value.numel()));
  }
  const auto function = xt::vectorize([opcode](Wide a, Wide b, Wide c) { return apply(opcode, a, b, c); });
  // An op ignores the operands that it lacks, so any array can stand in for them.
  const xt::xarray<Wide> result = function(operands.front(), operands[operands.size() / 2], operands.back());
  store(result, *bindings.outputs[0], primitive.value.type.dtype);
}

}  // namespace

void run_map(const plan::SinglePrimitive& primitive, const plan::Bindings& bindings) {
  if (detail::is_floating(primitive.inputs.back().dtype)) return run_widened_map<double>(primitive, bindings);
  run_widened_map<std::int64_t>(primitive, bindings);
}

}  // namespace weft::reference
